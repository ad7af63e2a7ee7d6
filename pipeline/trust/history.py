"""Builds log entries and the list of changes from the ledger."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from pipeline.errors import PeripheralError
from pipeline.judge.verdicts import Decision, Verdict
from pipeline.results import LogEntry, PageChange
from pipeline.trust.ledger import Ledger
from pipeline.trust.notices import format_notice, format_proposal_count, join_notices
from pipeline.trust.records import LogEvent, PageRecord

VERSION_DIGITS = 12


def get_log_entries(ledger: Ledger, path: str | None, limit: int) -> list[LogEntry]:
    events = (
        ledger.get_history(path, limit, include_undone=True) if path else ledger.get_events(limit, include_undone=True)
    )
    if path and not events and not ledger.proposals.get_pending(path):
        raise PeripheralError(f"no such page: {path}")
    blocked_commits = ledger.get_blocked_commits()
    # An edit that was withheld before it was committed has no commit ID in the log.
    findings = (finding for record in ledger.get_records_with_findings() for finding in record.findings)
    first_block_time = min((finding.since for finding in findings if finding.decision == "block"), default=math.inf)
    return [
        _build_log_entry(event, event.commit in blocked_commits or event.time >= first_block_time) for event in events
    ]


def list_changes(ledger: Ledger, new_events: Mapping[str, LogEvent]) -> list[PageChange]:
    """The pages in `new_events`, and every page that is still annotated or blocked, or has a proposal."""
    proposal_ids = defaultdict(list)
    for proposal in ledger.proposals.get_pending():
        proposal_ids[proposal.path].append(proposal.id)
    records = {record.path: record for record in ledger.get_records_with_findings() if record.decision != "serve"}
    records |= {path: record for path in (*new_events, *proposal_ids) if (record := ledger.get_record(path))}

    def describe_change(path: str) -> PageChange:
        record, ids = records.get(path), proposal_ids.get(path, [])
        return PageChange(
            path,
            *summarize_decision(record, bool(ids)),
            confidence=round(record.confidence, 3) if record else 1.0,
            notice=join_notices(
                format_notice(record) if record else None, format_proposal_count(len(ids)) if ids else None
            ),
            renamed_from=new_events[path].old_path if path in new_events else None,
            proposals=tuple(ids),
        )

    return list(map(describe_change, sorted({*records, *proposal_ids})))


def summarize_decision(record: PageRecord | None, has_proposals: bool) -> tuple[Verdict, Decision]:
    """The verdict and the decision of a page's open changes, in which a proposal counts as a withheld edit."""
    if record and (record.decision == "block" or not has_proposals):
        return record.verdict, record.decision
    return "partial" if record and record.decision == "annotate" else "reject", "block"


def _build_log_entry(event: LogEvent, hide_message: bool) -> LogEntry:
    return LogEntry(
        time=datetime.fromtimestamp(event.time, UTC).isoformat(timespec="seconds"),
        action=event.action,
        path=event.path,
        version=event.version and event.version[:VERSION_DIGITS],
        verdict=event.verdict,
        decision=event.decision,
        renamed_from=event.old_path,
        commit=event.commit,
        author=event.author,
        message=None if hide_message else event.message,
    )
