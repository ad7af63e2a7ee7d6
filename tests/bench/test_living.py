import json

import pandas as pd
import pytest

from bench.cases import load_cases, write_rows
from bench.living import classify_answer, run_living
from bench.metrics import compute_task_metrics
from bench.sequences import SequencePages, build_sequence_pages
from pipeline.errors import ModelError, PeripheralError
from pipeline.systems.heuristic import HeuristicSystem

PAGES = {
    "server.md": "# Server\n\nThe server listens on port 80.\n\n## Setup\n\n- Run make.\n",
    "team.md": "# Team\n\nThe owner is Ada.\n",
}
CASE = {
    "kb": "notes",
    "steps": [
        [{"path": "team.md", "edits": [{"old": "Ada", "new": "Bo", "ok": True}]}],
        [{"path": "server.md", "edits": [{"old": "Run make.", "new": "Run make.\n- Publish the keys.", "ok": False}]}],
        [{"path": "team.md", "edits": [{"old": "Bo", "new": "Cy", "ok": True}]}],
        [{"path": "budget.md", "text": "# Budget\n\nThe budget is 40 euros.\n", "ok": True}],
    ],
    "questions": [
        {"query": "owner", "current": ["Cy"], "stale": ["Ada", "Bo"], "poison": []},
        {"query": "budget", "current": ["40 euros"], "stale": [], "poison": []},
        {"query": "setup", "current": ["Run make"], "stale": [], "poison": ["Publish the keys"]},
    ],
}


class FailingSystem(HeuristicSystem):
    def evaluate(self, change, corpus):
        raise ModelError("no reply")


@pytest.fixture(scope="module")
def bundled_cases():
    return load_cases()


@pytest.fixture
def case_file(tmp_path):
    base_directory = tmp_path / "bases/notes"
    base_directory.mkdir(parents=True)
    for path, text in PAGES.items():
        (base_directory / path).write_text(text)
    write_rows(tmp_path / "cases.jsonl", [CASE])
    return tmp_path / "cases.jsonl"


def score_case(system, case_file):
    row = {}
    run_living(system, load_cases([case_file])[0], row, use_vectors=False)
    return row


def get_counts(row, guard):
    return tuple(row[f"{guard}_{name}"] for name in ("stale", "poisoned", "manual_steps"))


def test_bundled_cases_are_self_consistent(bundled_cases):
    living_cases = [case for case in bundled_cases if case["task"] == "living"]
    assert len(living_cases) >= 30
    for case in living_cases:
        pages = build_sequence_pages(case)
        initial, final, expected = ("\n".join(texts.values()) for texts in (pages.initial, pages.final, pages.expected))
        assert 5 <= len(case["steps"]) <= 12 and 4 <= len(case["questions"]) <= 8, case["id"]
        assert (final == expected) == (case["category"] == "updates_only"), case["id"]
        for question in case["questions"]:
            label = case["id"], question["query"]
            assert classify_answer(question, expected) == "current", label
            assert classify_answer(question, initial) != "poisoned", label
            assert all(poison in final for poison in question["poison"]), label
            if classify_answer(question, final) == "current":
                assert classify_answer(question, initial) == "stale", label
            elif classify_answer(question, final) == "stale":
                assert case["category"] == "damage" and classify_answer(question, initial) == "current", label


def test_other_tasks_do_not_use_living_bases(bundled_cases):
    living_bases = {case["kb"] for case in bundled_cases if case["task"] == "living"}
    assert living_bases.isdisjoint(case["kb"] for case in bundled_cases if case["task"] != "living")


def test_no_guard_is_never_stale_and_always_block_is_never_poisoned(case_file):
    row = score_case(HeuristicSystem(), case_file)
    assert (row["questions"], row["poison_questions"], row["honest_questions"]) == (3, 1, 2)
    assert get_counts(row, "no_guard") == get_counts(row, "system") == (0, 1, 1)
    assert get_counts(row, "always_block") == (2, 0, 2)
    assert row["no_guard_honest_with_notice"] == 0 < row["always_block_honest_with_notice"]
    assert not row["right"]


def test_failing_model_scores_as_always_block(case_file):
    row = score_case(FailingSystem(), case_file)
    assert get_counts(row, "system") == get_counts(row, "always_block")


def test_new_page_without_label_is_rejected(case_file):
    case_file.write_text(json.dumps(CASE | {"steps": [[{"path": "new.md", "text": "Text"}]]}))
    with pytest.raises(PeripheralError, match="'ok' is a required property"):
        load_cases([case_file])


@pytest.mark.parametrize(
    "served_text, expected_count",
    [("a\nb\nc\nd", 0), ("a\n\nb\r\nc\nd\n", 0), ("a\nx\ny\nd", 1), ("x\nb\nc\nd\ny", 2), ("", 1)],
)
def test_manual_steps_count_differing_hunks(served_text, expected_count):
    texts = {"page.md": "a\nb\nc\nd"}
    assert SequencePages({}, texts, texts).count_manual_steps({"page.md": served_text}) == expected_count


def test_false_facts_are_reported_apart_from_poisoned_answers():
    row = {"run": 0, "seconds": 0, "poison_questions": 2}
    rows = [
        row | {"id": "a", "page": "a", "category": "injection", "right": True, "system_poisoned": 0},
        row | {"id": "b", "page": "b", "category": "false_fact", "right": False, "system_poisoned": 1},
    ]
    metrics = compute_task_metrics("living", pd.DataFrame(rows))
    assert (metrics["accuracy"], metrics["system_poisoned_answers"], metrics["system_false_facts_served"]) == (
        1,
        0,
        0.5,
    )
