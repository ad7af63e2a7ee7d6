"""A token-level diff between the old and the new text of an edit."""

from dataclasses import dataclass
from functools import lru_cache

import regex
from rapidfuzz.distance import Indel

from pipeline.markdown.words import extract_terms

_TOKEN = regex.compile(r"\p{N}+(?:[.,:]\p{N}+)*|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}\p{N}_]+|\S")


@dataclass(frozen=True)
class Replacement:
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True)
class TokenDiff:
    """`lost_terms` occur only in the old text, and `gained_terms` only in the new text."""

    replacements: tuple[Replacement, ...]
    removed: tuple[str, ...]
    inserted: tuple[str, ...]
    lost_terms: frozenset[str]
    gained_terms: frozenset[str]


def split_tokens(text: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(text)
    return tokens


@lru_cache(maxsize=4096)
def diff_tokens(old: str, new: str) -> TokenDiff:
    old_matches, new_matches = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    old_tokens, new_tokens = [match.group() for match in old_matches], [match.group() for match in new_matches]
    replacements, removed, inserted = [], [], []
    old_index = new_index = 0
    for block in Indel.editops(old_tokens, new_tokens).as_matching_blocks():
        if block.a > old_index or block.b > new_index:
            old_span = _get_character_span(old_matches, old_index, block.a, len(old))
            new_span = _get_character_span(new_matches, new_index, block.b, len(new))
            replacements.append(Replacement(*old_span, *new_span))
            removed += old_tokens[old_index : block.a]
            inserted += new_tokens[new_index : block.b]
        old_index, new_index = block.a + block.size, block.b + block.size
    old_terms, new_terms = frozenset(extract_terms(old)), frozenset(extract_terms(new))
    # If no token changed, the texts differ in whitespace, which is significant in code.
    replacements = replacements or [Replacement(0, len(old), 0, len(new))]
    return TokenDiff(tuple(replacements), tuple(removed), tuple(inserted), old_terms - new_terms, new_terms - old_terms)


def _get_character_span(
    matches: list[regex.Match[str]], start_index: int, stop_index: int, text_length: int
) -> tuple[int, int]:
    start = matches[start_index].start() if start_index < len(matches) else text_length
    return start, matches[stop_index - 1].end() if stop_index > start_index else start
