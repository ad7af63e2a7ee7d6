"""Removes units from a page."""

from pipeline.judge.edits import Change
from pipeline.markdown.units import Unit


def remove_units(text: str, units: set[Unit]) -> str:
    """`text` without `units`. The remaining units keep their list, table and paragraph structure."""
    if not units:
        return text
    change = Change("", "", text)
    return change.apply_edits({index for index, edit in enumerate(change.edits) if units.isdisjoint(edit.new)})
