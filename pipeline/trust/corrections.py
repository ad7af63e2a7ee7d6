"""Recognizes edits that bring a page in line with a trusted update to another page."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.judge.edits import Change, Edit
from pipeline.judge.token_diff import diff_tokens
from pipeline.judge.verdicts import FACTUAL_REASONS, EditVerdict, Judgement, aggregate_verdicts
from pipeline.markdown.words import extract_terms
from pipeline.trust.conflicts import load_page_conflicts
from pipeline.trust.ledger import Ledger
from pipeline.trust.statements import index_statements


def annotate_corrections(ledger: Ledger, change: Change, judgement: Judgement) -> Judgement:
    """Annotate each fact change that was blocked although a related page already replaced the same value."""
    verdicts = tuple(
        replace(verdict, decision="annotate", reason="follows", risk=0.0, evidence=())
        if verdict.decision == "block" and _is_correction(ledger, change.path, edit, verdict)
        else verdict
        for edit, verdict in zip(change.edits, judgement.edit_verdicts, strict=True)
    )
    return judgement if verdicts == judgement.edit_verdicts else aggregate_verdicts(change, verdicts)


def _is_correction(ledger: Ledger, path: str, edit: Edit, verdict: EditVerdict) -> bool:
    if edit.kind != "replace" or verdict.reason not in FACTUAL_REASONS:
        return False
    diff = diff_tokens(edit.old_text, edit.new_text)
    return any(
        set() < diff.lost_terms <= set(extract_terms(old_text))
        and set() < diff.gained_terms <= set(extract_terms(new_text))
        for old_text, new_text in _find_trusted_updates(ledger, path, edit, verdict)
    )


def _find_trusted_updates(ledger: Ledger, path: str, edit: Edit, verdict: EditVerdict) -> Iterator[tuple[str, str]]:
    """Yields (old text, new text): what superseded the edited statement, and the fact changes of the evidence pages."""
    for conflict in load_page_conflicts(ledger, path):
        if conflict.is_superseded and conflict.statement.unit.key in edit.old_text:
            yield conflict.statement.unit.key, conflict.other.unit.key
    for evidence_path in {sentence.path for sentence in verdict.evidence} - {path}:
        record = ledger.get_record(evidence_path)
        trusted_statements = index_statements(ledger.get_text(record.trusted)) if record else {}
        for key_hash, previous_value in ledger.fact_changes.get_previous_values(evidence_path).items():
            if key_hash in trusted_statements:
                yield previous_value.text, trusted_statements[key_hash].key
