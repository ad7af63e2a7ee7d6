"""The ledger's record types. They refer to page texts by hash."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.judge.verdicts import Decision, EditKind, EvidenceSentence, Verdict, get_strictest_decision
from pipeline.markdown.tiers import Tier
from pipeline.results import LogAction

NOTICE_TTL_SECONDS = 7 * 24 * 3600
# The sentinel hash of a file that cannot be read as text.
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Finding:
    """An edit that was annotated or withheld.

    `heading` and `line` locate it in the served text. `cause` is why it could not be judged, and has no page text.
    """

    decision: Decision
    reason: str
    since: float
    risk: float = 0.0
    fingerprint: str = ""
    heading: str = ""
    line: int = 0
    old: str = ""
    new: str = ""
    evidence: tuple[EvidenceSentence, ...] = ()
    comment: str = ""
    cause: str = ""
    kind: EditKind | None = None

    @property
    def is_current(self) -> bool:
        return self.decision == "block" or time.time() - self.since < NOTICE_TTL_SECONDS


@dataclass(frozen=True)
class PageRecord:
    """`trusted` is the baseline for judging changes; `served` adds the annotated edits; `seen` is the file's text.

    `trusted` is None for a new page, and `seen` for a deleted one. With `retry`, the same text is judged again.
    """

    path: str
    trusted: str | None
    served: str
    seen: str | None
    stamp: str = ""
    retry: bool = False
    verdict: Verdict = "accept"
    confidence: float = 1.0
    findings: tuple[Finding, ...] = ()

    @property
    def decision(self) -> Decision:
        return get_strictest_decision(finding.decision for finding in self.findings if finding.is_current)

    @property
    def has_readable_file(self) -> bool:
        return self.seen not in (None, UNREADABLE)

    @property
    def is_approvable(self) -> bool:
        return self.seen != UNREADABLE and (self.seen is not None or self.decision != "serve")

    def mark_deleted(self) -> PageRecord:
        """The record of this page as deleted. `trusted` and `served` are retained, so that it can be restored."""
        # Without its annotations, unverified text could be trusted once the page is recreated.
        annotations = (finding for finding in self.findings if finding.decision == "annotate" and finding.fingerprint)
        findings = Finding("annotate", "deleted", time.time()), *annotations
        return PageRecord(self.path, self.trusted, self.served, None, findings=findings)


@dataclass(frozen=True)
class Citation:
    """`text` of the page `path` was verified at `time` against `source`, whose content then had this `hash`.

    `source` is a page of the base, or `NAME:ITEM` for an item of a declared source, whose file path is `file`.
    An item may be split across several pages, each with its own `part` index.
    """

    path: str
    source: str
    writer: Literal["write", "ingest", "maintain"]
    text: str
    hash: str
    time: float
    tier: Tier
    file: str = ""
    part: int = 0

    @property
    def key(self) -> tuple[str, str, str]:
        return self.path, self.source, self.writer


@dataclass(frozen=True)
class LogEvent:
    """`version` is the hash of the file's text after the event; `trusted` and `served` are as in `PageRecord`.

    `operation_time` is when the command that logged the event started, so the pages of one ingest run share it.
    """

    time: float
    action: LogAction
    path: str
    version: str | None
    trusted: str | None
    served: str
    verdict: Verdict
    decision: Decision
    old_path: str | None = None
    commit: str | None = None
    author: str | None = None
    message: str | None = None
    operation_time: float = 0.0

    @classmethod
    def from_record(cls, action: LogAction, record: PageRecord, **details: Any) -> LogEvent:
        outcome = record.served, record.verdict, record.decision
        return cls(time.time(), action, record.path, record.seen, record.trusted, *outcome, **details)
