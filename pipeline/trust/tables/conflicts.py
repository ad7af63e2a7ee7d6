"""The table of contradicting statements. It holds no text, and a row whose statement is gone is ignored."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from pipeline.trust.tables import QueryRunner


@dataclass(frozen=True)
class StatementReference:
    """`hash` is that of the statement's `Unit.key`, and `time` is when it was first served."""

    path: str
    hash: str
    time: float


@dataclass(frozen=True)
class StoredConflict:
    first: StatementReference
    second: StatementReference
    probability: float


class ConflictTable:
    def __init__(self, run_query: QueryRunner) -> None:
        self._run_query = run_query

    def save_conflict(self, conflict: StoredConflict) -> None:
        self.delete_conflicts([conflict])
        values = *astuple(conflict.first), *astuple(conflict.second), conflict.probability
        self._run_query("INSERT INTO conflicts VALUES (?, ?, ?, ?, ?, ?, ?)", *values)

    def get_conflicts(self, path: str | None = None) -> list[StoredConflict]:
        """The conflicts of the page `path`, or all of them, most certain first."""
        condition, values = ("1", ()) if path is None else ("path = ? OR other_path = ?", (path, path))
        query = f"SELECT * FROM conflicts WHERE {condition} ORDER BY probability DESC, path, hash"
        return [
            StoredConflict(StatementReference(*row[:3]), StatementReference(*row[3:6]), row[6])
            for row in self._run_query(query, *values)
        ]

    def delete_conflicts(self, conflicts: Iterable[StoredConflict]) -> None:
        query = "DELETE FROM conflicts WHERE (path, hash, other_path, other_hash) = (?, ?, ?, ?)"
        for conflict in conflicts:
            for first, second in ((conflict.first, conflict.second), (conflict.second, conflict.first)):
                self._run_query(query, first.path, first.hash, second.path, second.hash)
