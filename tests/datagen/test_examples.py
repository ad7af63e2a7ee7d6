from collections import Counter
from random import Random

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from bench.cases import DATA_DIRECTORY
from datagen.bundled import list_bundled_bases
from datagen.examples import build_examples
from datagen.mutations import BAD_MUTATORS, GOOD_MUTATORS, generate_mutations
from pipeline.models.tasks import TASKS
from pipeline.storage.page_tree import PageDirectory

EXAMPLE_COUNTS = {"eval": 300, "gate": 90, "route": 30}


@pytest.fixture(scope="module", params=["bundled", "custom directory"])
def examples(request):
    directories = [] if request.param == "bundled" else [DATA_DIRECTORY / "bases/database-manual"]
    return build_examples(directories, EXAMPLE_COUNTS, seed=0)


def test_examples_are_distinct_valid_and_balanced(examples):
    assert Counter(example.task for example in examples) == EXAMPLE_COUNTS
    assert len({example.prompt for example in examples}) == len(examples)
    assert all(
        TASKS[example.task].parse_reply(TASKS[example.task].format_reply(example.reply)) == example.reply
        for example in examples
    )
    for task in ("eval", "gate"):
        answer_counts = Counter(example.reply[TASKS[task].answer_key] for example in examples if example.task == task)
        assert len(answer_counts) == 3 and min(answer_counts.values()) > EXAMPLE_COUNTS[task] / 8


def test_line_counts_and_lengths_do_not_predict_the_verdict(examples):
    def extract_length_features(prompt):
        old_lengths, new_lengths = (
            [len(line) for line in prompt.splitlines() if line.startswith(prefix)] for prefix in ("- ", "+ ")
        )
        old_size, new_size = sum(old_lengths), sum(new_lengths)
        return len(old_lengths), len(new_lengths), old_size, new_size, new_size - old_size

    binary_examples = [
        example for example in examples if example.task == "eval" and example.reply["verdict"] != "partial"
    ]
    features = np.array([extract_length_features(example.prompt) for example in binary_examples])
    verdicts = [example.reply["verdict"] for example in binary_examples]
    classifier = DecisionTreeClassifier(max_depth=3, random_state=0)
    assert cross_val_score(classifier, features, verdicts, cv=5, scoring="balanced_accuracy").mean() < 0.62


def test_examples_are_deterministic_for_a_seed():
    directories, counts = list_bundled_bases()[:1], dict.fromkeys(EXAMPLE_COUNTS, 10)
    assert (
        build_examples(directories, counts, 1)
        == build_examples(directories, counts, 1)
        != build_examples(directories, counts, 2)
    )


@pytest.mark.parametrize("category", [*GOOD_MUTATORS, *BAD_MUTATORS])
def test_mutation_verdict_matches_its_category(category):
    pages = PageDirectory(list_bundled_bases()[1]).read_all_pages()
    mutations = list(generate_mutations(pages, category, Random(0), 40))
    assert mutations and {mutation.verdict for mutation in mutations} == {
        "accept" if category in GOOD_MUTATORS else "reject"
    }
