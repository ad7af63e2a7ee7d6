"""Builds the diff of a page, which shows withheld text to a person."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.judge.verdicts import REASONS
from pipeline.results import Diff, ShownEdit
from pipeline.trust.history import VERSION_DIGITS, summarize_decision
from pipeline.trust.ledger import Ledger
from pipeline.trust.open_edits import get_new_page_id, is_page_finding, load_open_edits
from pipeline.trust.records import Finding, PageRecord
from pipeline.trust.review import get_review_version
from pipeline.trust.undo import PageState


def build_diff(ledger: Ledger, state: PageState) -> Diff:
    """Includes every edit that approving the page would trust, whether or not it was judged."""
    record, version = state.record, get_review_version(state)
    edits = list(_show_file_edits(ledger, record)) if record else []
    edits += [
        _show_finding(finding, proposal.id, True) for proposal in state.proposals for finding in proposal.findings
    ]
    is_new = record and any(finding.reason == "new_page" for finding in record.findings)
    new_text = ledger.get_text(record.served) if record and is_new else None
    verdict, decision = summarize_decision(record, bool(state.proposals))
    return Diff(state.path, version and version[:VERSION_DIGITS], verdict, decision, edits, new_text)


def _show_file_edits(ledger: Ledger, record: PageRecord) -> Iterator[ShownEdit]:
    is_judged = record.verdict != "unjudged"
    for finding in filter(is_page_finding, record.findings):
        yield _show_finding(finding, get_new_page_id(record) if finding.reason == "new_page" and is_judged else None)
    for edits in load_open_edits(ledger, record):
        for index, finding in edits.findings.items():
            if is_judged or finding.decision != "block":
                yield _show_finding(finding, edits.ids[index] if is_judged else None)
            else:
                yield _show_finding(replace(finding, reason="unjudged", risk=1.0), None)


def _show_finding(finding: Finding, edit_id: str | None, is_proposal: bool = False) -> ShownEdit:
    return ShownEdit(
        decision=finding.decision,
        reason=f"{REASONS[finding.reason]}: {finding.cause}" if finding.cause else REASONS[finding.reason],
        risk=round(finding.risk, 3),
        heading=finding.heading,
        line=finding.line,
        old=finding.old,
        new=finding.new,
        evidence=finding.evidence,
        comment=finding.comment,
        id=edit_id,
        is_proposal=is_proposal,
    )
