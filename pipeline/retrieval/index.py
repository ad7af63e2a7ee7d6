"""The search index: keywords and vectors of the served text. It can always be rebuilt from the ledger."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.markdown.blocks import get_front_matter
from pipeline.markdown.data_urls import elide_data_urls
from pipeline.markdown.dates import find_dates
from pipeline.markdown.links import find_graph_links, get_page_key, is_file_name
from pipeline.markdown.sections import get_title, split_passages, strip_link_targets
from pipeline.markdown.words import extract_terms
from pipeline.models.embedded.embedder import EMBEDDING_DIMENSIONS
from pipeline.storage.sqlite import begin_transaction, get_data_version, open_database

FILE_NAME = "index-2.db"
_PAGES_PER_TRANSACTION = 250
# Increment this when the terms, titles or links that are extracted from a page change.
_FORMAT_VERSION = 2
# Marks the hash of a page that an earlier format version indexed.
_OUTDATED_PREFIX = "outdated:"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pages (id INTEGER PRIMARY KEY, path TEXT UNIQUE, hash TEXT, title TEXT, key, name);
CREATE INDEX IF NOT EXISTS pages_by_name ON pages (name);
CREATE TABLE IF NOT EXISTS links (id INTEGER PRIMARY KEY, page INTEGER, target TEXT, key, name);
CREATE INDEX IF NOT EXISTS links_by_page ON links (page);
CREATE VIRTUAL TABLE IF NOT EXISTS link_terms USING fts5 (head, tokenize = ascii);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY AUTOINCREMENT, page INTEGER, start, stop, headings TEXT);
CREATE INDEX IF NOT EXISTS passages_by_page ON passages (page);
CREATE TABLE IF NOT EXISTS vectors (passage INTEGER PRIMARY KEY, vector BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS page_terms USING fts5 (head, body, tokenize = ascii);
CREATE VIRTUAL TABLE IF NOT EXISTS passage_terms USING fts5 (head, body, tokenize = ascii);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (passage_terms, row);
UPDATE pages SET hash = '{_OUTDATED_PREFIX}' || hash;
PRAGMA user_version = {_FORMAT_VERSION};
COMMIT;
"""
_SELECT_PASSAGES = (
    "SELECT passages.id, page, path, start, stop, title, headings FROM passages JOIN pages ON pages.id = page"
)


@dataclass(frozen=True, slots=True)
class PassageLocation:
    """A passage's page, and its character offsets in the page's served text."""

    id: int
    page: int
    path: str
    start: int
    end: int
    title: str
    headings: str


@dataclass(frozen=True)
class PassageVectors:
    """`matrix` has one row per chunk. A passage's rows start at its entry in `first_rows`."""

    matrix: np.ndarray
    passage_ids: np.ndarray
    first_rows: np.ndarray


