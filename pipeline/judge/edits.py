"""Splits a change into edits, and builds the page that results from any subset of those edits."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile
from typing import Literal

from rapidfuzz.distance import Indel

from pipeline.judge.align import RangePair, align_units, find_gaps
from pipeline.judge.compose import PageComposer
from pipeline.markdown.units import Unit, join_units, split_units
from pipeline.markdown.words import extract_terms
from pipeline.storage.files import compute_hash

EditOperation = Literal["layout", "move", "add", "remove", "replace"]

# A replacement with more new units than this is split into one removal and one addition per unit.
_MAX_REPLACEMENT_UNITS = 4
_EMPTY_RANGE = range(0)


@dataclass(frozen=True, eq=False)
class Edit:
    """An edit of kind `layout` changes no word. Edits with no unchanged words between them have the same `run`."""

    kind: EditOperation
    old: tuple[Unit, ...]
    new: tuple[Unit, ...]
    run: int

    @cached_property
    def old_text(self) -> str:
        return _join_unit_keys(self.old)

    @cached_property
    def new_text(self) -> str:
        return _join_unit_keys(self.new)

    @property
    def first_unit(self) -> Unit:
        return (self.new or self.old)[0]

    @property
    def unverified_reason(self) -> str:
        """The reason code to report when no evidence supports or contradicts the edit."""
        return {"add": "added", "remove": "removed", "move": "moved"}.get(self.kind, "changed")

    @property
    def fingerprint(self) -> str:
        return compute_hash(f"{self.old_text}\0{self.new_text}")[:16]


@dataclass(frozen=True)
class Segment:
    """Aligned units of the old and the new page. A move is two segments with the same `edit_index`.

    `heading_move_index` is the index of the edit that moves the heading above the segment.
    """

    old: tuple[Unit, ...]
    new: tuple[Unit, ...]
    edit_index: int | None
    heading_move_index: int | None = None


def _join_unit_keys(units: tuple[Unit, ...]) -> str:
    return "".join(("\n" if unit.is_block_start else " ") + unit.key for unit in units if unit.key).strip()


def _has_same_content(old: tuple[Unit, ...], new: tuple[Unit, ...]) -> bool:
    old_text, new_text = _join_unit_keys(old), _join_unit_keys(new)
    if any(unit.kind in ("code", "front_matter") for unit in old + new):
        # Code counts as quoted text, so converting it to prose changes the content even if the words are equal.
        return old_text == new_text and (not new_text or new[0].kind in ("code", "front_matter"))
    return old_text.split() == new_text.split()


class Change:
    """The difference between a page's trusted text (`before`) and its new text (`after`)."""

    def __init__(self, path: str, before: str, after: str) -> None:
        self.path, self.before, self.after = path, before, after
        self.old_units, self.new_units = split_units(before), split_units(after)
        self.edits: list[Edit] = []
        self.segments: list[Segment] = []
        self._current_run = 0
        pairs, self._move_sources = align_units(self.old_units, self.new_units)
        self._move_targets = {old_index: new_index for new_index, old_index in self._move_sources.items()}
        self._move_edit_indices: dict[int, tuple[int, int | None]] = {}
        self._heading_move_indices: dict[str, int] = {}
        for old_range, new_range in self._compute_segment_ranges(pairs):
            self._add_segment(old_range, new_range)

    @cached_property
    def content_edit_indices(self) -> list[int]:
        """The indices of the edits that change more than layout."""
        return [index for index, edit in enumerate(self.edits) if edit.kind != "layout"]

    def restrict_to_edits(self, indices: list[int]) -> Change:
        """A copy of the change in which a judge evaluates only the edits at `indices`."""
        restricted_change = copy(self)
        restricted_change.content_edit_indices = indices
        return restricted_change

    def apply_edits(self, indices: Collection[int]) -> str:
        """The old page with only the edits at `indices` applied."""
        composer = PageComposer()
        follows_skipped_edit = False
        for segment in self.segments:
            is_applied = segment.edit_index in indices
            versions: tuple[str, ...] = ("new",) if is_applied else ("old",)
            units = segment.new if is_applied else segment.old
            if segment.edit_index is None:
                versions = "old", "new"
            elif is_applied and follows_skipped_edit and self._is_prefix_only_change(segment):
                versions, units = ("old",), segment.old
            elif not is_applied and segment.heading_move_index in indices:
                units = self.edits[segment.edit_index].old if segment.new else ()
            if units:
                composer.add_units(versions, units)
            else:
                composer.skip_units("old", segment.old)
                composer.skip_units("new", segment.new)
            follows_skipped_edit = (
                segment.edit_index is not None and not is_applied and segment.heading_move_index not in indices
            )
        return composer.get_text()

    def find_dependent_edits(self, index: int) -> list[int]:
        """The indices of the edits that would be misleading without the addition at `index`.

        They are the additions that it introduces and the removal that it replaces.
        """
        edit = self.edits[index]
        if edit.old:
            return []
        run, parent = self.runs[edit.run], edit.first_unit
        is_table_header = parent.kind == "row" and index < run[-1] and not self.edits[index + 1].new_text

        def is_child_edit(other_index: int) -> bool:
            unit = self.edits[other_index].first_unit
            if self.edits[other_index].old:
                return False
            if parent.kind == "heading":
                return unit.headings[: len(parent.headings)] == parent.headings
            is_nested = parent.depth > 0 and unit.depth >= parent.depth + (unit.kind != "code")
            is_introduced = parent.key.endswith(":") and unit.intro == parent.key
            return not unit.key or is_nested or is_introduced or (is_table_header and unit.kind == "row")

        removal_indices = run[:1] if self.edits[run[0]].kind == "remove" else []
        return [*removal_indices, *takewhile(is_child_edit, range(index + 1, run[-1] + 1))]

    @cached_property
    def runs(self) -> dict[int, list[int]]:
        """The indices of the edits in each run."""
        groups = groupby(range(len(self.edits)), lambda index: self.edits[index].run)
        return {run: list(indices) for run, indices in groups}

    def get_unchanged_text(self) -> str:
        """The text common to both pages: the new page without the units of any content edit."""
        edit_indices = set(self.content_edit_indices)
        return "".join(join_units(segment.new) for segment in self.segments if segment.edit_index not in edit_indices)

    @staticmethod
    def _is_prefix_only_change(segment: Segment) -> bool:
        """Whether only the whitespace, the bullet character or the step number before one unit changed."""
        if not len(segment.old) == len(segment.new) == 1:
            return False
        old, new = ((unit.kind, unit.body, unit.prefix.count(">")) for unit in segment.old + segment.new)
        return old == new and segment.old[0].body != ""

    def _compute_segment_ranges(self, pairs: list[tuple[int, int]]) -> Iterator[RangePair]:
        ranges: list[RangePair] = []
        for (old_gap, new_gap), (old_index, new_index) in zip(find_gaps(pairs), pairs, strict=True):
            pair = range(old_index, old_index + 1), range(new_index, new_index + 1)
            while (
                ranges
                and (old_gap or new_gap)
                and (extended := self._extend_pair(ranges[-1], old_gap[:1], new_gap[:1]))
            ):
                ranges[-1] = extended
                old_gap, new_gap = range(extended[0].stop, old_gap.stop), range(extended[1].stop, new_gap.stop)
            while (old_gap or new_gap) and (extended := self._extend_pair(pair, old_gap[-1:], new_gap[-1:])):
                pair = extended
                old_gap, new_gap = range(old_gap.start, extended[0].start), range(new_gap.start, extended[1].start)
            ranges += [*self._split_gap(old_gap, new_gap), pair]
        return iter(ranges)

    def _extend_pair(self, pair: RangePair, old_neighbor: range, new_neighbor: range) -> RangePair | None:
        """`pair` extended by one adjacent unit if a sentence was split or two were joined, otherwise None."""
        old, new = self._slice_units(*pair)
        if _join_unit_keys(old) == _join_unit_keys(new) or max(len(old), len(new)) >= _MAX_REPLACEMENT_UNITS:
            return None

        def merge_ranges(first: range, second: range) -> range:
            return range(min(first.start, second.start), max(first.stop, second.stop))

        candidates = []
        if old_neighbor and old_neighbor[0] not in self._move_targets:
            candidates.append((merge_ranges(pair[0], old_neighbor), pair[1]))
        if new_neighbor and new_neighbor[0] not in self._move_sources:
            candidates.append((pair[0], merge_ranges(pair[1], new_neighbor)))
        best = max(candidates, key=self._compute_similarity, default=None)
        return best if best and self._compute_similarity(best) > self._compute_similarity(pair) + 0.02 else None

    def _compute_similarity(self, pair: RangePair) -> float:
        old, new = self._slice_units(*pair)
        return Indel.normalized_similarity(extract_terms(_join_unit_keys(old)), extract_terms(_join_unit_keys(new)))

    def _slice_units(self, old_range: range, new_range: range) -> tuple[tuple[Unit, ...], tuple[Unit, ...]]:
        return self.old_units[old_range.start : old_range.stop], self.new_units[new_range.start : new_range.stop]

    def _split_gap(self, old_gap: range, new_gap: range) -> Iterator[RangePair]:
        has_move_source = any(index in self._move_targets for index in old_gap)
        has_moves = has_move_source or any(index in self._move_sources for index in new_gap)
        if old_gap and new_gap and not has_moves:
            old, new = self._slice_units(old_gap, new_gap)
            if [unit.kind for unit in old] == [unit.kind for unit in new] and old[0].kind in ("item", "row"):
                yield from ((range(i, i + 1), range(j, j + 1)) for i, j in zip(old_gap, new_gap, strict=True))
                return
            if len(new_gap) <= _MAX_REPLACEMENT_UNITS or self._compute_similarity((old_gap, new_gap)) > 0.75:
                yield old_gap, new_gap
                return
        for _, group in groupby(old_gap, key=lambda index: index if index in self._move_targets else None):
            removed_indices = list(group)
            yield range(removed_indices[0], removed_indices[-1] + 1), _EMPTY_RANGE
        yield from ((_EMPTY_RANGE, range(index, index + 1)) for index in new_gap)

    def _add_segment(self, old_range: range, new_range: range) -> None:
        old, new = self._slice_units(old_range, new_range)
        if not new and old_range[0] in self._move_targets:
            segment = Segment(old, new, *self._get_or_add_move(self._move_targets[old_range[0]]))
        elif not old and new_range[0] in self._move_sources:
            segment = Segment(old, new, *self._get_or_add_move(new_range[0]))
        elif join_units(old) == join_units(new):
            segment = Segment(old, new, None)
            self._current_run += 1
        elif _has_same_content(old, new):
            changes_depth = bool(old and new) and 0 < old[0].depth != new[0].depth > 0 and old[0].is_block_start
            segment = Segment(old, new, self._add_edit("move" if changes_depth else "layout", old, new))
            self._current_run += bool(old and new)
        else:
            old_text, new_text = _join_unit_keys(old), _join_unit_keys(new)
            kind: EditOperation = "replace" if old_text and new_text else "add" if new_text else "remove"
            segment = Segment(old, new, self._add_edit(kind, old, new))
        self.segments.append(segment)

    def _get_or_add_move(self, new_index: int) -> tuple[int, int | None]:
        """The `edit_index` and `heading_move_index` of the unit that moved to `new_index`."""
        if new_index not in self._move_edit_indices:
            old_index = self._move_sources[new_index]
            old, new = self.old_units[old_index], self.new_units[new_index]
            heading_move_index = self._heading_move_indices.get(new.heading) if old.heading == new.heading else None
            # A move is only a layout edit if the unit moves together with the heading or sentence that introduces it.
            # A step must not move on its own.
            is_next_unit_moved = new_index + 1 in self._move_sources
            is_section_move = new.kind == "heading" and is_next_unit_moved
            is_reorderable = old.headings == new.headings and new.kind != "step"
            is_introduction = new.kind == "heading" or new.key.endswith(":")
            preserves_context = (
                (is_reorderable or heading_move_index is not None)
                and old.intro == new.intro
                and (is_next_unit_moved or not is_introduction)
            )
            is_layout_only = preserves_context or not new.key
            kind: EditOperation = "replace" if old.key != new.key else "layout" if is_layout_only else "move"
            self._move_edit_indices[new_index] = self._add_edit(kind, (old,), (new,)), heading_move_index
            if is_section_move:
                self._heading_move_indices[new.heading] = self._move_edit_indices[new_index][0]
        return self._move_edit_indices[new_index]

    def _add_edit(self, kind: EditOperation, old: tuple[Unit, ...], new: tuple[Unit, ...]) -> int:
        self.edits.append(Edit(kind, old, new, self._current_run))
        return len(self.edits) - 1
