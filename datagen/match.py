"""Match rates between a model's answers and the expected answers."""

from collections.abc import Iterable

import pandas as pd

from datagen.dataset import get_expected_answer, get_page_id, get_predicted_answer
from datagen.example import Example
from pipeline.models.tasks import Reply


def build_outcome_table(examples: Iterable[Example], replies: Iterable[Reply | None]) -> pd.DataFrame:
    """One row per example. The table contains no page text."""
    return pd.DataFrame(
        [
            (
                example.task,
                example.category,
                get_page_id(example),
                get_expected_answer(example),
                get_predicted_answer(example, reply),
            )
            for example, reply in zip(examples, replies, strict=True)
        ],
        columns=["task", "category", "page", "known", "given"],
    )


def compute_match_rates(table: pd.DataFrame, *group_columns: str) -> pd.DataFrame:
    grouped_matches = table.assign(right=table["known"] == table["given"]).groupby(list(group_columns))["right"]
    return pd.DataFrame({"cases": grouped_matches.size(), "match": grouped_matches.mean()})


def build_confusion_matrix(table: pd.DataFrame) -> pd.DataFrame:
    return pd.crosstab(table["known"], table["given"])


def format_table(table: pd.DataFrame) -> str:
    return table.to_string(float_format="{:.2f}".format)
