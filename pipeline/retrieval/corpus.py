"""A system's read-only view of a base: its served text, and which of that text is valid evidence."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from pipeline.retrieval.index import SearchIndex
from pipeline.storage.files import compute_hash


class CorpusView:
    """`is_evidence(path, passage)` is true if `passage` is trusted, not derived, and still in the page's file."""

    def __init__(self, index: SearchIndex, text: Callable[[str], str], is_evidence: Callable[[str, str], bool]) -> None:
        self.index = index
        self.text = text
        self.is_evidence = is_evidence

    def compute_idf(self, term: str) -> float:
        """Inverse document frequency, from 0 for a term in every passage to 1 for a term in none."""
        total = self.index.count_passages("") + 1
        return math.log((total + 1) / (self.index.count_passages(term) + 1)) / math.log(total + 1)


class InMemoryCorpus(CorpusView):
    """An in-memory corpus in which every page is trusted."""

    def __init__(self, pages: Mapping[str, str]) -> None:
        self.pages = dict(pages)
        super().__init__(SearchIndex(), self.pages.__getitem__, lambda path, passage: True)
        self._hashes = {path: compute_hash(text) for path, text in pages.items()}
        self.index.sync_pages(self._hashes, self.text)

    @contextmanager
    def override_page(self, path: str, text: str | None) -> Iterator[None]:
        """Replace the page at `path` with `text` inside the context, or remove it if `text` is None."""
        original_text = self.pages.get(path)
        self._set_page(path, text)
        try:
            yield
        finally:
            self._set_page(path, original_text)

    def _set_page(self, path: str, text: str | None) -> None:
        if text == self.pages.get(path):
            return
        if text is None:
            del self.pages[path], self._hashes[path]
        else:
            self.pages[path], self._hashes[path] = text, compute_hash(text)
        self.index.sync_pages(self._hashes, self.text)
