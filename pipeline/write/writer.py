"""The single write path for page text: the gates, then the judge, then an atomic save.

A write is applied to the served text and merged into the file, so it never modifies or approves a withheld edit.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pipeline.errors import ModelError, UnreadablePageError
from pipeline.judge.verdicts import FACTUAL_REASONS, REASONS
from pipeline.markdown import fields
from pipeline.markdown.words import truncate_text
from pipeline.storage.files import compute_hash, write_atomically
from pipeline.storage.page_tree import MAX_PAGE_BYTES, PageDirectory
from pipeline.systems.interface import System
from pipeline.trust.evaluation import build_unjudged_outcome, evaluate_change, record_outcome
from pipeline.trust.outcome import Outcome
from pipeline.trust.proposals import store_proposal
from pipeline.trust.records import UNREADABLE, Finding, PageRecord
from pipeline.trust.tracker import TrustTracker
from pipeline.write import gates
from pipeline.write.gates import WriteRefusedError
from pipeline.write.merge import MergeConflictError, merge_texts
from pipeline.write.naming import generate_numbered_paths
from pipeline.write.source_support import SourceSupport, WriteOrigin

_MAX_SAVE_ATTEMPTS = 20
_MAX_REPORTED_FINDINGS = 3
_DELETED_PAGE_HINT = (
    "A page at this path was deleted, so the write is judged as a change to it; use another path for a new page. "
)


class _ConcurrentEditError(Exception):
    """Rolls back the transaction of a write whose file was changed by another process."""


@dataclass(frozen=True)
class SaveResult:
    """`blocked_findings` describe the edits of a derived write that the judge blocked, and that were not saved."""

    record: PageRecord
    is_changed: bool
    blocked_findings: tuple[Finding, ...] = ()


class PageWriter:
    def __init__(self, tracker: TrustTracker, directory: PageDirectory, derived_judge: System) -> None:
        """`derived_judge` evaluates derived text. It is never a language model, whose calls would be unmetered."""
        self._derived_judge = derived_judge
        self.tracker, self.directory, self.ledger = tracker, directory, tracker.ledger

    def get_current_record(self, path: str) -> PageRecord | None:
        """Return the record of `path`, after judging any pending change to its file."""
        record, file_text = self.ledger.get_record(path), self.read_file(path)
        file_hash = None if file_text is None else compute_hash(file_text)
        if (record and record.seen) != file_hash or (record and record.retry):
            self.tracker.refresh([path])
            record = self.ledger.get_record(path)
        if record and record.verdict == "unjudged":
            raise WriteRefusedError(f"{path} has a change that could not be judged: {record.findings[0].cause}")
        return record

    def get_served_text(self, path: str) -> str:
        record = self.get_current_record(path)
        return self.ledger.get_text(record.served) if record and record.seen else ""

    def get_versions(self, record: PageRecord | None) -> list[str]:
        """Return the trusted text, the served text and the file text, or an empty list if `record` is None."""
        hashes = (record.trusted, record.served, record.seen) if record else ()
        return [self.ledger.get_text(None if text_hash == UNREADABLE else text_hash) for text_hash in hashes]

    def read_file(self, path: str) -> str | None:
        try:
            return self.directory.read_page(path) if self.directory.get_file(path).exists() else None
        except UnreadablePageError as error:
            raise WriteRefusedError(str(error)) from None

    def is_path_unused(self, path: str) -> bool:
        """The path of a deleted page stays reserved, unless that page was derived."""
        record = self.ledger.get_record(path)
        is_reserved = record and not fields.is_derived(self.ledger.get_text(record.served))
        return not is_reserved and not self.directory.get_file(path).exists()

    def find_unused_path(self, stem: str, is_derived: bool = False) -> str:
        return next(
            path
            for path in generate_numbered_paths(stem)
            if self.is_path_unused(path) and (is_derived or not self.ledger.get_record(path))
        )

    def save_page(
        self, path: str, apply_edit: Callable[[str], str], build_support: Callable[[str], SourceSupport] | None = None
    ) -> SaveResult:
        """`apply_edit` maps the served text to the new text, and `build_support` maps the new text to its citations."""
        with self.tracker.lock:
            for _ in range(_MAX_SAVE_ATTEMPTS):
                record = self.get_current_record(path)
                gates.check_not_transcript(path, *self.get_versions(record))
                served = self.ledger.get_text(record.served) if record and record.seen else ""
                text = apply_edit(served)
                support = build_support(text) if build_support else SourceSupport()
                if text == served and record and not (support.citations and record.findings):
                    with self.ledger.begin_transaction():
                        self._save_citations(support)
                    return SaveResult(record, False)
                if len(text.encode()) > MAX_PAGE_BYTES:
                    raise WriteRefusedError(
                        f"{path} would exceed the size limit of {MAX_PAGE_BYTES // 10**6} MB; write to another page"
                    )
                try:
                    outcome = self._evaluate_write(path, record, text, support)
                except ModelError as error:
                    if support.is_derived:
                        raise
                    findings = build_unjudged_outcome(self.ledger, None, error).findings
                    raise self._withhold_write(path, served, text, findings, f"{findings[0].cause}.") from None
                blocked = tuple(finding for finding in outcome.findings if finding.decision == "block")
                if blocked and not support.is_derived:
                    hint = _DELETED_PAGE_HINT if record and not record.seen else ""
                    raise self._withhold_write(path, served, text, blocked, hint + _format_refusal(blocked))
                try:
                    new_record = self._store_outcome(path, record, served, outcome, support)
                except MergeConflictError:
                    reason = f"the write conflicts with a withheld edit in {path}; a person must approve or restore it"
                    if support.is_derived:
                        raise WriteRefusedError(reason) from None
                    raise self._withhold_write(path, served, text, (), f"{reason}.") from None
                if new_record:
                    return SaveResult(new_record, new_record.seen != (record and record.seen), blocked)
        raise WriteRefusedError(
            f"{path} was modified concurrently in all {_MAX_SAVE_ATTEMPTS} attempts; retry the write"
        )

    def _withhold_write(
        self, path: str, served: str, text: str, findings: Sequence[Finding], reason: str
    ) -> WriteRefusedError:
        """Keep the write as a proposal, and return the error that reports it."""
        if proposal_id := store_proposal(self.ledger, path, served, text, findings):
            return WriteRefusedError(
                f"{reason} The write is kept as proposal {proposal_id}, which only a person can approve.", proposal_id
            )
        return WriteRefusedError(f"{reason} The write is not kept, because too many proposals are pending review.")

    def _evaluate_write(self, path: str, record: PageRecord | None, text: str, support: SourceSupport) -> Outcome:
        trusted, served = self.get_versions(record)[:2] if record else ("", "")
        system = self._derived_judge if support.is_derived else self.tracker.system
        origin = WriteOrigin(system, support, trusted, served, text)
        return evaluate_change(self.ledger, self.tracker.open_corpus(), path, text, origin)

    def _store_outcome(
        self, path: str, old_record: PageRecord | None, served: str, outcome: Outcome, support: SourceSupport
    ) -> PageRecord | None:
        """Return the new record, or None if an editor, which does not acquire the lock, saved the file concurrently."""
        file_text = self.ledger.get_text(old_record.seen) if old_record and old_record.seen else None
        withheld = [finding for finding in old_record.findings if finding.decision == "block"] if old_record else []
        content = (
            merge_texts(served, outcome.served, file_text) if file_text is not None and withheld else outcome.served
        )
        withheld = withheld if content != outcome.served else []
        findings = (*withheld, *(finding for finding in outcome.findings if finding.decision != "block"))
        outcome = replace(outcome, verdict="partial" if withheld else "accept", findings=findings)
        with suppress(_ConcurrentEditError), self.ledger.begin_transaction():
            record = record_outcome(self.ledger, path, outcome, content)
            self._save_citations(support)
            if content != file_text:
                self.ledger.log_event("derived" if support.is_derived else "written", record)
                file = self.directory.get_file(path)
                if not write_atomically(file, content.encode(), lambda: self.read_file(path) == file_text):
                    raise _ConcurrentEditError
            return record
        return None

    def _save_citations(self, support: SourceSupport) -> None:
        if support.replaced_citation:
            self.ledger.delete_citation(support.replaced_citation)
        self.ledger.save_citations(support.citations)


def _format_refusal(blocked: tuple[Finding, ...]) -> str:
    def format_finding(finding: Finding) -> str:
        evidence = "".join(
            f' {sentence.path}:{sentence.line} says "{sentence.text}"' for sentence in finding.evidence[:1]
        )
        subject = (
            f'"{truncate_text(finding.new, 80)}"' if finding.new else f'removing "{truncate_text(finding.old, 80)}"'
        )
        return f"{subject}: {REASONS[finding.reason]}.{evidence}"

    root_causes = [finding for finding in blocked if finding.reason != "dependent"] or blocked
    hint = " Reword or omit that text."
    if any(finding.reason in FACTUAL_REASONS for finding in root_causes):
        hint = " Correct it, or cite a page or a declared source that supports it; a URL is not verified."
    return " ".join(map(format_finding, root_causes[:_MAX_REPORTED_FINDINGS])) + hint
