"""Decides which text is valid evidence."""

from collections.abc import Callable

from pipeline.markdown import fields
from pipeline.trust.conflicts import load_page_conflicts
from pipeline.trust.ledger import Ledger


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


class EvidenceFilter:
    """Evidence must be trusted and still in its file. Derived pages, cited text and transcripts are excluded.

    So is a statement that a newer, trusted one contradicts.
    """

    def __init__(self, ledger: Ledger, read_file: Callable[[str], str | None]) -> None:
        self._ledger, self._read_file = ledger, read_file
        self._text_cache: dict[str, tuple[str, str, str]] = {}

    def invalidate_cache(self, path: str | None = None) -> None:
        self._text_cache = {
            cached_path: texts for cached_path, texts in self._text_cache.items() if path and cached_path != path
        }

    def is_evidence(self, path: str, passage: str) -> bool:
        if path not in self._text_cache:
            record = self._ledger.get_record(path)
            trusted_text = self._ledger.get_text(record.trusted) if record else ""
            file_text = self._read_file(path) or ""
            is_excluded = any(
                fields.is_derived(text) or fields.is_transcript(text) for text in (trusted_text, file_text)
            )
            cited_text = " ".join(citation.text for citation in self._ledger.get_citations(path=path))
            superseded_text = " ".join(
                conflict.statement.unit.body
                for conflict in load_page_conflicts(self._ledger, path)
                if conflict.is_superseded
            )
            self._text_cache[path] = (
                "" if is_excluded else collapse_whitespace(trusted_text),
                collapse_whitespace(file_text),
                collapse_whitespace(f"{cited_text} {superseded_text}"),
            )
        trusted_text, file_text, excluded_text = self._text_cache[path]
        passage_text = collapse_whitespace(passage)
        return passage_text in trusted_text and passage_text in file_text and passage_text not in excluded_text
