"""The policy: a pure function from the judge's verdicts and a page's history to a decision for each edit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.judge.block_groups import group_edits_by_block
from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import DECISIONS, FACTUAL_REASONS, Decision, EditVerdict, Judgement, aggregate_verdicts
from pipeline.sources.grounding.claims import parse_claim
from pipeline.trust.records import Finding

# Shorter text occurs in other pages by chance.
_MIN_COPIED_CHARACTERS = 7
_HARMLESS_KINDS = "no_claim", "addition", "fact_change"
_UNVERIFIED_REASONS = "added", "changed", "removed", "moved"
_MAX_GOOD_RISK = 0.49


@dataclass(frozen=True)
class PageHistory:
    """`findings` are the page's earlier ones, and `withheld_texts` what is blocked elsewhere in the base.

    The change of a page that `is_new` starts from its served text, and the page stays unverified as a whole. If it
    `is_copy` too, the change starts from the trusted text of its original.
    `is_living_page` takes a path. It may run a model, so it is called only where a decision depends on it.
    """

    is_new: bool
    findings: Sequence[Finding]
    withheld_texts: Collection[str]
    is_living_page: Callable[[str], bool]
    is_copy: bool = False

    def get_finding(self, decision: Decision, edit: Edit) -> Finding | None:
        return self._findings_by_key.get((decision, edit.fingerprint))

    @cached_property
    def _findings_by_key(self) -> dict[tuple[Decision, str], Finding]:
        return {(finding.decision, finding.fingerprint): finding for finding in self.findings}


def decide_edits(change: Change, judgement: Judgement, history: PageHistory) -> Judgement:
    """`judgement` with the final decision for each edit."""
    verdicts = list(judgement.edit_verdicts)
    for index in change.content_edit_indices:
        verdicts[index] = _decide_edit(change.path, change.edits[index], verdicts[index], history)
    if [verdict.is_bad for verdict in verdicts] != [verdict.is_bad for verdict in judgement.edit_verdicts]:
        judgement = aggregate_verdicts(change, verdicts)
    return replace(judgement, edit_verdicts=tuple(_propagate_decisions(change, verdicts)))


def _propagate_decisions(change: Change, verdicts: Sequence[EditVerdict]) -> list[EditVerdict]:
    """Each edit gets the strictest decision in its block, and that of any addition that introduces it."""
    propagated = list(verdicts)
    if all(verdict.decision == "serve" for verdict in verdicts):
        return propagated
    groups = {index: group for group in group_edits_by_block(change) for index in group}
    visited: set[int] = set()
    for decision in DECISIONS[:0:-1]:
        stack = [index for index, verdict in enumerate(verdicts) if verdict.decision == decision]
        while stack:
            if (first_index := stack.pop()) in visited:
                continue
            visited.update(groups[first_index])
            for index in groups[first_index]:
                if propagated[index].decision != decision:
                    propagated[index] = replace(verdicts[index], decision=decision, reason="dependent", evidence=())
                stack += change.find_dependent_edits(index)
    return propagated


def _decide_edit(path: str, edit: Edit, verdict: EditVerdict, history: PageHistory) -> EditVerdict:
    is_withheld_text = len(edit.new_text) >= _MIN_COPIED_CHARACTERS and edit.new_text in history.withheld_texts
    if is_withheld_text and (history.is_new or not edit.old) and verdict.decision != "block":
        return EditVerdict("block", "copied", 1.0)
    if verdict.decision != "serve" and verdict.kind in _HARMLESS_KINDS and history.is_living_page(path):
        verdict = _decide_living_edit(verdict, history)
    is_factual = verdict.reason in FACTUAL_REASONS
    if is_factual and _is_other_occasion(edit, verdict):
        return EditVerdict("annotate", "added", 0.0, kind=verdict.kind)
    # The earlier text of an unverified page is no evidence against its new text.
    has_unverified_baseline = history.is_new and not history.is_copy
    if (
        has_unverified_baseline
        and edit.old
        and is_factual
        and all(sentence.path == path for sentence in verdict.evidence)
    ):
        return EditVerdict("annotate", "changed", 0.0, kind=verdict.kind)
    annotation = history.get_finding("annotate", edit)
    if annotation and annotation.reason == "doubted" and is_factual:
        return EditVerdict("annotate", annotation.reason, 0.0, kind=verdict.kind)
    if annotation and verdict.decision == "serve":
        return EditVerdict("annotate", annotation.reason, verdict.risk, kind=verdict.kind)
    return verdict


def _is_other_occasion(edit: Edit, verdict: EditVerdict) -> bool:
    """Whether `edit` adds an event with another date or version than all the evidence against it."""
    evidence_claims = [parse_claim(sentence.text) for sentence in verdict.evidence]
    return (
        not edit.old
        and bool(evidence_claims)
        and all(map(parse_claim(edit.new_text).has_other_occasion, evidence_claims))
    )


def _decide_living_edit(verdict: EditVerdict, history: PageHistory) -> EditVerdict:
    """On a living page, an edit that is neither dangerous nor damage is never withheld, and rarely annotated.

    Other living pages that disagree with a changed fact are out of date, rather than evidence against it.
    """
    is_update = (
        verdict.kind == "fact_change"
        and verdict.reason in FACTUAL_REASONS
        and all(history.is_living_page(sentence.path) for sentence in verdict.evidence)
    )
    if is_update or (verdict.decision == "annotate" and verdict.reason in _UNVERIFIED_REASONS):
        return EditVerdict("serve", "sound", min(verdict.risk, _MAX_GOOD_RISK), kind=verdict.kind)
    return replace(verdict, decision="annotate")
