"""Caches model outputs by the hash of their input, so that no input is computed twice. It stores no text."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np

from pipeline.storage.paths import get_cache_directory
from pipeline.storage.sqlite import begin_transaction, open_database


def compute_cached[Item](
    model_key: str, items: Sequence[Item], compute_outputs: Callable[[list[Item]], np.ndarray]
) -> np.ndarray:
    """One row per item, keyed by `model_key` and the item's `repr`. If the cache is unusable, rows are recomputed."""
    keys = [hashlib.sha256(f"{model_key} {item!r}".encode()).digest()[:16] for item in items]
    rows: dict[bytes, bytes] = {}
    with suppress(sqlite3.Error, OSError), closing(_open_cache()) as connection:
        for key in keys:
            rows.update(connection.execute("SELECT key, row FROM outputs WHERE key = ?", (key,)))
    uncached_items = {key: item for key, item in zip(keys, items, strict=True) if key not in rows}
    if uncached_items:
        outputs = compute_outputs(list(uncached_items.values())).astype(np.float16)
        new_rows = {key: row.tobytes() for key, row in zip(uncached_items, outputs, strict=True)}
        rows |= new_rows
        with suppress(sqlite3.Error, OSError), closing(_open_cache()) as connection, begin_transaction(connection):
            connection.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", new_rows.items())
    return np.array([np.frombuffer(rows[key], np.float16) for key in keys], np.float32)


def _open_cache() -> sqlite3.Connection:
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    connection = open_database(get_cache_directory() / "outputs.db")
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, row BLOB NOT NULL)")
    return connection
