"""The ledger in SQLite. It cannot be rebuilt, so it is never reset."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.errors import PeripheralError
from pipeline.results import LogAction
from pipeline.storage.files import compute_hash
from pipeline.storage.sqlite import begin_transaction, get_data_version, open_database
from pipeline.trust.records import Citation, LogEvent, PageRecord
from pipeline.trust.tables.conflicts import ConflictTable
from pipeline.trust.tables.fact_changes import FactChangeTable
from pipeline.trust.tables.proposals import ProposalTable
from pipeline.trust.tables.review_steps import ReviewStepTable
from pipeline.trust.tables.schema import IS_BLOCKED_CONDITION, SCHEMA_VERSION, get_format_version, migrate_schema
from pipeline.trust.tables.serialization import parse_record, serialize_record

LEDGER_FILE = "ledger.db"
_SELECT_EVENTS = """SELECT log.rowid, log.*, coalesce(operation_time, time)
    FROM log LEFT JOIN event_details ON event_id = log.rowid WHERE (? OR is_undone IS NOT 1)"""


class DamagedLedgerError(PeripheralError):
    def __init__(self, file: Path | None, cause: object) -> None:
        super().__init__(
            f"the ledger {file} is damaged ({cause}); restore a backup, or review the pages, "
            "delete the ledger's directory and run `peripheral init`"
        )


class Ledger:
    def __init__(self, file: Path | None = None, create: bool = False) -> None:
        """The ledger is in memory if `file` is None."""
        self._file = file
        if file and not create and not file.exists():
            raise DamagedLedgerError(file, "the file is missing")
        with self._translate_errors():
            self._db = open_database(file)
            if create or 0 < get_format_version(self._db) < SCHEMA_VERSION:
                migrate_schema(self._db)
            format_version = get_format_version(self._db)
        if format_version > SCHEMA_VERSION:
            raise PeripheralError(f"the ledger {file} has format {format_version}, which needs a newer Peripheral")
        if format_version != SCHEMA_VERSION:
            raise DamagedLedgerError(file, "the file is empty")
        self.get_text = lru_cache(maxsize=256)(self._load_text)
        self.proposals = ProposalTable(self._run_query)
        self.review_steps = ReviewStepTable(self._run_query)
        self.conflicts = ConflictTable(self._run_query)
        self.fact_changes = FactChangeTable(self._run_query)
        self._changed_pages: dict[str, str | None] = {}
        self.start_operation()

    def start_operation(self) -> None:
        """The events logged until the next call share one `operation_time`."""
        self._operation_time = time.time()

    def close(self) -> None:
        self._db.close()

    def copy_to_memory(self) -> Ledger:
        copy = Ledger(create=True)
        with self._translate_errors():
            self._db.backup(copy._db)
        return copy

    def get_data_version(self) -> tuple[int, int]:
        with self._translate_errors():
            return get_data_version(self._db)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        with self._translate_errors(), begin_transaction(self._db):
            yield

    def store_text(self, content: str | bytes) -> str:
        encoded = content.encode() if isinstance(content, str) else content
        self._run_query("INSERT OR IGNORE INTO texts VALUES (?, ?)", compute_hash(encoded), zlib.compress(encoded, 1))
        return compute_hash(encoded)

    def get_content(self, text_hash: str) -> bytes | None:
        """None if the text with `text_hash` was erased."""
        for (compressed,) in self._run_query("SELECT content FROM texts WHERE hash = ?", text_hash):
            with self._translate_errors():
                content = zlib.decompress(compressed)
            if compute_hash(content) != text_hash:
                raise DamagedLedgerError(self._file, "a stored text does not match its hash")
            return content
        return None

    def find_text(self, text_hash: str | None) -> str | None:
        """None if there is no text with `text_hash`. An overwritten file's stored bytes may not be valid UTF-8."""
        content = self.get_content(text_hash) if text_hash else None
        return None if content is None else content.decode(errors="replace")

    def _load_text(self, text_hash: str | None) -> str:
        content = self.get_content(text_hash) if text_hash else b""
        if content is None:
            raise DamagedLedgerError(self._file, "a stored text is missing")
        return content.decode()

    def get_record(self, path: str) -> PageRecord | None:
        return next(iter(self._select_records("path = ?", path)), None)

    def get_served_text(self, path: str) -> str:
        record = self.get_record(path)
        return self.get_text(record.served) if record else ""

    def get_records_with_findings(self) -> list[PageRecord]:
        """The records that have findings, current or expired."""
        return self._select_records("findings != '[]' ORDER BY path")

    def get_blocked_records(self) -> list[PageRecord]:
        """The records of the judged pages that have a blocked edit."""
        return self._select_records(f"{IS_BLOCKED_CONDITION} ORDER BY path")

    def has_deleted_pages(self) -> bool:
        return bool(self._run_query("SELECT 1 FROM pages WHERE findings != '[]' AND seen IS NULL LIMIT 1"))

    def get_stamps(self) -> dict[str, str]:
        """The stamp of each page that is not deleted; an empty stamp means that the file must be read."""
        return dict(self._run_query("SELECT path, iif(retry, '', stamp) FROM pages WHERE seen IS NOT NULL"))

    def get_served_hashes(self) -> dict[str, str]:
        return dict(self._run_query("SELECT path, served FROM pages"))

    def save_record(self, record: PageRecord) -> None:
        self._run_query("INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *serialize_record(record))

    def update_stamp(self, path: str, seen: str, stamp: str) -> None:
        self._run_query("UPDATE pages SET stamp = ? WHERE path = ? AND seen = ?", stamp, path, seen)

    def delete_record(self, path: str) -> None:
        self._run_query("DELETE FROM pages WHERE path = ?", path)

    def save_citations(self, citations: Iterable[Citation]) -> None:
        for citation in citations:
            self._run_query("INSERT OR REPLACE INTO citations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(citation))

    def delete_citation(self, citation: Citation) -> None:
        self._run_query("DELETE FROM citations WHERE (path, source, writer) = (?, ?, ?)", *citation.key)

    def get_citations(self, **filters: str) -> list[Citation]:
        """The citations that match every one of `filters`, whose keys are `path`, `source` or `writer`."""
        condition = " AND ".join(["1", *(f"{column} = ?" for column in filters)])
        rows = self._run_query(f"SELECT * FROM citations WHERE {condition}", *filters.values())
        return [Citation(*row) for row in rows]

    def move_citations(self, old_path: str, new_path: str) -> None:
        self._run_query("UPDATE OR REPLACE citations SET path = ? WHERE path = ?", new_path, old_path)
        self._run_query("UPDATE OR REPLACE citations SET source = ? WHERE source = ? AND file = ''", new_path, old_path)

    def log_event(self, action: LogAction, record: PageRecord, **details: str | None) -> LogEvent:
        """`details` are the optional fields of `LogEvent`."""
        event = LogEvent.from_record(action, record, operation_time=self._operation_time, **details)
        if action != "trusted" and record.path not in self._changed_pages:
            earlier = self.get_history(event.old_path or record.path, 1)
            self._changed_pages[record.path] = earlier[0].served if earlier and earlier[0].version else None
        *columns, operation_time = astuple(event)
        query = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING rowid"
        [(event_id,)] = self._run_query(query, *columns)
        self._run_query("INSERT INTO event_details VALUES (?, ?, 0)", event_id, operation_time)
        return event

    def pop_changed_pages(self) -> dict[str, str | None]:
        """Maps each page for which this object logged an event since the last call to its served hash before that."""
        changed_pages, self._changed_pages = self._changed_pages, {}
        return changed_pages

    def get_last_event_id(self) -> int:
        return int(self._run_query("SELECT coalesce(max(rowid), 0) FROM log")[0][0])

    def mark_events_undone(self, path: str, after_event_id: int) -> None:
        """Only `log` shows an undone event: it is no approval, rejection or served version. Renames are retained."""
        event_ids = "SELECT rowid FROM log WHERE path = ? AND rowid > ? AND old_path IS NULL"
        self._run_query(f"UPDATE event_details SET is_undone = 1 WHERE event_id IN ({event_ids})", path, after_event_id)

    def get_events(self, limit: int | None = None, include_undone: bool = False) -> list[LogEvent]:
        """Up to `limit` events, newest first."""
        rows = self._run_query(f"{_SELECT_EVENTS} ORDER BY log.rowid DESC LIMIT ?", include_undone, limit or -1)
        return [LogEvent(*fields) for _, *fields in rows]

    def get_history(self, path: str, limit: int | None = None, include_undone: bool = False) -> list[LogEvent]:
        """The events of the page at `path`, following renames, newest first."""
        events_by_id: dict[int, LogEvent] = {}
        pending_lookups = [(path, 2**62)]
        while pending_lookups:
            query = f"{_SELECT_EVENTS} AND path = ? AND log.rowid < ? ORDER BY log.rowid DESC LIMIT ?"
            for row_id, *fields in self._run_query(query, include_undone, *pending_lookups.pop(), limit or -1):
                if row_id not in events_by_id:
                    events_by_id[row_id] = event = LogEvent(*fields)
                    pending_lookups += [(event.old_path, row_id)] if event.old_path else []
        return [events_by_id[row_id] for row_id in sorted(events_by_id, reverse=True)[:limit]]

    def sample_initial_pages(self, count: int) -> list[tuple[str, str]]:
        """The path and text hash of up to `count` pages that `init` trusted. The sample is the same on every call."""
        return self._run_query("SELECT path, served FROM log WHERE action = 'trusted' ORDER BY served LIMIT ?", count)

    def get_blocked_commits(self) -> set[str]:
        rows = self._run_query("SELECT commit_id FROM log WHERE decision = 'block'")
        return {commit_id for (commit_id,) in rows if commit_id}

    def erase_texts(self, hashes: Iterable[str]) -> int:
        """Erase the texts in `hashes` that no page record or proposal references. Returns the number erased."""
        rows = self._run_query("SELECT trusted, served, seen FROM pages UNION SELECT base, text, NULL FROM proposals")
        unreferenced_hashes = set(hashes) - {text_hash for row in rows for text_hash in row}
        self.get_text.cache_clear()
        query = "DELETE FROM texts WHERE hash = ? RETURNING 1"
        return sum(len(self._run_query(query, text_hash)) for text_hash in unreferenced_hashes)

    def erase_unlogged_texts(self, hashes: Iterable[str]) -> None:
        """Erase the texts in `hashes` that nothing references, which `forget` would not find."""
        query = "SELECT 1 FROM log WHERE ? IN (version, trusted, served) LIMIT 1"
        if unlogged_hashes := [text_hash for text_hash in hashes if not self._run_query(query, text_hash)]:
            self.erase_texts(unlogged_hashes)

    def _select_records(self, condition: str, *values: str) -> list[PageRecord]:
        rows = self._run_query(f"SELECT * FROM pages WHERE {condition}", *values)
        with self._translate_errors():
            return [parse_record(*row) for row in rows]

    def _run_query(self, query: str, *values: object) -> list[Any]:
        with self._translate_errors():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise PeripheralError(f"cannot use the ledger {self._file}: {error}") from None
        except (sqlite3.DatabaseError, zlib.error, json.JSONDecodeError) as error:
            raise DamagedLedgerError(self._file, error) from None
