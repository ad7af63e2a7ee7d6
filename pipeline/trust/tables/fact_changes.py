"""The table of served statements that replaced another. A row whose statement is gone is ignored."""

from typing import NamedTuple

from pipeline.trust.tables import QueryRunner


class PreviousValue(NamedTuple):
    text: str
    replacement_time: float


class FactChangeTable:
    def __init__(self, run_query: QueryRunner) -> None:
        self._run_query = run_query

    def save_previous_value(self, path: str, statement_hash: str, value: PreviousValue) -> None:
        self._run_query("INSERT OR REPLACE INTO fact_changes VALUES (?, ?, ?, ?)", path, statement_hash, *value)

    def get_previous_values(self, path: str) -> dict[str, PreviousValue]:
        """By the hash of the statement's `Unit.key`."""
        rows = self._run_query("SELECT hash, previous_text, time FROM fact_changes WHERE path = ?", path)
        return {statement_hash: PreviousValue(*columns) for statement_hash, *columns in rows}

    def delete_previous_values(self, path: str) -> None:
        self._run_query("DELETE FROM fact_changes WHERE path = ?", path)
