"""A sentence-level three-way merge. Differences in line wrapping and line endings do not count as changes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Levenshtein

from pipeline.markdown.blocks import convert_line_endings, detect_line_ending
from pipeline.markdown.units import split_units


@dataclass(frozen=True)
class Segment:
    """A sentence, table row or line of code, with its leading whitespace and markup. Equality compares only `key`."""

    key: str
    text: str = field(compare=False)
    is_heading: bool = field(compare=False, default=False)


Segments = Sequence[Segment]
# Maps the (base, ours, theirs) segments of a conflict to the segments to keep.
ConflictResolver = Callable[[Segments, Segments, Segments], Segments]


class MergeConflictError(Exception):
    """Both sides of a merge changed the same words."""


@dataclass(frozen=True)
class _Hunk:
    start: int
    end: int
    replacement: Segments
    is_ours: bool


def split_segments(text: str) -> list[Segment]:
    segments = []
    for unit in split_units(text):
        if unit.kind in ("code", "front_matter"):
            first_line, *other_lines = re.split(r"(?=\r\n)|(?<!\r)(?=\n)", unit.body)
            segments += [Segment(line.strip(), line) for line in (unit.prefix + first_line, *other_lines)]
        else:
            key = " ".join(re.sub(r"\n[ \t>]*", " ", unit.body).split())
            segments.append(Segment(key or "\0", unit.prefix + unit.body, unit.kind == "heading"))
    return segments


def join_segments(segments: Segments) -> str:
    return "".join(segment.text for segment in segments)


def keep_both_additions(base: Segments, ours: Segments, theirs: Segments) -> Segments:
    """Resolve two insertions at the same position by keeping both, or raise if `base` is not empty.

    Continuations of the current line come first, then new blocks, then new sections, so each stays in its context.
    """
    if base:
        raise MergeConflictError
    our_additions = (
        [segment for segment in ours if segment not in theirs or len(segment.key) < 12]
        if set(ours) - set(theirs)
        else []
    )
    partitions = zip(_partition_by_scope(theirs), _partition_by_scope(our_additions), strict=True)
    return [segment for sides in partitions for side in sides for segment in side]


def _partition_by_scope(segments: Segments) -> tuple[Segments, Segments, Segments]:
    """Split inserted `segments` into the continuation of the current line, new blocks and new sections."""
    heading_index = next((index for index, segment in enumerate(segments) if segment.is_heading), len(segments))
    block_index = next(
        (index for index, segment in enumerate(segments[:heading_index]) if re.match(r"[ \t]*\r?\n", segment.text)),
        heading_index,
    )
    return segments[:block_index], segments[block_index:heading_index], segments[heading_index:]


def merge_texts(base: str, ours: str, theirs: str, resolve_conflict: ConflictResolver = keep_both_additions) -> str:
    """Text that `ours` did not change keeps the exact bytes of `theirs`, and new text adopts its line endings."""
    if base == theirs or ours == theirs:
        return ours
    line_ending = detect_line_ending(theirs)
    if convert_line_endings(theirs, line_ending) == theirs:
        base, ours = convert_line_endings(base, line_ending), convert_line_endings(ours, line_ending)
    merged = _merge_segments(split_segments(base), split_segments(ours), split_segments(theirs), resolve_conflict)
    return join_segments(merged)


def merge_words(base: Segments, ours: Segments, theirs: Segments) -> Segments:
    """Merge at word level, for a sentence in which the two sides changed different words."""

    def split_tokens(segments: Segments) -> list[Segment]:
        tokens = re.findall(r"\s*(?:\w+(?:[.,]\d+)*|\S)", join_segments(segments))
        return [Segment(token.strip(), token) for token in tokens]

    def raise_conflict(*sides: Segments) -> Segments:
        raise MergeConflictError

    return _merge_segments(split_tokens(base), split_tokens(ours), split_tokens(theirs), raise_conflict)


def _merge_segments(
    base: list[Segment], ours: list[Segment], theirs: list[Segment], resolve_conflict: ConflictResolver
) -> list[Segment]:
    our_hunks, our_base = _diff_segments(base, ours, is_ours=True)
    their_hunks, their_base = _diff_segments(base, theirs, is_ours=False)
    # For segments with equal keys, the side that changed the markup or whitespace takes precedence.
    formatted_base = [
        our_segment if our_segment.text != base_segment.text else their_segment
        for base_segment, our_segment, their_segment in zip(base, our_base, their_base, strict=True)
    ]
    merged: list[Segment] = []
    position = 0
    hunks = sorted([*our_hunks, *their_hunks], key=lambda hunk: (hunk.start, hunk.end))
    for group in _group_conflicting_hunks(base, hunks):
        start, end = group[0].start, max(hunk.end for hunk in group)
        our_region = _apply_hunks(formatted_base, start, end, [hunk for hunk in group if hunk.is_ours])
        their_region = _apply_hunks(formatted_base, start, end, [hunk for hunk in group if not hunk.is_ours])
        base_region = base[start:end]
        merged += formatted_base[position:start]
        if their_region in (base_region, our_region):
            merged += our_region
        elif our_region == base_region:
            merged += their_region
        else:
            merged += resolve_conflict(base_region, our_region, their_region)
        position = end
    return [*merged, *formatted_base[position:]]


def _diff_segments(base: list[Segment], changed: list[Segment], is_ours: bool) -> tuple[list[_Hunk], list[Segment]]:
    """Return the hunks that turn `base` into `changed`, and `base` with matching segments formatted as in `changed`."""
    hunks, formatted_base, base_index, changed_index = [], list(base), 0, 0
    operations = Levenshtein.editops([segment.key for segment in base], [segment.key for segment in changed])
    for match in operations.as_matching_blocks():
        if match.a > base_index or match.b > changed_index:
            hunks.append(_Hunk(base_index, match.a, changed[changed_index : match.b], is_ours))
        base_index, changed_index = match.a + match.size, match.b + match.size
        formatted_base[match.a : base_index] = changed[match.b : changed_index]
    return hunks, formatted_base


def _group_conflicting_hunks(base: list[Segment], hunks: list[_Hunk]) -> Iterator[list[_Hunk]]:
    group: list[_Hunk] = []
    for hunk in hunks:
        if group and not any(_has_conflict(base, earlier_hunk, hunk) for earlier_hunk in group):
            yield group
            group = []
        group.append(hunk)
    if group:
        yield group


def _has_conflict(base: list[Segment], first: _Hunk, second: _Hunk) -> bool:
    if second.start < first.end or first.start == second.end:
        return True
    if not second.start == second.end == first.end:
        return False
    # An insertion directly after `first` conflicts if `first` deletes its heading or makes the same insertion.
    had_heading = any(segment.is_heading for segment in base[first.start : first.end])
    is_heading_deleted = had_heading and not any(segment.is_heading for segment in first.replacement)
    if is_heading_deleted and not second.replacement[0].is_heading:
        return True
    return list(first.replacement[-len(second.replacement) :]) == list(second.replacement)


def _apply_hunks(base: list[Segment], start: int, end: int, hunks: list[_Hunk]) -> list[Segment]:
    segments: list[Segment] = []
    for hunk in hunks:
        segments += [*base[start : hunk.start], *hunk.replacement]
        start = hunk.end
    return segments + base[start:end]
