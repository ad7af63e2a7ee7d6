"""A complete source text, indexed for selecting the premises of a sentence."""

import glob
import math
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from pipeline.markdown.tables import parse_table_rows
from pipeline.markdown.units import TYPOGRAPHY_TRANSLATION, Unit, split_units
from pipeline.markdown.words import count_tokens, extract_terms
from pipeline.models.embedded.embedder import embed_cached
from pipeline.sources.grounding import values
from pipeline.sources.grounding.claims import replace_links_with_labels

_MAX_LINE_CHARACTERS = 360
_MAX_PREMISE_TOKENS = 190
_MAX_PREMISE_LINES = 6
_MAX_EMBEDDED_LINES = 60


class SourceText:
    def __init__(self, text: str) -> None:
        self.text = text
        self._units = split_units(text)
        self._sentences = {replace_links_with_labels(unit.key) for unit in self._units}

    def has_sentence(self, sentence: str) -> bool:
        """Only a whole sentence matches, because a substring may have the opposite meaning."""
        return replace_links_with_labels(sentence) in self._sentences

    def has_sentence_matching(self, parts: list[str]) -> bool:
        """Whether a sentence consists of `parts`, in order, with any text between them."""
        pattern = "*".join(map(glob.escape, parts))
        return any(fnmatchcase(sentence, pattern) for sentence in self._sentences)

    def has_lines(self, code: str) -> bool:
        """Whether the source contains `code` as consecutive lines or as inline code."""
        code_lines, source_lines = (
            "\n".join(["", *filter(None, map(str.strip, text.splitlines())), ""]) for text in (code, self.text)
        )
        return code_lines in source_lines or f"`{code}`" in self.text

    def has_literal(self, literal: str) -> bool:
        """An exact substring match, except for case, whitespace and the style of quotation marks."""
        return any(_normalize_text(literal) in text for text in self._normalized_texts)

    @cached_property
    def _normalized_texts(self) -> tuple[str, str]:
        labeled_text = " ".join(replace_links_with_labels(unit.key) for unit in self._units)
        return _normalize_text(self.text), _normalize_text(labeled_text)

    @cached_property
    def lines(self) -> list[str]:
        """The source's lines. A table row is converted to one sentence that includes the column headers."""
        rows = (row for row in parse_table_rows(self.text) if row.is_data)
        row_sentences = [replace_links_with_labels(row.format_sentence()) for row in rows]
        prose_lines = (line for unit in self._units if unit.kind != "row" for line in _split_lines(unit))
        return list(dict.fromkeys([*prose_lines, *row_sentences]))

    @cached_property
    def numeric_values(self) -> frozenset[str]:
        return values.extract_numeric_values(self.text, as_source=True)

    @cached_property
    def normalized_words(self) -> set[str]:
        return values.extract_normalized_words(self.text)

    @cached_property
    def _line_terms(self) -> list[set[str]]:
        return [_extract_terms_and_values(line, True) for line in self.lines]

    @cached_property
    def _line_counts_by_term(self) -> Counter[str]:
        return Counter(term for terms in self._line_terms for term in terms)

    def select_premises(self, sentence: str) -> list[str]:
        """In order: the lines that together best cover `sentence`, the best line in context, the best two lines."""
        smoothed_line_count = len(self.lines) + 1
        weights = {
            term: math.log(1 + smoothed_line_count / self._line_counts_by_term[term]) * (2 if term[0] == "#" else 1)
            for term in sorted(_extract_terms_and_values(sentence, False))
            if self._line_counts_by_term[term]
        }
        total_weight = sum(weights.values()) or 1.0

        def compute_coverage(index: int) -> float:
            return sum(weights.get(term, 0) for term in sorted(self._line_terms[index] & weights.keys())) / total_weight

        candidates = sorted(range(len(self.lines)), key=lambda index: -compute_coverage(index))[:_MAX_EMBEDDED_LINES]
        if not candidates:
            return []
        vectors = embed_cached([sentence, *(self.lines[index] for index in candidates)], 96)
        similarities = dict(zip(candidates, np.einsum("ld,d->l", vectors[1:], vectors[0]).tolist(), strict=True))
        selected: list[int] = []
        remaining_tokens = _MAX_PREMISE_TOKENS
        while candidates and len(selected) < _MAX_PREMISE_LINES:
            best_index = max(candidates, key=lambda index: compute_coverage(index) + similarities[index])
            selected.append(best_index)
            remaining_tokens -= count_tokens(self.lines[best_index])
            weights |= {term: weights[term] / 5 for term in self._line_terms[best_index] & weights.keys()}
            candidates = [
                index
                for index in candidates
                if index != best_index and count_tokens(self.lines[index]) <= remaining_tokens
            ]
        context = range(max(0, selected[0] - 1), min(len(self.lines), selected[0] + 2))
        line_groups = selected, context, selected[:2]
        premises = (" ".join(self.lines[index] for index in sorted(indices)) for indices in line_groups)
        return list(dict.fromkeys(premises))


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(TYPOGRAPHY_TRANSLATION).lower().split())


def _extract_terms_and_values(text: str, as_source: bool) -> set[str]:
    return {*extract_terms(text), *(f"#{value}" for value in values.extract_numeric_values(text, as_source))}


def _split_lines(unit: Unit) -> Iterator[str]:
    is_split_by_line = unit.kind in ("code", "front_matter") or len(unit.key) > _MAX_LINE_CHARACTERS
    for line in unit.body.splitlines() if is_split_by_line else [unit.key]:
        yield from (
            part
            for part in textwrap.wrap(replace_links_with_labels(line.strip()), _MAX_LINE_CHARACTERS)
            if extract_terms(part)
        )
