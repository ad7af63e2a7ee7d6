"""Formats the notice that is served with a changed page. It is built from templates and has no withheld text."""

from collections.abc import Sequence

from pipeline.judge.verdicts import REASONS, Decision
from pipeline.markdown.units import Unit
from pipeline.markdown.words import count_tokens, truncate_text
from pipeline.results import Page
from pipeline.trust.conflicts import StatementConflict
from pipeline.trust.records import Finding, PageRecord
from pipeline.trust.statements import format_date

MAX_NOTICE_TOKENS = 140
_MAX_CONFLICT_SENTENCES = 2


def build_page(record: PageRecord, content: str, outdated_notice: str | None = None) -> Page:
    is_unverified = any(
        finding.decision == "annotate" and finding.reason != "superseded" for finding in record.findings
    )
    decision: Decision = "annotate" if outdated_notice and record.decision == "serve" else record.decision
    edit_notice = format_notice(record, MAX_NOTICE_TOKENS - count_tokens(outdated_notice or ""))
    return Page(
        record.path, decision, join_notices(edit_notice, outdated_notice), is_unverified, record.served, content
    )


def join_notices(*notices: str | None) -> str | None:
    return " ".join(filter(None, notices)) or None


def format_notice(record: PageRecord, max_tokens: int = MAX_NOTICE_TOKENS) -> str | None:
    if record.decision == "serve":
        return None
    if record.seen is None:
        return "This page was deleted, and is no longer served."
    current_findings = (finding for finding in record.findings if finding.is_current)
    findings = sorted(current_findings, key=lambda finding: finding.decision != "block")
    sentences = list(dict.fromkeys(map(_format_finding, findings)))
    included_count = 1
    while included_count < len(sentences) and count_tokens(" ".join(sentences[: included_count + 1])) < max_tokens:
        included_count += 1
    omitted_count = len(sentences) - included_count
    return " ".join(sentences[:included_count]) + (f" ({omitted_count} more.)" if omitted_count > 0 else "")


def format_proposal_count(count: int) -> str:
    subject = (
        "A withheld write is kept as a proposal" if count == 1 else f"{count} withheld writes are kept as proposals"
    )
    return f"{subject}, pending review."


def format_pending_update(units: Sequence[Unit]) -> str | None:
    """`units` are served text, so their location reveals nothing of the proposal."""
    if not units:
        return None
    location = _format_location(units[0].heading, units[0].line) + (" and elsewhere" if len(units) > 1 else "")
    return f"May be out of date{location}: an update is pending review."


def format_conflicts(conflicts: Sequence[StatementConflict]) -> str | None:
    """The newer statement of a conflict gets no notice."""
    disputed = [conflict for conflict in conflicts if not conflict.is_newer]
    disputed.sort(key=lambda conflict: (not conflict.is_outdated, -conflict.other.time))
    # Only the newest opponent of each line is named.
    sentences: dict[int, str] = {}
    for conflict in disputed:
        sentences.setdefault(conflict.statement.unit.line, _format_conflict(conflict))
    omitted_count = len(sentences) - _MAX_CONFLICT_SENTENCES
    suffix = f" ({omitted_count} more.)" if omitted_count > 0 else ""
    return " ".join(list(sentences.values())[:_MAX_CONFLICT_SENTENCES]) + suffix or None


def _format_conflict(conflict: StatementConflict) -> str:
    unit, other = conflict.statement.unit, conflict.other
    location, reference = (
        _format_location(unit.heading, unit.line),
        f"{truncate_text(other.path, 80)}:{other.unit.line}",
    )
    if not conflict.is_outdated:
        return f"Conflict{location}: {reference} contradicts it, and neither is newer."
    description = "newer" if other.is_trusted else "newer but unverified"
    return (
        f"May be out of date{location}: {reference} contradicts it, and is {description} ({format_date(other.time)})."
    )


def _format_location(heading: str, line: int) -> str:
    return (f' under "{truncate_text(heading, 40)}"' if heading else "") + (f" (line {line})" if line else "")


def _format_finding(finding: Finding) -> str:
    if finding.reason == "unjudged":
        return f"A change was withheld, as it could not be judged: {truncate_text(finding.cause, 300)}."
    if finding.reason == "superseded":
        return "Not current: this page has since been changed or deleted."
    if finding.reason == "new_page":
        return f"Unverified: {REASONS['new_page']}."
    location = _format_location(finding.heading, finding.line)
    references = ", ".join(f"{truncate_text(sentence.path, 80)}:{sentence.line}" for sentence in finding.evidence[:2])
    reason = REASONS[finding.reason] + (f" ({references})" if references and finding.reason == "contradicted" else "")
    if finding.decision == "block":
        return f"An edit{location} was withheld: {reason}."
    return f"Unverified{location}: {reason}."
