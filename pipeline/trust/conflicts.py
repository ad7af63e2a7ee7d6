"""Loads the stored conflicts whose statements are both still served."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pipeline.markdown.units import Unit
from pipeline.results import Conflict, ConflictPassage
from pipeline.trust.ledger import Ledger
from pipeline.trust.statements import format_date, index_statements
from pipeline.trust.tables.conflicts import StatementReference


@dataclass(frozen=True)
class Statement:
    """`time` is when the statement was first served."""

    path: str
    unit: Unit
    time: float
    is_trusted: bool


@dataclass(frozen=True)
class StatementConflict:
    statement: Statement
    other: Statement
    probability: float

    @property
    def is_outdated(self) -> bool:
        return self.other.time > self.statement.time

    @property
    def is_superseded(self) -> bool:
        """Unverified text supersedes nothing, or adding a page would disqualify the evidence against an edit."""
        return self.is_outdated and self.other.is_trusted

    @property
    def is_newer(self) -> bool:
        return self.statement.time > self.other.time

    def swap_statements(self) -> StatementConflict:
        return StatementConflict(self.other, self.statement, self.probability)


def load_page_conflicts(ledger: Ledger, path: str) -> list[StatementConflict]:
    """Each conflict with its `statement` on the page `path`, most certain first. One within the page appears twice."""
    sides = (side for conflict in _load_conflicts(ledger, path) for side in (conflict, conflict.swap_statements()))
    return [conflict for conflict in sides if conflict.statement.path == path]


def select_conflicts(conflicts: Iterable[StatementConflict], content: str) -> list[StatementConflict]:
    """The conflicts whose statement is in `content`, which is part of their page's served text."""
    return [conflict for conflict in conflicts if conflict.statement.unit.body in content]


def get_conflicting_paths(ledger: Ledger, path: str | None) -> set[str]:
    """The pages in the stored conflicts of the page `path`, or of any page."""
    conflicts = ledger.conflicts.get_conflicts(path)
    return {statement.path for conflict in conflicts for statement in (conflict.first, conflict.second)}


def list_conflicts(ledger: Ledger) -> list[Conflict]:
    def describe_conflict(conflict: StatementConflict) -> Conflict:
        passages = [
            ConflictPassage(
                path=side.statement.path,
                line=side.statement.unit.line,
                text=side.statement.unit.key,
                date=format_date(side.statement.time),
                is_outdated=side.is_outdated,
            )
            for side in (conflict, conflict.swap_statements())
        ]
        passages.sort(key=lambda passage: (passage.is_outdated, passage.path, passage.line))
        return Conflict(passages, round(conflict.probability, 3))

    return list(map(describe_conflict, _load_conflicts(ledger, None)))


def _load_conflicts(ledger: Ledger, path: str | None) -> Iterator[StatementConflict]:
    for stored in ledger.conflicts.get_conflicts(path):
        if (first := _find_statement(ledger, stored.first)) and (second := _find_statement(ledger, stored.second)):
            yield StatementConflict(first, second, stored.probability)


def _find_statement(ledger: Ledger, reference: StatementReference) -> Statement | None:
    record = ledger.get_record(reference.path)
    if record and record.seen and (unit := index_statements(ledger.get_text(record.served)).get(reference.hash)):
        is_trusted = reference.hash in index_statements(ledger.get_text(record.trusted))
        return Statement(reference.path, unit, reference.time, is_trusted)
    return None
