"""Records ingest's progress, model calls and cached replies incrementally, so that an interrupted run can resume."""

import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.errors import PeripheralError
from pipeline.results import Call, Held, Run
from pipeline.storage.sqlite import begin_transaction, is_corruption_error, open_database

FILE_NAME = "ingest.db"
SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, stamp, hash, rules, state, cause);
CREATE TABLE IF NOT EXISTS replies (item TEXT, request TEXT, text TEXT, PRIMARY KEY (item, request));
CREATE TABLE IF NOT EXISTS calls (run INTEGER, time, role, model, prompt_tokens, reply_tokens, cost);
CREATE INDEX IF NOT EXISTS calls_by_run ON calls (run);
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (time);
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, report TEXT);
CREATE TABLE IF NOT EXISTS uncommitted (path TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS times (name TEXT PRIMARY KEY, time REAL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class ItemRecord:
    """The state of an item when it was last processed. `rules` is a hash of the settings that affect its pages."""

    key: str
    stamp: str
    hash: str
    rules: str
    state: Literal["done", "quarantined", "skipped"]
    cause: str = ""


class Journal:
    def __init__(self, state_directory: Path) -> None:
        self._file = state_directory / FILE_NAME
        self._connection = open_database(self._file)
        [(version,)] = self._execute_query("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise PeripheralError(f"{self._file} has schema version {version}, which requires a newer Peripheral")
        if not version:
            self._connection.executescript(_SCHEMA)

    def close(self) -> None:
        self._connection.close()

    def get_item_records(self) -> dict[str, ItemRecord]:
        return {row[0]: ItemRecord(*row) for row in self._execute_query("SELECT * FROM items")}

    def save_item_record(self, record: ItemRecord, request_hashes: Iterable[str] | None = None) -> None:
        """Save `record`. If `request_hashes` is given, delete the item's cached replies to all other requests.

        The retained replies ensure that an unchanged part of the item is never billed again.
        """
        with begin_transaction(self._connection):
            self._execute_query("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?)", *astuple(record))
            if request_hashes is not None:
                query = "DELETE FROM replies WHERE item = ? AND request NOT IN (SELECT value FROM json_each(?))"
                self._execute_query(query, record.key, json.dumps(list(request_hashes)))

    def reset_item(self, key: str) -> None:
        """Delete the record and cached replies of the item `key`, so that the next run processes it again."""
        with begin_transaction(self._connection):
            self._execute_query("DELETE FROM items WHERE key = ?", key)
            self.delete_cached_replies(key)

    def rename_item(self, old_key: str, new_key: str) -> None:
        self._execute_query("UPDATE OR REPLACE replies SET item = ? WHERE item = ?", new_key, old_key)
        self._execute_query("DELETE FROM items WHERE key = ?", old_key)

    def delete_cached_replies(self, key: str) -> None:
        self._execute_query("DELETE FROM replies WHERE item = ?", key)

    def get_cached_reply(self, item_key: str, request_hash: str) -> str | None:
        rows = self._execute_query("SELECT text FROM replies WHERE item = ? AND request = ?", item_key, request_hash)
        return rows[0][0] if rows else None

    def record_call(self, run_id: int, call: Call, item_key: str, request_hash: str, text: str) -> None:
        with begin_transaction(self._connection):
            self._execute_query("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?)", run_id, *astuple(call))
            self._execute_query("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", item_key, request_hash, text)

    def get_calls_since(self, start_time: float) -> list[Call]:
        rows = self._execute_query("SELECT * FROM calls WHERE time > ? ORDER BY time", start_time)
        return [Call(*row[1:]) for row in rows]

    def save_run(self, run: Run) -> int:
        report = json.dumps(asdict(run) | {"calls": []})
        rows = self._execute_query("INSERT OR REPLACE INTO runs VALUES (?, ?) RETURNING id", run.id or None, report)
        return int(rows[0][0])

    def delete_run(self, run: Run) -> None:
        self._execute_query("DELETE FROM runs WHERE id = ?", run.id)

    def get_runs(self, limit: int) -> list[Run]:
        """Return up to `limit` runs, newest first."""
        runs = []
        for run_id, report in self._execute_query("SELECT * FROM runs ORDER BY id DESC LIMIT ?", limit):
            values = json.loads(report)
            omissions = {
                name: [Held(**entry) for entry in values[name]] for name in ("quarantined", "skipped", "dropped")
            }
            calls = [Call(*row[1:]) for row in self._execute_query("SELECT * FROM calls WHERE run = ?", run_id)]
            runs.append(Run(**values | omissions | {"id": run_id, "calls": calls}).compute_totals())
        return runs

    def get_uncommitted_paths(self) -> list[str]:
        return [path for (path,) in self._execute_query("SELECT path FROM uncommitted ORDER BY rowid")]

    def mark_uncommitted(self, path: str) -> None:
        self._execute_query("INSERT OR IGNORE INTO uncommitted VALUES (?)", path)

    def mark_committed(self, paths: list[str]) -> None:
        self._execute_query("DELETE FROM uncommitted WHERE path IN (SELECT value FROM json_each(?))", json.dumps(paths))

    def get_timestamp(self, name: str) -> float:
        return float(next(iter(self._execute_query("SELECT time FROM times WHERE name = ?", name)), [0])[0])

    def set_timestamp(self, name: str, timestamp: float | None = None) -> None:
        self._execute_query(
            "INSERT OR REPLACE INTO times VALUES (?, ?)", name, time.time() if timestamp is None else timestamp
        )

    def _execute_query(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            hint = "; delete it, and ingest reads every item again" if is_corruption_error(error) else ""
            raise PeripheralError(f"cannot use {self._file}: {error}{hint}") from None


def delete_cached_replies(state_directory: Path, item_keys: Iterable[str]) -> None:
    with closing(Journal(state_directory)) as journal:
        for item_key in item_keys:
            journal.delete_cached_replies(item_key)
