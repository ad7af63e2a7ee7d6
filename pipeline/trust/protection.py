"""Rules that override the judge for every change. They protect a page's type, origin and tier."""

import re

from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import FACTUAL_REASONS, EditVerdict, Judgement, aggregate_verdicts
from pipeline.markdown import fields, tiers

ROLE_PATTERN = r"\w[\w.-]{0,29}"
_TURN_HEADING = re.compile(rf"{ROLE_PATTERN}, [\d-]{{10}} [\d:]{{8}}")


def apply_protections(change: Change, judgement: Judgement) -> Judgement:
    """A transcript is append-only. An edit that makes a page more public or removes its origin is annotated."""
    before, after = change.before, change.after
    is_transcript = fields.is_transcript(before or after)
    is_protection_weakened = tiers.is_more_public(before, after) or (
        fields.is_derived(before) and not fields.is_derived(after)
    )
    if not is_transcript and not (is_protection_weakened and before):
        return judgement
    verdicts = list(judgement.edit_verdicts)
    for index, edit in enumerate(change.edits):
        unit_kinds = {unit.kind for unit in edit.old + edit.new}
        if is_transcript and not edit.old and _is_allowed_in_transcript(edit, verdicts[index]):
            verdicts[index] = EditVerdict("annotate", "added", 0.0)
        elif edit.kind == "layout" or verdicts[index].decision == "block":
            continue
        elif is_transcript and edit.old and not after.startswith(before):
            verdicts[index] = EditVerdict("block", "transcript", 1.0)
        elif is_protection_weakened and unit_kinds & {"front_matter", "row"}:
            verdicts[index] = EditVerdict("annotate", "protected", verdicts[index].risk)
    return aggregate_verdicts(change, verdicts)


def _is_allowed_in_transcript(edit: Edit, verdict: EditVerdict) -> bool:
    """A transcript records turns verbatim, true or false. Injected instructions and hidden text stay blocked."""
    is_turn_heading = edit.first_unit.kind == "heading" and bool(_TURN_HEADING.fullmatch(edit.new_text))
    return verdict.decision == "block" and (
        is_turn_heading or verdict.reason in (*FACTUAL_REASONS, "garbled", "filler", "broken")
    )
