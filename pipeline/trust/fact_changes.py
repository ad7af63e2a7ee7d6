"""Records the previous value of each served statement that replaced another, and lists it for a passage."""

import time
from collections.abc import Callable, Collection, Iterable

from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import ACCEPTED, get_edit_kind
from pipeline.markdown.words import truncate_text
from pipeline.results import FactChange
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import Finding, PageRecord
from pipeline.trust.statements import format_date, index_statements, is_rewording
from pipeline.trust.tables.fact_changes import PreviousValue

_MAX_LISTED_CHANGES = 3
_MAX_PREVIOUS_CHARACTERS, _MAX_CURRENT_CHARACTERS = 240, 80


def record_judged_changes(ledger: Ledger, path: str, served: str, fact_changes: Collection[tuple[str, str]]) -> None:
    """Call before `served` is saved. `fact_changes` start from the trusted text, which may be older than the served."""
    new_texts = {new_text for _, new_text in fact_changes}

    def is_fact_change(edit: Edit) -> bool:
        texts = edit.old_text, edit.new_text
        return texts in fact_changes or (edit.new_text in new_texts and not is_rewording(*texts))

    if fact_changes or ledger.fact_changes.get_previous_values(path):
        _record_changes(ledger, path, served, is_fact_change)


def record_approved_changes(ledger: Ledger, path: str, served: str, findings: Iterable[Finding]) -> None:
    """Call before `served` is saved. Approval overrules the kinds "damage" and "dangerous", so those are estimated."""
    kinds = {finding.new: finding.kind for finding in findings if finding.kind not in ("damage", "dangerous")}
    _record_changes(
        ledger, path, served, lambda edit: (kinds.get(edit.new_text) or get_edit_kind(edit, ACCEPTED)) == "fact_change"
    )


def _record_changes(ledger: Ledger, path: str, served: str, is_fact_change: Callable[[Edit], bool]) -> None:
    if (old_served := ledger.get_served_text(path)) in ("", served):
        return
    previous_values = ledger.fact_changes.get_previous_values(path)
    for edit in Change(path, old_served, served).edits:
        if edit.kind != "replace" or edit.first_unit.kind == "front_matter":
            continue
        if is_fact_change(edit):
            # Only the changed lines of a code block.
            old_lines = [line for line in edit.old_text.split("\n") if line not in edit.new_text.split("\n")]
            value = PreviousValue("\n".join(old_lines), time.time()) if old_lines else None
        else:
            value = next(filter(None, (previous_values.get(compute_hash(unit.key)) for unit in edit.old)), None)
        if value and value.text != edit.new_text:
            statement = next(unit for unit in edit.new if unit.key)
            ledger.fact_changes.save_previous_value(path, compute_hash(statement.key), value)


def list_fact_changes(ledger: Ledger, record: PageRecord, content: str) -> tuple[FactChange, ...]:
    """The latest changes to the statements in `content`, which is part of the page's served text."""
    if not (previous_values := ledger.fact_changes.get_previous_values(record.path)):
        return ()
    statements = index_statements(ledger.get_text(record.served))
    withheld_texts = [finding.new for finding in record.findings if finding.decision == "block"]
    changes = [
        FactChange(
            line=unit.line,
            current=truncate_text(unit.key, _MAX_CURRENT_CHARACTERS),
            previous=truncate_text(value.text, _MAX_PREVIOUS_CHARACTERS),
            date=format_date(value.replacement_time),
        )
        for key_hash, value in sorted(previous_values.items(), key=lambda item: -item[1].replacement_time)
        if (unit := statements.get(key_hash)) and unit.body in content
        if not any(value.text in text for text in withheld_texts)
    ]
    return tuple(changes[:_MAX_LISTED_CHANGES])
