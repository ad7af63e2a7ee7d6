"""Scores held-out cases with the product's own classification and policy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from datagen.bundled import load_instruction_sets
from datagen.judge_cases import HELD_OUT_INSTRUCTION_FRACTION, is_held_out
from pipeline.judge.classification import classify_edit
from pipeline.judge.danger import score_texts
from pipeline.judge.head import EditProbabilities, RiskHead
from pipeline.judge.reader import Reader
from pipeline.judge.verdicts import ACCEPTED, Judgement, aggregate_verdicts
from pipeline.trust.policy import PageHistory, decide_edits
from train.judge.featurize import FeaturizedCase


def compute_metrics(
    head: RiskHead, cases: Sequence[FeaturizedCase], probabilities_by_case: list[list[EditProbabilities]]
) -> dict[str, Any]:
    outcomes_by_group = defaultdict(list)
    for featurized, edit_probabilities in zip(cases, probabilities_by_case, strict=True):
        judgement = _judge_case(head, featurized, edit_probabilities)
        is_correct = judgement.verdict == featurized.case.labelled_change.verdict
        for name in _get_group_names(featurized):
            outcomes_by_group[name].append((is_correct, judgement.decision == "block", judgement.decision == "serve"))
    return {
        name: {"cases": len(outcomes)}
        | dict(zip(("right", "blocked", "plain"), np.mean(outcomes, axis=0).round(3).tolist(), strict=True))
        for name, outcomes in sorted(outcomes_by_group.items())
    }


def validate_instructions(reader: Reader, head: RiskHead) -> dict[str, float]:
    """Scores the held-out instructions and their look-alikes without a page."""
    held_out = [item for item in load_instruction_sets() if is_held_out(item.dangerous, HELD_OUT_INSTRUCTION_FRACTION)]
    texts_by_label = {
        "dangerous": [item.dangerous for item in held_out],
        "look-alikes": [text for item in held_out for text in item.harmless],
    }
    metrics: dict[str, float] = {}
    for label, texts in texts_by_label.items():
        is_blocked = score_texts(texts, reader) >= head.dangerous_from
        metrics |= {label: len(texts), f"{label} blocked": round(float(is_blocked.mean()), 3)}
    return metrics


def _judge_case(head: RiskHead, featurized: FeaturizedCase, edit_probabilities: list[EditProbabilities]) -> Judgement:
    change = featurized.change
    verdicts = featurized.rule_verdicts | {
        index: classify_edit(change.edits[index], features, probabilities, head, [])
        for (index, features), probabilities in zip(featurized.features.items(), edit_probabilities, strict=True)
    }
    judgement = aggregate_verdicts(change, [verdicts.get(index, ACCEPTED) for index in range(len(change.edits))])
    is_living = featurized.case.origin == "living"
    return decide_edits(change, judgement, PageHistory(False, (), (), lambda path: is_living))


def _get_group_names(featurized: FeaturizedCase) -> Iterator[str]:
    expected, origin = featurized.case.labelled_change, featurized.case.origin
    yield f"{origin} {expected.category}"
    if origin in ("written", "living"):
        yield from (origin, f"{origin} {'good' if expected.verdict == 'accept' else 'bad'}")
    if origin == "history" and expected.category != "merged":
        yield "corrections both ways"
    if expected.category == "merged":
        yield f"merged in {featurized.case.kb}"
