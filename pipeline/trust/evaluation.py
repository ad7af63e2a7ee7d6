"""Judge, protect, decide and record: the one path for a change, whether it was found in a file or sent as a write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.errors import ModelError
from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import Judgement
from pipeline.retrieval.corpus import CorpusView
from pipeline.systems.interface import System
from pipeline.trust.copies import find_original_page
from pipeline.trust.corrections import annotate_corrections
from pipeline.trust.fact_changes import record_judged_changes
from pipeline.trust.ledger import Ledger
from pipeline.trust.living import LivingPageDetector
from pipeline.trust.outcome import Outcome, build_outcome
from pipeline.trust.policy import PageHistory, decide_edits
from pipeline.trust.proposals import close_applied_proposals
from pipeline.trust.protection import apply_protections
from pipeline.trust.records import UNREADABLE, Finding, PageRecord
from pipeline.trust.reverts import annotate_reverts

# An edit blocked for one of these reasons may be harmless on another page.
_CONTEXTUAL_REASONS = ("dependent", "oversized", "transcript")


@dataclass
class Origin:
    """What is known about where a change came from. This base class is the unknown origin of an edited file.

    `model_error` is raised instead of calling `system`, so that a timeout is not repeated for every page.
    """

    system: System
    model_error: ModelError | None = None

    @property
    def may_change_protected_fields(self) -> bool:
        return False

    @property
    def may_repeat_withheld_text(self) -> bool:
        """Whether the change may contain text that is withheld from the same page. A file still contains that text."""
        return True

    def confirms_page(self, text: str) -> bool:
        return False

    def confirms_edit(self, edit: Edit) -> bool:
        return False

    def judge_change(self, change: Change, findings: Sequence[Finding], corpus: CorpusView) -> Judgement:
        if self.model_error and change.content_edit_indices:
            raise self.model_error
        return self.system.evaluate(change, corpus)


def evaluate_change(ledger: Ledger, corpus: CorpusView, path: str, text: str, origin: Origin) -> Outcome:
    """What would be trusted, served and withheld if the page became `text`. Stores nothing."""
    record = ledger.get_record(path)
    trusted, served = (ledger.get_text(record.trusted), ledger.get_text(record.served)) if record else ("", "")
    is_new = not trusted.strip() and not origin.confirms_page(text)
    original = find_original_page(ledger, corpus, path, text) if is_new else None
    change = Change(path, original.text if original else served if is_new else trusted, text)
    confirmed = {edit.fingerprint for edit in change.edits if origin.confirms_edit(edit)}
    findings = [finding for finding in record.findings if finding.fingerprint not in confirmed] if record else []
    judgement = annotate_reverts(ledger, change, origin.judge_change(change, findings, corpus))
    judgement = annotate_corrections(ledger, change, judgement)
    if not origin.may_change_protected_fields:
        judgement = apply_protections(change, judgement)
    withheld_texts = _get_withheld_texts(ledger, excluded_path=path if origin.may_repeat_withheld_text else None)
    living_detector = LivingPageDetector(ledger, path, text, original.path if original else None)
    history = PageHistory(is_new, findings, withheld_texts, living_detector.is_living_page, is_copy=bool(original))
    return build_outcome(change, decide_edits(change, judgement, history), history, time.time())


def build_unjudged_outcome(ledger: Ledger, record: PageRecord | None, error: Exception) -> Outcome:
    """The whole change is withheld, and the page keeps its texts and annotations."""
    blocked = Finding("block", "unjudged", time.time(), cause=" ".join(str(error).split()))
    if record is None:
        return Outcome(None, "", "unjudged", 0.0, (blocked,))
    annotations = (finding for finding in record.findings if finding.fingerprint and finding.decision == "annotate")
    trusted = ledger.get_text(record.trusted) if record.trusted else None
    return Outcome(trusted, ledger.get_text(record.served), "unjudged", 0.0, (blocked, *annotations))


def record_outcome(ledger: Ledger, path: str, outcome: Outcome, file_text: str | None, stamp: str = "") -> PageRecord:
    """Save the page's texts and record, inside the caller's transaction. `file_text` is None if it is unreadable."""
    record_judged_changes(ledger, path, outcome.served, set(outcome.fact_changes))
    record = PageRecord(
        path=path,
        trusted=None if outcome.trusted is None else ledger.store_text(outcome.trusted),
        served=ledger.store_text(outcome.served),
        seen=UNREADABLE if file_text is None else ledger.store_text(file_text),
        stamp=stamp,
        retry=outcome.verdict == "unjudged",
        verdict=outcome.verdict,
        confidence=outcome.confidence,
        findings=outcome.findings,
    )
    ledger.save_record(record)
    close_applied_proposals(ledger, path, outcome.served)
    return record


def _get_withheld_texts(ledger: Ledger, excluded_path: str | None) -> set[str]:
    return {
        finding.new
        for record in ledger.get_blocked_records()
        for finding in record.findings
        if record.path != excluded_path and finding.decision == "block" and finding.reason not in _CONTEXTUAL_REASONS
    }
