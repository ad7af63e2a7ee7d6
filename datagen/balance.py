"""Drops the rows that the labeller disagrees with, then refills the affected categories."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice

import pandas as pd

from datagen.dataset import get_expected_answer, get_predicted_answer, get_stratum, group_by
from datagen.example import Example
from datagen.labeller import Labeller
from datagen.match import build_outcome_table
from pipeline.models.tasks import Reply

# With more copies than this, a model memorizes the rows instead of learning their category.
MAX_COPIES = 3


@dataclass(frozen=True)
class BalancedDataset:
    rows: list[Example]
    outcomes: pd.DataFrame
    """Outcomes of the first labelling pass only: refills come from hard categories and would bias the match rate."""
    strata: pd.DataFrame
    """For each task, category and answer: the target row count, and the row count from each origin."""


def label_and_balance(
    labeller: Labeller, examples: list[Example], build_extra_examples: Callable[[], list[Example]]
) -> BalancedDataset:
    """A stratum's deficit is filled with new examples that the labeller agrees with, and then by oversampling."""
    replies = labeller.label_examples(examples, "Labelling")
    targets = group_by(examples, get_stratum)
    agreed = group_by(_select_agreed_examples(examples, replies), get_stratum)
    deficits = {stratum: len(rows) - len(agreed.get(stratum, [])) for stratum, rows in targets.items()}
    candidates = []
    if any(deficits.values()):
        for stratum, rows in group_by(build_extra_examples(), get_stratum).items():
            if deficits.get(stratum):
                expected_yield = max(1 - deficits[stratum] / len(targets[stratum]), 1 / MAX_COPIES)
                candidates += rows[: math.ceil(deficits[stratum] / expected_yield)]
    candidate_replies = labeller.label_examples(candidates, "Refilling") if candidates else []
    refills = group_by(_select_agreed_examples(candidates, candidate_replies), get_stratum)
    balanced, report_rows = [], []
    for stratum in sorted(targets):
        target_count = len(targets[stratum])
        kept = agreed.get(stratum, [])
        added = refills.get(stratum, [])[: deficits[stratum]]
        rows = list(islice(cycle(kept + added), min(target_count, MAX_COPIES * len(kept + added))))
        balanced += rows
        copy_count = len(rows) - len(kept + added)
        report_rows.append((*stratum, target_count, len(kept), len(added), copy_count, target_count - len(rows)))
    columns = ["task", "category", "answer", "wanted", "agreed", "refilled", "copied", "short"]
    return BalancedDataset(balanced, build_outcome_table(examples, replies), pd.DataFrame(report_rows, columns=columns))


def _select_agreed_examples(examples: list[Example], replies: list[Reply | None]) -> list[Example]:
    """Takes `reasoning` and `confidence` from the labeller's reply, and keeps the known answer and corrected text."""
    return [
        replace(example, reply=example.reply | {key: reply[key] for key in ("reasoning", "confidence")})
        for example, reply in zip(examples, replies, strict=True)
        if reply and get_predicted_answer(example, reply) == get_expected_answer(example)
    ]
