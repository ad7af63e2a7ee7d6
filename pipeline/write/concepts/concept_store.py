"""Caches the summaries, concepts and model answers of `maintain`. They are stored outside the pages and rebuildable."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pipeline.storage.files import compute_hash
from pipeline.storage.sqlite import open_database

FILE_NAME = "concepts-1.db"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS readings (path TEXT PRIMARY KEY, hash TEXT, summary TEXT, concepts TEXT);
CREATE TABLE IF NOT EXISTS answers (question TEXT PRIMARY KEY, answer);
"""


@dataclass(frozen=True)
class PageConcepts:
    """The summary and concepts extracted from the page version whose hash is `page_hash`.

    `concepts` maps each name to its candidate definitions, as a mapping from plain text to the original Markdown.
    """

    page_hash: str
    summary: str
    concepts: dict[str, dict[str, str]]


class ConceptStore:
    def __init__(self, state_directory: Path) -> None:
        self._file = state_directory / FILE_NAME
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def get_summary(self, path: str, page_hash: str) -> str:
        rows = self._execute_query("SELECT summary FROM readings WHERE path = ? AND hash = ?", path, page_hash)
        return "".join(summary for (summary,) in rows)

    def get_page_concepts(self) -> dict[str, PageConcepts]:
        rows = self._execute_query("SELECT * FROM readings ORDER BY path")
        return {
            path: PageConcepts(page_hash, summary, json.loads(concepts)) for path, page_hash, summary, concepts in rows
        }

    def save_page_concepts(self, path: str, page_concepts: PageConcepts) -> None:
        row = path, page_concepts.page_hash, page_concepts.summary, json.dumps(page_concepts.concepts)
        self._database.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?)", row)

    def delete_pages(self, paths: Iterable[str]) -> None:
        if self._file.exists():
            self._database.executemany("DELETE FROM readings WHERE path = ?", [(path,) for path in paths])

    def purge_pages(self, paths: Iterable[str]) -> None:
        """Delete the entries for `paths`, and all cached answers, because an answer may quote any page."""
        self.delete_pages(paths)
        self._execute_query("DELETE FROM answers")

    def get_cached_answer(self, question: object) -> str | None:
        rows = self._execute_query("SELECT answer FROM answers WHERE question = ?", _compute_cache_key(question))
        return next((answer for (answer,) in rows), None)

    def get_or_compute_answer(self, question: object, compute_answer: Callable[[], str]) -> str:
        """Call `compute_answer` only on a cache miss, so that no `question` is sent to a model twice."""
        if (answer := self.get_cached_answer(question)) is None:
            self._database.execute(
                "INSERT OR REPLACE INTO answers VALUES (?, ?)",
                (_compute_cache_key(question), answer := compute_answer()),
            )
        return answer

    def _execute_query(self, query: str, *parameters: str) -> list[tuple[str, ...]]:
        return self._database.execute(query, parameters).fetchall() if self._file.exists() else []

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = open_database(self._file)
            self._connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
        return self._connection


def _compute_cache_key(question: object) -> str:
    return compute_hash(repr(question))[:32]
