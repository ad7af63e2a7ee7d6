"""SQLite connections and transactions for databases that several processes share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def open_database(file: Path | None) -> sqlite3.Connection:
    """The database is in memory if `file` is None. Deleted rows are overwritten, since they may contain secrets."""
    connection = sqlite3.connect(file or ":memory:", timeout=120, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA secure_delete = ON")
    return connection


@contextmanager
def begin_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def get_data_version(connection: sqlite3.Connection) -> tuple[int, int]:
    """A value that changes after any write, by `connection` or by another connection."""
    return connection.execute("PRAGMA data_version").fetchone()[0], connection.total_changes


def is_corruption_error(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