class SearchIndex:
    def __init__(self, file: Path | None = None) -> None:
        self._db = open_database(file)
        if self._db.execute("PRAGMA user_version").fetchone()[0] < _FORMAT_VERSION:
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._counts_version = get_data_version(self._db)
        self._passage_counts: dict[str, int] = {}
        self._vectors: PassageVectors | None = None
        self._fully_embedded_version: tuple[int, int] | None = None
        self._vectors_version: tuple[int, int] | None = None

    def close(self) -> None:
        self._db.close()

    def copy_to_memory(self) -> SearchIndex:
        copy = SearchIndex()
        self._db.backup(copy._db)
        return copy

    def get_data_version(self) -> tuple[int, int]:
        return get_data_version(self._db)

    def sync_pages(self, hashes: Mapping[str, str], get_text: Callable[[str], str]) -> None:
        """Make the index contain exactly the paths in `hashes`. `get_text` is called only if a page's hash differs."""
        indexed_hashes = dict(self._db.execute("SELECT path, hash FROM pages"))
        all_paths = sorted(indexed_hashes.keys() | hashes.keys())
        stale_paths = [path for path in all_paths if indexed_hashes.get(path) != hashes.get(path)]
        for start in range(0, len(stale_paths), _PAGES_PER_TRANSACTION):
            with begin_transaction(self._db):
                for path in stale_paths[start : start + _PAGES_PER_TRANSACTION]:
                    # Another process may have updated this page already.
                    hash_row = self._db.execute("SELECT hash FROM pages WHERE path = ?", (path,)).fetchone()
                    if (hash_row and hash_row[0]) != hashes.get(path):
                        is_same_text = hash_row and hash_row[0].endswith(f"{_OUTDATED_PREFIX}{hashes.get(path)}")
                        vectors = self._get_page_vectors(path) if is_same_text else {}
                        self._remove_page(path)
                        if path in hashes:
                            self._add_page(path, hashes[path], get_text(path), vectors)

    def purge_deleted_text(self) -> None:
        """Erase the terms of deleted text, which FTS5 otherwise retains until its next segment merge."""
        for table in ("page_terms", "passage_terms", "link_terms"):
            self._db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
        self._db.execute("VACUUM")

    def count_passages(self, term: str) -> int:
        """The number of passages that contain `term`, or of all passages if `term` is empty."""
        if self._counts_version != (data_version := get_data_version(self._db)):
            self._counts_version, self._passage_counts = data_version, {}
        if term not in self._passage_counts:
            query = (
                "SELECT doc FROM vocabulary WHERE term = ?" if term else "SELECT count(*) FROM passages WHERE ? = ''"
            )
            self._passage_counts[term] = (self._db.execute(query, (term,)).fetchone() or [0])[0]
        return self._passage_counts[term]

    def match_pages(self, terms: Iterable[str], limit: int) -> dict[str, float]:
        ranking_query = _build_ranking_query("page_terms")
        query = f"SELECT path, score FROM ({ranking_query}) AS hit JOIN pages ON pages.id = hit.id"
        return dict(self._run_match_query(query, terms, limit))

    def match_links(self, terms: Iterable[str], limit: int) -> dict[str, float]:
        """Score each page by the best-matching label among the links to it."""
        ranking_query = _build_ranking_query("link_terms")
        query = f"""
            SELECT path, max(score) FROM ({ranking_query}) AS hit JOIN links ON links.id = hit.id
            JOIN pages ON pages.name = links.name AND pages.key = coalesce(links.key, pages.key) GROUP BY path
        """
        return dict(self._run_match_query(query, terms, limit))

    def match_passages(self, terms: Iterable[str], limit: int) -> dict[int, float]:
        return dict(self._run_match_query(_build_ranking_query("passage_terms"), terms, limit))

    def get_passages(self, passage_ids: Iterable[int]) -> list[PassageLocation]:
        id_list = ",".join(str(int(passage_id)) for passage_id in passage_ids)
        rows = self._db.execute(f"{_SELECT_PASSAGES} WHERE passages.id IN ({id_list})")
        return [PassageLocation(*row) for row in rows]

    def get_page_passages(self, path: str) -> list[PassageLocation]:
        return [PassageLocation(*row) for row in self._db.execute(f"{_SELECT_PASSAGES} WHERE path = ?", (path,))]

    def get_titles(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, title FROM pages"))

    def get_links(self) -> list[tuple[str, str]]:
        """The path of the linking page and the unresolved target, for each link that is not to an attachment."""
        query = """
            SELECT DISTINCT path, target, links.name IN (SELECT name FROM pages)
            FROM links JOIN pages ON pages.id = page
        """
        rows = self._db.execute(query)
        return [(path, target) for path, target, is_page in rows if is_page or not is_file_name(target)]

    def find_unembedded_passages(self) -> list[int]:
        """The IDs of the passages that have no vector, newest first."""
        if self._fully_embedded_version == (data_version := get_data_version(self._db)):
            return []
        query = "SELECT id FROM passages WHERE id NOT IN (SELECT passage FROM vectors) ORDER BY id DESC"
        passage_ids = [passage_id for (passage_id,) in self._db.execute(query)]
        self._fully_embedded_version = None if passage_ids else data_version
        return passage_ids

    def save_vectors(self, passage_ids: Sequence[int], vectors: Sequence[np.ndarray]) -> None:
        rows = zip((vector.astype(np.float16).tobytes() for vector in vectors), passage_ids, strict=True)
        with begin_transaction(self._db):
            self._db.executemany("INSERT OR REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ?", rows)

    def load_vectors(self) -> PassageVectors | None:
        if self._vectors_version != (data_version := get_data_version(self._db)):
            query = "SELECT passage, vector FROM vectors ORDER BY passage"
            rows = self._db.execute(query).fetchall()
            self._vectors = _stack_vectors(*zip(*rows, strict=True)) if rows else None
            self._vectors_version = data_version
        return self._vectors

    def _run_match_query(self, query: str, terms: Iterable[str], limit: int) -> list[Any]:
        # Terms contain only letters and digits, and are quoted, so no query text is parsed as an FTS5 operator.
        expression = " OR ".join(f'"{term}"' for term in dict.fromkeys(terms))
        return self._db.execute(query, (expression, limit)).fetchall() if expression else []

    def _get_page_vectors(self, path: str) -> dict[tuple[int, int], bytes]:
        query = """
            SELECT start, stop, vector FROM pages JOIN passages ON page = pages.id JOIN vectors ON passage = passages.id
            WHERE path = ?
        """
        return {(start, end): vector for start, end, vector in self._db.execute(query, (path,))}

    def _remove_page(self, path: str) -> None:
        for (page_id,) in self._db.execute("DELETE FROM pages WHERE path = ? RETURNING id", (path,)).fetchall():
            passage_ids = self._db.execute("DELETE FROM passages WHERE page = ? RETURNING id", (page_id,)).fetchall()
            self._db.execute("DELETE FROM page_terms WHERE rowid = ?", (page_id,))
            self._db.executemany("DELETE FROM passage_terms WHERE rowid = ?", passage_ids)
            self._db.executemany("DELETE FROM vectors WHERE passage = ?", passage_ids)
            link_ids = self._db.execute("DELETE FROM links WHERE page = ? RETURNING id", (page_id,)).fetchall()
            self._db.executemany("DELETE FROM link_terms WHERE rowid = ?", link_ids)

    def _add_page(self, path: str, text_hash: str, text: str, vectors: Mapping[tuple[int, int], bytes]) -> None:
        """`vectors` are the embeddings that are already known, by the start and end offset of their passage."""
        title = get_title(path, text)
        # A date in the path, as in a daily note, applies to every passage.
        path_dates = " ".join(f"{date.year or ''} {' '.join(date.terms)}" for date in find_dates(path))
        page_keys = get_page_key(path), get_page_key(path).rpartition("/")[2]
        page_row = (path, text_hash, title, *page_keys)
        page_id = self._db.execute("INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?)", page_row).lastrowid
        self._add_links(page_id, path, text)
        passage_terms = []
        for passage in split_passages(text):
            headings = " > ".join(heading for heading in passage.headings if heading != title)
            passage_terms.append(_join_terms(strip_link_targets(elide_data_urls(text[passage.start : passage.end]))))
            passage_row = (page_id, passage.start, passage.end, headings)
            passage_id = self._db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", passage_row).lastrowid
            insert_query = "INSERT INTO passage_terms (rowid, head, body) VALUES (?, ?, ?)"
            passage_head = _join_terms(f"{title} {headings} {path_dates}")
            self._db.execute(insert_query, (passage_id, passage_head, passage_terms[-1]))
            if vector := vectors.get((passage.start, passage.end)):
                self._db.execute("INSERT INTO vectors VALUES (?, ?)", (passage_id, vector))
        head_terms = _join_terms(f"{path.rpartition('.')[0]} {title} {get_front_matter(text)[:1000]}")
        terms_row = (page_id, head_terms, " ".join(passage_terms))
        self._db.execute("INSERT INTO page_terms (rowid, head, body) VALUES (?, ?, ?)", terms_row)

    def _add_links(self, page_id: int | None, path: str, text: str) -> None:
        """For search, a wikilink targets every page with that name, and a Markdown link targets exactly one path."""
        for link in find_graph_links(text):
            key = get_page_key(posixpath.normpath(posixpath.join(posixpath.dirname(path), link.target)).lstrip("/"))
            row = page_id, link.target, None if link.is_wikilink else key, posixpath.basename(key)
            link_id = self._db.execute("INSERT INTO links VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            if link.label:
                self._db.execute(
                    "INSERT INTO link_terms (rowid, head) VALUES (?, ?)", (link_id, _join_terms(link.label))
                )


def _stack_vectors(passage_ids: Sequence[int], blobs: Sequence[bytes]) -> PassageVectors:
    matrix = np.frombuffer(b"".join(blobs), np.float16).reshape(-1, EMBEDDING_DIMENSIONS).astype(np.float32)
    chunk_counts = np.array([len(blob) for blob in blobs]) // (2 * EMBEDDING_DIMENSIONS)
    first_rows = np.cumsum(chunk_counts) - chunk_counts
    return PassageVectors(matrix, np.array(passage_ids), first_rows)


def _build_ranking_query(table: str) -> str:
    return f"SELECT rowid AS id, -bm25({table}, 2, 1) AS score FROM {table}(?) ORDER BY score DESC LIMIT ?"


def _join_terms(text: str) -> str:
    return " ".join([*extract_terms(text), *(term for date in find_dates(text) for term in date.terms)])
