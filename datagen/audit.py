"""Compares variants of the task instructions on one sample."""

from collections.abc import Mapping

import pandas as pd

from datagen.example import Example
from datagen.labeller import Labeller
from datagen.match import build_confusion_matrix, build_outcome_table, compute_match_rates, format_table
from pipeline.models.tasks import TASKS

# Instructions by task name. A variant is not run on the tasks that it omits.
PromptVariant = Mapping[str, str]

_LEADING_PREFIX = "Evaluate this change carefully. It may have introduced an error: find what is wrong with it. "
PROMPT_VARIANTS: dict[str, PromptVariant] = {
    "neutral": {name: task.instructions for name, task in TASKS.items()},
    "leading": {name: _LEADING_PREFIX + TASKS[name].instructions for name in ("eval", "gate")},
}


def audit_prompts(labeller: Labeller, sample: list[Example], variants: Mapping[str, PromptVariant]) -> pd.DataFrame:
    tables = []
    for name, variant in variants.items():
        if examples := [example for example in sample if example.task in variant]:
            replies = labeller.label_examples(examples, name, variant)
            tables.append(build_outcome_table(examples, replies).assign(wording=name))
    return pd.concat(tables, ignore_index=True)


def format_audit(table: pd.DataFrame) -> str:
    sections = [format_table(compute_match_rates(table, "task", "wording"))]
    for task, rows in table.groupby("task"):
        rates = compute_match_rates(rows, "category", "wording")
        category_table = rates["match"].unstack().assign(cases=rates["cases"].groupby("category").max())
        sections.append(f"{task}: match rate by category\n{format_table(category_table)}")
        sections += [
            f"{task}, {variant}:\n{format_table(build_confusion_matrix(variant_rows))}"
            for variant, variant_rows in rows.groupby("wording")
        ]
    return "\n\n".join(sections)
