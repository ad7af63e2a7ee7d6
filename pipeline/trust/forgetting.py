"""Erases a page's earlier text from the ledger. The caller holds the base's lock."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from pipeline.errors import PeripheralError
from pipeline.judge.edits import Change
from pipeline.trust.forgotten_copies import ForgottenText, redact_deleted_pages
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import Finding, PageRecord


def forget_page(ledger: Ledger, path: str) -> tuple[int, set[str]]:
    """Erase the page's proposals, and every version except the file's current text, also from deleted pages.

    Returns the number of versions erased, and the paths that had them.
    """
    record, history = ledger.get_record(path), ledger.get_history(path, include_undone=True)
    if record and record.decision == "block":
        raise PeripheralError(f"an edit of {path} is withheld; approve or restore it first, then forget")
    text_hashes = {text_hash for event in history for text_hash in (event.version, event.trusted, event.served)}
    with ledger.begin_transaction():
        updated_record = _erase_record_text(ledger, path, record)
        current_text = ledger.get_text(updated_record.seen)
        for citation in ledger.get_citations(path=path):
            cited_text = Change(path, citation.text, current_text).get_unchanged_text()
            ledger.save_citations([replace(citation, text=cited_text)])
        text_hashes |= ledger.proposals.delete_proposals(path)
        ledger.fact_changes.delete_previous_values(path)
        old_texts = (ledger.find_text(text_hash) or "" for text_hash in text_hashes)
        hashes_by_copy = redact_deleted_pages(ledger, ForgottenText(old_texts, current_text))
        text_hashes = text_hashes.union(*hashes_by_copy.values())
        paths = {path, *(event.path for event in history), *hashes_by_copy}
        # A step on any page may quote this one as evidence.
        ledger.review_steps.delete_all()
        _erase_evidence_text(ledger, paths)
        erased_count = ledger.erase_texts(text_hash for text_hash in text_hashes if text_hash)
        ledger.log_event("forgotten", updated_record)
    return erased_count, paths


def _erase_record_text(ledger: Ledger, path: str, record: PageRecord | None) -> PageRecord:
    if record is None or record.seen is None:
        ledger.delete_record(path)
        return PageRecord(path, None, record.served if record else ledger.store_text(""), None)
    # The trusted text may still contain text that an annotated edit removed.
    unchanged_text = Change(path, ledger.get_text(record.trusted), ledger.get_text(record.seen)).get_unchanged_text()
    findings = tuple(replace(finding, old="", comment="", evidence=()) for finding in record.findings)
    updated_record = replace(record, trusted=record.trusted and ledger.store_text(unchanged_text), findings=findings)
    ledger.save_record(updated_record)
    return updated_record


def _erase_evidence_text(ledger: Ledger, paths: Collection[str]) -> None:
    def erase_quotes(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(
            replace(finding, comment="", evidence=tuple(replace(sentence, text="") for sentence in finding.evidence))
            if any(sentence.path in paths for sentence in finding.evidence)
            else finding
            for finding in findings
        )

    for record in ledger.get_records_with_findings():
        if (findings := erase_quotes(record.findings)) != record.findings:
            ledger.save_record(replace(record, findings=findings))
    for proposal in ledger.proposals.get_all():
        if (findings := erase_quotes(proposal.findings)) != proposal.findings:
            ledger.proposals.update_findings(proposal, findings)
