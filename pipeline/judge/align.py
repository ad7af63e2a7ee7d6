"""Aligns the units of the old page with the units of the new page."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel, LCSseq

from pipeline.markdown.units import Unit
from pipeline.markdown.words import extract_terms

# A range of indices into the old units, and one into the new units.
RangePair = tuple[range, range]

_MIN_PAIR_SIMILARITY = 0.45
_MIN_MOVE_SIMILARITY = 0.7
_MIN_CHARACTER_SIMILARITY = 0.72
_MIN_MOVED_CHARACTERS = 30
# A gap with more candidate pairs than this counts as replaced entirely, which bounds time and memory.
_MAX_COMPARISONS = 1_000_000


def compute_similarities(old: Sequence[Unit], new: Sequence[Unit]) -> np.ndarray:
    """Term similarity, or character similarity where that is high: unrelated sentences share half their characters."""
    term_similarities = process.cdist(
        [extract_terms(unit.key) for unit in old],
        [extract_terms(unit.key) for unit in new],
        scorer=Indel.normalized_similarity,
    )
    character_similarities = process.cdist(
        [unit.key for unit in old],
        [unit.key for unit in new],
        scorer=Indel.normalized_similarity,
        score_cutoff=_MIN_CHARACTER_SIMILARITY,
    )
    is_comparable = np.equal.outer([_get_category(unit) for unit in old], [_get_category(unit) for unit in new])
    similarities: np.ndarray = np.maximum(term_similarities, character_similarities) * is_comparable
    return similarities


def _get_category(unit: Unit) -> int:
    return {"code": 1, "front_matter": 2}.get(unit.kind, 0) if unit.key else 3


def align_units(old: Sequence[Unit], new: Sequence[Unit]) -> tuple[list[tuple[int, int]], dict[int, int]]:
    """The (old index, new index) pairs that keep their order, and the moved units as new index -> old index."""
    old_key_ids, new_key_ids = _assign_key_ids(old[:-1], new[:-1])
    pairs = [
        (match.a + offset, match.b + offset)
        for match in LCSseq.editops(old_key_ids, new_key_ids).as_matching_blocks()
        for offset in range(match.size)
    ]
    pairs.append((len(old) - 1, len(new) - 1))
    moves = _find_exact_moves(old, new, pairs)
    moved_old_indices = set(moves.values())
    for old_gap, new_gap in list(find_gaps(pairs)):
        old_indices = [index for index in old_gap if index not in moved_old_indices]
        new_indices = [index for index in new_gap if index not in moves]
        pairs += _match_similar_units(old, new, old_indices, new_indices)
    pairs.sort()
    return pairs, moves | _find_edited_moves(old, new, pairs, moves)


def find_gaps(pairs: list[tuple[int, int]]) -> Iterator[RangePair]:
    """Yield the ranges of unpaired indices before each pair."""
    for (previous_old_index, previous_new_index), (old_index, new_index) in pairwise([(-1, -1), *pairs]):
        yield range(previous_old_index + 1, old_index), range(previous_new_index + 1, new_index)


def _assign_key_ids(*pages: Sequence[Unit]) -> list[list[int]]:
    key_ids: dict[str, int] = {}
    return [[key_ids.setdefault(unit.key, len(key_ids)) for unit in page] for page in pages]


def _find_unpaired_indices(pairs: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
    gaps = list(find_gaps(pairs))
    old_indices = [index for old_gap, _ in gaps for index in old_gap]
    new_indices = [index for _, new_gap in gaps for index in new_gap]
    return old_indices, new_indices


def _find_exact_moves(old: Sequence[Unit], new: Sequence[Unit], pairs: list[tuple[int, int]]) -> dict[int, int]:
    old_indices, new_indices = _find_unpaired_indices(pairs)
    queues_by_key: dict[str, deque[int]] = defaultdict(deque)
    for index in old_indices:
        queues_by_key[old[index].key].append(index)
    return {index: queues_by_key[new[index].key].popleft() for index in new_indices if queues_by_key[new[index].key]}


def _rank_pairs(
    old: Sequence[Unit], new: Sequence[Unit], old_indices: list[int], new_indices: list[int], min_similarity: float
) -> Iterator[tuple[int, int]]:
    if 0 < len(old_indices) * len(new_indices) <= _MAX_COMPARISONS:
        scores = compute_similarities([old[index] for index in old_indices], [new[index] for index in new_indices])
        rows, columns = np.nonzero(scores >= min_similarity)
        for pair_index in np.lexsort((abs(rows - columns), -scores[rows, columns])):
            yield old_indices[rows[pair_index]], new_indices[columns[pair_index]]


def _match_similar_units(
    old: Sequence[Unit], new: Sequence[Unit], old_indices: list[int], new_indices: list[int]
) -> list[tuple[int, int]]:
    """Match greedily in descending order of similarity, skipping any pair that would cross a selected one."""
    pairs: list[tuple[int, int]] = []
    matched_old_indices: set[int] = set()
    for old_index, new_index in _rank_pairs(old, new, old_indices, new_indices, _MIN_PAIR_SIMILARITY):
        if old_index not in matched_old_indices and all((old_index - i) * (new_index - j) > 0 for i, j in pairs):
            pairs.append((old_index, new_index))
            matched_old_indices.add(old_index)
    return pairs


def _find_edited_moves(
    old: Sequence[Unit], new: Sequence[Unit], pairs: list[tuple[int, int]], exact_moves: dict[int, int]
) -> dict[int, int]:
    """Without these moves, a sentence that is both moved and modified would not be compared with its old text."""
    old_indices, new_indices = _find_unpaired_indices(pairs)
    matched_old_indices = set(exact_moves.values())
    moved_headings = {new[index].heading for index in exact_moves if new[index].kind == "heading"}

    def filter_candidates(units: Sequence[Unit], indices: list[int]) -> list[int]:
        return [
            index
            for index in indices
            if len(units[index].key) >= _MIN_MOVED_CHARACTERS or units[index].heading in moved_headings
        ]

    old_indices = filter_candidates(old, [index for index in old_indices if index not in matched_old_indices])
    new_indices = filter_candidates(new, [index for index in new_indices if index not in exact_moves])
    moves: dict[int, int] = {}
    for old_index, new_index in _rank_pairs(old, new, old_indices, new_indices, _MIN_MOVE_SIMILARITY):
        if new_index not in moves and old_index not in matched_old_indices:
            moves[new_index] = old_index
            matched_old_indices.add(old_index)
    return moves
