"""`approve --edit`, `reject`, `restore --all` and `undo`, tested with a scripted judge."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, TemporaryBase, get_decisions

from pipeline import PeripheralError, init

NETWORK_PAGE = "ops/network.md"
MIXED_TEXT = BLOCKED_TEXT.replace("30 days", "MAYBE 60 days").replace("storage team", "BAD team")


def find_edit_id(kb, fragment, path=PAGE):
    return next(edit.id for edit in kb.diff(path)[0].edits if fragment in edit.new)


def test_approving_one_edit_leaves_the_others_open(base, kb):
    base.write_pages({PAGE: MIXED_TEXT})
    kb.approve(PAGE, edit=find_edit_id(kb, "BAD team"))
    assert base.read_file(PAGE) == MIXED_TEXT
    base.write_pages({PAGE: MIXED_TEXT + "\nFine.\n"})
    assert kb.read(PAGE).content == MIXED_TEXT.replace("BAD snapshot", "newest snapshot") + "\nFine.\n"
    kb.approve(PAGE, edit=find_edit_id(kb, "MAYBE"))
    assert (kb.read(PAGE).unverified, kb.read(PAGE).decision) == (False, "block")
    kb.approve(PAGE, edit=find_edit_id(kb, "BAD snapshot"))
    assert (kb.read(PAGE).content, kb.diff()) == (base.read_file(PAGE), [])


def test_rejecting_one_edit_removes_only_that_edit_from_the_file(base, kb):
    base.write_pages({PAGE: MIXED_TEXT.replace("\n", "\r\n")})
    kb.reject(PAGE, edit=find_edit_id(kb, "MAYBE"))
    kb.reject(PAGE, edit=find_edit_id(kb, "BAD team"))
    assert base.read_file(PAGE) == BLOCKED_TEXT.replace("\n", "\r\n")
    assert kb.read(PAGE).content == ORIGINAL_TEXT.replace("\n", "\r\n")
    assert [edit.new for edit in kb.diff()[0].edits] == ["Copy the BAD snapshot into the data directory."]


def test_edits_of_one_block_share_an_id(base, kb):
    base.write_pages({PAGE: ORIGINAL_TEXT + "\nWe use Postgres for orders. It has one replica. We chose it in May.\n"})
    kb.approve(PAGE)
    text = BLOCKED_TEXT + "\nWe use BAD for orders. It has one replica. We chose it in June.\n"
    base.write_pages({PAGE: text})
    edit_id = find_edit_id(kb, "June")
    assert edit_id == find_edit_id(kb, "use BAD") != find_edit_id(kb, "snapshot")
    kb.approve(PAGE, edit=edit_id)
    assert kb.read(PAGE).content == text.replace("BAD snapshot", "newest snapshot")
    with pytest.raises(PeripheralError, match="no edit or proposal"):
        kb.approve(PAGE, edit=edit_id)


def test_text_is_not_separated_from_its_new_heading(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT + "\n## BAD practice\n\nDelete old snapshots by hand.\n"})
    heading_id = find_edit_id(kb, "practice")
    with pytest.raises(PeripheralError, match=f"approve {heading_id} first"):
        kb.approve(PAGE, edit=find_edit_id(kb, "by hand"))
    kb.reject(PAGE, edit=heading_id)
    assert base.read_file(PAGE) == BLOCKED_TEXT


@pytest.mark.parametrize("text", ["BAD advice.\n", "# Advice\n\nBAD advice.\n"])
@pytest.mark.parametrize("action", ["reject", "restore", "reject_edit"])
def test_withheld_new_page_leaves_no_empty_file(base, kb, action, text):
    base.write_pages({"new.md": text})
    if action == "reject_edit":
        kb.reject("new.md", edit=find_edit_id(kb, "BAD", "new.md"))
    else:
        getattr(kb, action)("new.md")
    assert not (base.root / "new.md").exists() and get_decisions(kb) == {}
    kb.undo()
    assert (base.read_file("new.md"), get_decisions(kb)) == (text, {"new.md": "block"})


def test_rejected_text_and_undone_approvals_are_not_served_as_history(base, kb):
    for text, review_text in ((ORIGINAL_TEXT + "\nMAYBE so.\n", kb.reject), (BLOCKED_TEXT, kb.approve)):
        base.write_pages({PAGE: text})
        version = kb.diff(PAGE)[0].version
        review_text(PAGE)
        if review_text == kb.approve:
            kb.undo()
        assert kb.read(PAGE, version=version).content == ORIGINAL_TEXT
    base.write_pages({PAGE: BLOCKED_TEXT + "\nFine.\n"})
    assert "BAD" not in kb.read(PAGE).content


def test_bulk_action_is_one_undo_step_that_a_later_edit_refuses(base, kb):
    edited_pages = {PAGE: BLOCKED_TEXT, NETWORK_PAGE: PAGES[NETWORK_PAGE] + "\nBAD.\n"}
    base.write_pages(edited_pages)
    assert kb.restore_all() == [PAGE, NETWORK_PAGE]
    assert kb.undo().paths == [PAGE, NETWORK_PAGE]
    assert {path: base.read_file(path) for path in edited_pages} == edited_pages
    kb.restore_all()
    base.write_pages({NETWORK_PAGE: "Edited since.\n"})
    with pytest.raises(PeripheralError, match=f"{NETWORK_PAGE} has changed since it was restored"):
        kb.undo()
    assert base.read_file(PAGE) == ORIGINAL_TEXT
    assert kb.undo(PAGE).paths == [PAGE]
    assert (base.read_file(PAGE), base.read_file(NETWORK_PAGE)) == (BLOCKED_TEXT, "Edited since.\n")


def test_undo_recovers_an_unreadable_file(base, kb):
    base.write_pages({PAGE: ORIGINAL_TEXT.encode("utf-32") + b"\xff\x81"})
    content = (base.root / PAGE).read_bytes()
    kb.reject(PAGE)
    assert base.read_file(PAGE) == ORIGINAL_TEXT
    kb.undo()
    assert ((base.root / PAGE).read_bytes(), kb.read(PAGE).content) == (content, ORIGINAL_TEXT)


def test_transcript_cannot_be_rejected(base, kb):
    path = kb.capture("Which port is it?", "chat").path
    with pytest.raises(PeripheralError, match="transcript"):
        kb.reject(path)
    assert "Which port" in base.read_file(path)


def capture_state(base, kb):
    files = {file: file.read_bytes() for file in base.root.rglob("*.md")}
    return files, kb.diff(), [kb.read(str(file)) for file in sorted(files)]


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 99)), min_size=4, max_size=8))
def test_undo_reverses_any_sequence_of_review_actions(choices):
    with tempfile.TemporaryDirectory() as directory:
        base = TemporaryBase(Path(directory))
        base.write_pages(PAGES)
        init(base.root, "heuristic")
        base.write_pages({PAGE: MIXED_TEXT, "new.md": "# New\n\nFine.\n\nBAD.\n"})
        (base.root / NETWORK_PAGE).unlink()
        with base.open_api(ScriptedSystem()) as kb:
            for path in (PAGE, "proposed.md"):
                kb.write("A BAD remark.", path, "Restoring")
            states = [capture_state(base, kb)]
            for action_index, edit_index in choices:
                if not (edits := [(diff.path, edit.id) for diff in states[-1][1] for edit in diff.edits]):
                    break
                path, edit_id = edits[edit_index % len(edits)]
                actions = [(kb.approve, path, None, edit_id), (kb.reject, path, None, edit_id), (kb.restore, path)]
                actions += [(kb.approve, path), (kb.reject, path), (kb.restore_all,), (kb.approve_all,)]
                action, *arguments = actions[action_index]
                is_applied = False
                with suppress(PeripheralError):
                    is_applied = bool(action(*arguments))
                if is_applied:
                    states.append(capture_state(base, kb))
                else:
                    assert capture_state(base, kb) == states[-1]
            for expected_state in reversed(states[:-1]):
                kb.undo()
                assert capture_state(base, kb) == expected_state
            with pytest.raises(PeripheralError, match="no review action"):
                kb.undo()
