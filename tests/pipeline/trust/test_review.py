"""The review operations `approve`, `restore` and `forget`, tested with a scripted judge."""

import shutil

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, get_decisions, read_ledger_texts

from pipeline import PeripheralError


@pytest.mark.parametrize(
    "content, expected_cause", [(ORIGINAL_TEXT.encode("utf-16"), "not UTF-8"), (b"x " * 1_000_001, "larger than")]
)
def test_unreadable_page_is_blocked_with_cause_and_can_be_restored(base, kb, content, expected_cause):
    base.write_pages({PAGE: content, "new.md": "Fine.\n"})
    assert get_decisions(kb) == {PAGE: "block", "new.md": "annotate"}
    assert expected_cause in kb.read(PAGE).notice and kb.read(PAGE).content == ORIGINAL_TEXT
    kb.restore(PAGE, kb.log(PAGE)[-1].version)
    assert base.read_file(PAGE) == ORIGINAL_TEXT
    kb.restore(PAGE, kb.log(PAGE)[1].version)
    assert (base.root / PAGE).read_bytes() == content


def test_restore_preserves_accepted_edits_line_endings_and_mode_and_is_reversible(base, kb):
    crlf_text = (BLOCKED_TEXT + "\nFine.\n").replace("\n", "\r\n")
    base.write_pages({PAGE: crlf_text})
    (base.root / PAGE).chmod(0o640)
    kb.restore(PAGE)
    assert base.read_file(PAGE) == (ORIGINAL_TEXT + "\nFine.\n").replace("\n", "\r\n")
    assert (base.root / PAGE).stat().st_mode & 0o777 == 0o640
    kb.restore(PAGE, kb.log(PAGE)[1].version)
    assert base.read_file(PAGE) == crlf_text
    assert kb.read(PAGE).decision == "block"


def test_restore_recreates_deleted_page(base, kb):
    shutil.rmtree(base.root / "ops")
    kb.restore(PAGE)
    assert base.read_file(PAGE) == ORIGINAL_TEXT and kb.read(PAGE).decision == "serve"


def test_approve_rejects_outdated_version(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT})
    reviewed_version = kb.diff(PAGE)[0].version
    base.write_pages({PAGE: BLOCKED_TEXT + "\nBAD again.\n"})
    with pytest.raises(PeripheralError, match="changed again"):
        kb.approve(PAGE, reviewed_version)
    (base.root / "ops/network.md").unlink()
    assert kb.approve_all() == [PAGE, "ops/network.md"]
    assert get_decisions(kb) == {}


@pytest.mark.parametrize("replacement", ["The key is in the vault.", "MAYBE the key is in the vault."])
def test_forget_erases_old_text_from_state_directory(base, kb, replacement):
    base.write_pages({PAGE: ORIGINAL_TEXT + "\nThe key is hunter2x.\n"})
    kb.query("key")
    (base.root / PAGE).unlink()
    base.write_pages({"moved.md": ORIGINAL_TEXT + f"\n{replacement}\n"})
    leaked_version = kb.log("moved.md")[-2].version
    assert kb.forget("moved.md") >= 1
    assert b"hunter2x" not in read_ledger_texts(base)
    assert replacement in kb.read("moved.md").content
    with pytest.raises(PeripheralError, match="forgotten"):
        kb.restore("moved.md", leaked_version)


def test_forget_erases_a_secret_from_deleted_pages_and_keeps_their_other_text(base, kb):
    copy_path, leaked_text = "ops/backups (conflicted copy).md", ORIGINAL_TEXT + "\nThe key is hunter2x.\n"
    deleted_pages = {copy_path: leaked_text + "\nFine.\n", "note.md": "Call Ana.\n\nLog in with hunter2x today.\n"}
    base.write_pages({PAGE: leaked_text, **deleted_pages})
    kb.status()
    kb.query("key")
    for path in deleted_pages:
        (base.root / path).unlink()
    base.write_pages({PAGE: ORIGINAL_TEXT})
    kb.forget(PAGE)
    assert b"hunter2x" not in read_ledger_texts(base)
    kb.restore("note.md")
    assert base.read_file("note.md") == "Call Ana.\n"
