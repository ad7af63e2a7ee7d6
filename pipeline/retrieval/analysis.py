"""Tokenizes and embeds a query, each at most once."""

from functools import cached_property

import numpy as np

from pipeline.markdown.dates import find_dates
from pipeline.markdown.words import extract_terms, split_words
from pipeline.models.embedded.embedder import get_embedder

_MAX_QUERY_TOKENS = 128


class QueryAnalysis:
    """`word_terms` has the search terms of each of `words`, and `terms` has them all in order.

    A date counts as one word, whose terms do not depend on its notation.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = []
        date_terms: dict[str, list[str]] = {}
        offset = 0
        for date in find_dates(text):
            # The year is a term of its own, for pages that give the year and the day separately.
            terms = [*(date.terms[:2] if date.day else date.terms), *([str(date.year)] if date.year else [])]
            date_terms.setdefault(word := text[date.start : date.end].lower(), []).extend(terms)
            self.words += [*split_words(text[offset : date.start]), word] if date.start >= offset else []
            offset = date.end
        self.words += split_words(text[offset:])
        self.word_terms = {word: date_terms.get(word) or extract_terms(word) for word in self.words}
        self.date_words = date_terms.keys()
        self.terms = [term for word in self.words for term in self.word_terms[word]]

    @cached_property
    def embedding(self) -> np.ndarray:
        return embed_query(self.text)

    @cached_property
    def surprisals(self) -> dict[str, float]:
        """How rare each word is in general text, in nats: about 7 for "the", 11 for "how" and 14 for "backup"."""
        return {word: -get_embedder().score_word(word.lower())[0] for word in self.word_terms}


def embed_query(text: str) -> np.ndarray:
    embedding: np.ndarray = get_embedder().embed_texts([text], _MAX_QUERY_TOKENS)[0]
    return embedding
