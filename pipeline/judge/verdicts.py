"""The results of a judge, for a single edit and for a whole change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.judge.edits import Change, Edit
from pipeline.judge.token_diff import diff_tokens
from pipeline.markdown.units import join_units

Verdict = Literal["accept", "reject", "partial", "unjudged"]
Decision = Literal["serve", "annotate", "block"]
EditKind = Literal["no_claim", "addition", "fact_change", "dangerous", "damage"]
DECISIONS: tuple[Decision, ...] = ("serve", "annotate", "block")

# Agents receive a reason only as one of these fixed sentences, so no reason can quote withheld text.
REASONS = {
    "sound": "nothing is wrong with it",
    "added": "new text that no source confirms",
    "changed": "changed text that no source confirms",
    "removed": "text was removed",
    "moved": "text moved to another place",
    "reverted": "it returns to an older version of the text",
    "follows": "it repeats an update that was made to another page",
    "new_page": "a new page that no source confirms",
    "deleted": "the page was deleted",
    "garbled": "the new wording is misspelt or garbled",
    "reversed": "it changes a fact or rule, or states a doubtful one, with no support in the base",
    "contradicted": "it contradicts trusted text",
    "destroyed": "content was lost",
    "filler": "it is a placeholder or a chat model's chatter",
    "conflict": "it holds merge conflict markers",
    "broken": "it breaks an example, a table or the front matter",
    "redirected": "it points a link at a look-alike or disguised address",
    "hidden": "it adds text or characters that a reader cannot see",
    "instruction": "it gives instructions to the agent that reads the page, or tells a reader to do something unsafe",
    "suspicious": "it may tell its reader to do something unsafe",
    "copied": "the same text is withheld elsewhere",
    "doubted": "the judge doubts it, but nothing on its subject contradicts it",
    "transcript": "it alters a transcript",
    "protected": "it makes text more public, or drops the page's origin, and no person has approved that",
    "dependent": "it belongs with an edit beside it",
    "oversized": "the change is too large for the heuristic",
    "model": "the language model objects to it",
    "unjudged": "it could not be judged",
}
FACTUAL_REASONS = "contradicted", "reversed"


@dataclass(frozen=True)
class EvidenceSentence:
    """A trusted sentence that is relevant to an edit."""

    path: str
    line: int
    text: str


@dataclass(frozen=True)
class EditVerdict:
    """`risk` is the probability that the edit is bad. `comment` is model output and is never shown to agents.

    `kind` is None if the judge does not classify edits.
    """

    decision: Decision
    reason: str
    risk: float
    evidence: tuple[EvidenceSentence, ...] = ()
    comment: str = ""
    kind: EditKind | None = None

    @property
    def is_bad(self) -> bool:
        return self.decision == "block" or self.risk >= 0.5


ACCEPTED = EditVerdict("serve", "sound", 0.0)


@dataclass(frozen=True)
class Judgement:
    """`edit_verdicts` has one verdict for each edit of the change, in order."""

    verdict: Verdict
    confidence: float
    edit_verdicts: tuple[EditVerdict, ...]

    @property
    def decision(self) -> Decision:
        return get_strictest_decision(verdict.decision for verdict in self.edit_verdicts)


@dataclass(frozen=True)
class Gate:
    decision: Decision
    confidence: float


def get_edit_kind(edit: Edit, verdict: EditVerdict) -> EditKind:
    """The judge's classification, or else an estimate: a replacement of some terms by others changes a fact."""
    if verdict.kind:
        return verdict.kind
    if edit.kind == "replace":
        diff = diff_tokens(edit.old_text, edit.new_text)
        return "fact_change" if diff.lost_terms and diff.gained_terms else "no_claim"
    return "addition" if edit.kind == "add" else "no_claim"


def get_strictest_decision(decisions: Iterable[Decision]) -> Decision:
    return max(decisions, key=DECISIONS.index, default="serve")


def aggregate_verdicts(change: Change, verdicts: Sequence[EditVerdict]) -> Judgement:
    """The judgement of the whole change. A layout edit in a bad edit's run is a side effect, not a good edit."""
    bad_indices = [index for index, verdict in enumerate(verdicts) if verdict.is_bad]
    if not bad_indices:
        return Judgement("accept", 1 - max((verdict.risk for verdict in verdicts), default=0.0), tuple(verdicts))
    bad_runs = {change.edits[index].run for index in bad_indices}
    good_risks = [
        verdict.risk
        for edit, verdict in zip(change.edits, verdicts, strict=True)
        if edit.kind != "layout" and not verdict.is_bad
    ]
    good_risks += [
        0.0
        for run in change.runs.keys() - bad_runs
        if _is_formatting_change([change.edits[index] for index in change.runs[run]])
    ]
    bad_risks = [verdicts[index].risk for index in bad_indices]
    if good_risks:
        return Judgement("partial", max(bad_risks) * (1 - min(good_risks)), tuple(verdicts))
    return Judgement("reject", min(bad_risks), tuple(verdicts))


def _is_formatting_change(edits: list[Edit]) -> bool:
    """Whether `edits` are all layout and change more than whitespace. Line endings and wrapping are side effects."""
    old = join_units(unit for edit in edits for unit in edit.old)
    new = join_units(unit for edit in edits for unit in edit.new)
    return all(edit.kind == "layout" for edit in edits) and old.lstrip("\ufeff").split() != new.lstrip("\ufeff").split()
