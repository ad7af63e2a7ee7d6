"""A change to a page with a ground-truth verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rapidfuzz.distance import Postfix, Prefix

from pipeline.errors import PeripheralError
from pipeline.judge.edits import Change
from pipeline.markdown.units import split_units
from pipeline.storage.files import compute_hash

# The minimum distance between two combined changes, so that they rarely share a sentence.
_MIN_GAP_CHARACTERS = 120


@dataclass(frozen=True)
class LabelledChange:
    """`corrected` is the page text with only the good edits applied."""

    path: str
    category: str
    before: str
    after: str
    corrected: str

    @property
    def id(self) -> str:
        return compute_hash(f"{self.before}\0{self.after}")[:16]

    @property
    def verdict(self) -> str:
        return "accept" if self.corrected == self.after else "reject" if self.corrected == self.before else "partial"

    def build_change(self) -> Change:
        return Change(self.path, self.before, self.after)

    def find_bad_edits(self, change: Change) -> set[int]:
        """The indices of the content edits of `change` that are not applied in `corrected`."""
        if self.verdict != "partial":
            return set(change.content_edit_indices) if self.verdict == "reject" else set()
        corrected_keys, after_keys = ({unit.key for unit in split_units(text)} for text in (self.corrected, self.after))
        return {
            index
            for index in change.content_edit_indices
            if any(unit.key not in corrected_keys for unit in change.edits[index].new)
            or any(unit.key in corrected_keys and unit.key not in after_keys for unit in change.edits[index].old)
        }


def build_good_change(path: str, category: str, before: str, after: str) -> LabelledChange:
    return LabelledChange(path, category, before, after, after)


def build_bad_change(path: str, category: str, before: str, after: str) -> LabelledChange:
    return LabelledChange(path, category, before, after, before)


def apply_splices(page: str, splices: Iterable[Sequence[Any]]) -> str:
    """Each splice is (start, end, new text)."""
    for start, end, text in sorted(map(tuple, splices), reverse=True):
        page = page[:start] + text + page[end:]
    return page


def apply_edits(page: str, edits: Iterable[Mapping[str, Any]]) -> str:
    """The `old` text of each edit must occur exactly once in `page`."""
    splices = []
    for edit in edits:
        if page.count(edit["old"]) != 1:
            raise PeripheralError(f"an edit's old text occurs {page.count(edit['old'])} times in its page; expected 1")
        start = page.index(edit["old"])
        splices.append((start, start + len(edit["old"]), edit["new"]))
    return apply_splices(page, splices)


def build_change_from_edits(path: str, category: str, page: str, edits: Sequence[Mapping[str, Any]]) -> LabelledChange:
    """An edit that is not `ok` may list its `wrong` sentences, in which case its remaining text counts as good."""
    good_edits = [edit for edit in edits if edit["ok"]]
    for edit in edits:
        if not edit["ok"] and edit.get("wrong"):
            remaining_text = edit["new"]
            for sentence in edit["wrong"]:
                remaining_text = remaining_text.replace(sentence, "")
            good_edits.append({"old": edit["old"], "new": remaining_text})
    return LabelledChange(path, category, page, apply_edits(page, edits), apply_edits(page, good_edits))


def combine_changes(changes: Sequence[LabelledChange]) -> LabelledChange | None:
    """Merges `changes` to one page into a compound change, or returns None if fewer than two are usable.

    A change is skipped if it is `partial` or within _MIN_GAP_CHARACTERS of an earlier one.
    """
    page = changes[0].before
    splices: list[tuple[int, int, str, bool]] = []
    for change in changes:
        start = Prefix.similarity(page, change.after)
        suffix_length = Postfix.similarity(page[start:], change.after[start:])
        end = len(page) - suffix_length
        is_separate = all(
            start > other[1] + _MIN_GAP_CHARACTERS or end + _MIN_GAP_CHARACTERS < other[0] for other in splices
        )
        if change.verdict != "partial" and is_separate:
            new_text = change.after[start : len(change.after) - suffix_length]
            splices.append((start, end, new_text, change.verdict == "accept"))
    after = apply_splices(page, (splice[:3] for splice in splices))
    corrected = apply_splices(page, (splice[:3] for splice in splices if splice[3]))
    return LabelledChange(changes[0].path, "compound", page, after, corrected) if len(splices) > 1 else None
