"""Composes the trusted text, the served text and the findings from the policy's decisions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.judge.edits import Change
from pipeline.judge.verdicts import Judgement, Verdict, get_edit_kind
from pipeline.markdown.units import split_units
from pipeline.trust.policy import PageHistory
from pipeline.trust.records import Finding


@dataclass(frozen=True)
class Outcome:
    """`trusted` is None for a page that is still new. `fact_changes` are the served ones, as (old text, new text)."""

    trusted: str | None
    served: str
    verdict: Verdict
    confidence: float
    findings: tuple[Finding, ...]
    fact_changes: tuple[tuple[str, str], ...] = ()


def build_outcome(change: Change, judgement: Judgement, history: PageHistory, timestamp: float) -> Outcome:
    decisions = [verdict.decision for verdict in judgement.edit_verdicts]
    served = _compose_page(change, [decision != "block" for decision in decisions])
    trusted = None if history.is_new else _compose_page(change, [decision == "serve" for decision in decisions])
    findings = tuple(_build_findings(change, judgement, history, served, timestamp))
    fact_changes = tuple(
        (edit.old_text, edit.new_text)
        for edit, verdict in zip(change.edits, judgement.edit_verdicts, strict=True)
        if verdict.decision != "block" and get_edit_kind(edit, verdict) == "fact_change"
    )
    return Outcome(trusted, served, judgement.verdict, judgement.confidence, findings, fact_changes)


def _build_findings(
    change: Change, judgement: Judgement, history: PageHistory, served: str, timestamp: float
) -> Iterator[Finding]:
    if history.is_new:
        yield _build_new_page_finding(change, judgement, history, timestamp)
    line_numbers = {(unit.heading, unit.key): unit.line for unit in reversed(split_units(served))}
    served_headings = {heading for heading, _ in line_numbers}
    unreported = ("serve", "annotate") if history.is_new else ("serve",)
    for edit, verdict in zip(change.edits, judgement.edit_verdicts, strict=True):
        is_dependent_layout = edit.kind == "layout" and verdict.reason == "dependent"
        if verdict.decision in unreported or is_dependent_layout or not (edit.old_text or edit.new_text):
            continue
        anchor = next(iter(edit.old if verdict.decision == "block" else edit.new), edit.first_unit)
        previous = history.get_finding(verdict.decision, edit)
        yield Finding(
            decision=verdict.decision,
            reason=verdict.reason,
            since=previous.since if previous else timestamp,
            risk=verdict.risk,
            fingerprint=edit.fingerprint,
            # A withheld heading must not appear in a notice.
            heading=anchor.heading if anchor.heading in served_headings else "",
            line=line_numbers.get((anchor.heading, anchor.key), 0),
            old=edit.old_text,
            new=edit.new_text,
            evidence=verdict.evidence,
            comment=verdict.comment,
            kind=get_edit_kind(edit, verdict),
        )


def _build_new_page_finding(change: Change, judgement: Judgement, history: PageHistory, timestamp: float) -> Finding:
    """A new page stays unverified, and each change renews its notice.

    The notice of a living page ends instead with its first later change, unless an edit of it has been annotated.
    """
    earlier = next((finding for finding in history.findings if finding.reason == "new_page"), None)
    if earlier and not change.content_edit_indices:
        return earlier
    has_annotation = any(verdict.decision == "annotate" for verdict in judgement.edit_verdicts)
    is_flagged = has_annotation or bool(earlier and earlier.risk and earlier.is_current)
    is_classified = any(verdict.kind for verdict in judgement.edit_verdicts)
    is_routine = earlier and is_classified and not is_flagged and history.is_living_page(change.path)
    return Finding("annotate", "new_page", 0.0 if is_routine else timestamp, float(is_flagged), fingerprint="page")


def _compose_page(change: Change, is_applied: list[bool]) -> str:
    if all(is_applied):
        return change.after
    text = change.apply_edits({index for index, applied in enumerate(is_applied) if applied})
    line_endings = set(re.findall(r"\r?\n", change.after))
    # Old sentences get the file's current line ending.
    return re.sub(r"\r?\n", line_endings.pop(), text) if len(line_endings) == 1 else text
