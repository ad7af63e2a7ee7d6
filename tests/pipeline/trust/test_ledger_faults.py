"""Integrity of the ledger under deletion of log rows, file corruption and a moved base directory."""

import sqlite3
from pathlib import Path

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, ScriptedSystem, TemporaryBase

from pipeline import PeripheralError, init
from pipeline.storage.paths import get_state_directory


def test_log_includes_commit_messages_and_is_append_only(base, kb):
    base.write_pages({PAGE: ORIGINAL_TEXT + "\nFine.\n"})
    base.commit_all("Say more")
    assert [(entry.action, entry.message) for entry in kb.log(PAGE)] == [("edited", "Say more"), ("trusted", None)]
    with pytest.raises(sqlite3.IntegrityError):
        sqlite3.connect(get_state_directory(base.root) / "ledger.db").execute("DELETE FROM log")


def test_corrupt_index_is_rebuilt_and_corrupt_ledger_raises(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT})
    state_directory = get_state_directory(base.root)
    next(state_directory.glob("index*.db")).write_bytes(b"junk" * 5000)
    with base.open_api(ScriptedSystem()) as reopened_kb:
        assert reopened_kb.query("newest snapshot").results[0].content == ORIGINAL_TEXT
    faults = (lambda file: file.write_bytes(b"junk" * 5000), lambda file: file.write_bytes(b""), Path.unlink)
    for inject_fault in faults:
        inject_fault(state_directory / "ledger.db")
        with pytest.raises(PeripheralError, match="damaged"):
            init(base.root)


def test_moved_base_keeps_its_ledger_and_nested_base_is_rejected(base, kb, tmp_path):
    base.write_pages({PAGE: BLOCKED_TEXT})
    with pytest.raises(PeripheralError, match="overlaps"):
        init(base.root / "ops")
    moved_base = TemporaryBase(base.root.rename(tmp_path / "elsewhere"))
    assert not init(moved_base.root, moved_from=base.root).created
    with moved_base.open_api(ScriptedSystem()) as reopened_kb:
        assert reopened_kb.read(PAGE).content == ORIGINAL_TEXT
