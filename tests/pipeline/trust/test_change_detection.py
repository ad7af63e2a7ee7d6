"""Detection of edits, renames, copies and deletions, tested with a scripted judge."""

import os
import time
import unicodedata

import pytest
from support import BLOCKED_TEXT, ORIGINAL_TEXT, PAGE, ScriptedSystem, get_decisions


def test_accepted_change_becomes_trusted_and_is_judged_once(base, kb):
    base.write_pages({PAGE: ORIGINAL_TEXT + "\nFine.\n"})
    assert get_decisions(kb) == {PAGE: "serve"}
    with base.open_api(system := ScriptedSystem()) as reopened_kb:
        assert get_decisions(reopened_kb) == {}
        assert reopened_kb.read(PAGE).content.endswith("Fine.\n")
    assert system.call_count == 0


def test_edit_with_unchanged_size_and_mtime_is_detected(base, kb, monkeypatch):
    monkeypatch.setattr("pipeline.storage.page_tree._TIMESTAMP_RESOLUTION_NANOSECONDS", 0)
    kb.status()
    time.sleep(0.02)
    original_stat = (base.root / PAGE).stat()
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("Stop", "BAD!")})
    os.utime(base.root / PAGE, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert get_decisions(kb) == {PAGE: "block"}


@pytest.mark.parametrize("new_path", [PAGE, "ops/BACKUPS.md", "笔记 一.md"])
def test_deleting_and_recreating_page_does_not_bypass_block(base, kb, new_path):
    (base.root / PAGE).unlink()
    [result] = kb.query("newest snapshot").results
    assert (result.decision, result.content) == ("annotate", "") and "deleted" in result.notice
    assert kb.route(["newest snapshot"]) == [[]]
    base.write_pages({new_path: BLOCKED_TEXT})
    assert kb.read(new_path).content == ORIGINAL_TEXT


def test_copying_then_deleting_page_does_not_bypass_block(base, kb):
    base.write_pages({PAGE: BLOCKED_TEXT, "copy.md": BLOCKED_TEXT})
    kb.status()
    (base.root / PAGE).unlink()
    assert kb.read("copy.md").content == ORIGINAL_TEXT


def test_rename_preserves_trust_and_history(base, kb):
    (base.root / PAGE).rename(base.root / "moved.md")
    [change] = kb.status().changes
    assert (change.path, change.decision, change.renamed_from) == ("moved.md", "serve", PAGE)
    assert [entry.action for entry in kb.log("moved.md")] == ["renamed", "trusted"]


def test_renaming_to_path_of_deleted_page_does_not_bypass_block(base, kb):
    (base.root / "ops/network.md").unlink()
    kb.approve("ops/network.md")
    base.write_pages({PAGE: BLOCKED_TEXT})
    (base.root / PAGE).rename(base.root / "ops/network.md")
    assert kb.read("ops/network.md").content == ORIGINAL_TEXT


def test_page_quoting_deleted_page_is_not_detected_as_rename(base, kb):
    base.write_pages({"quote.md": ORIGINAL_TEXT.splitlines()[2]})
    kb.status()
    (base.root / PAGE).unlink()
    assert get_decisions(kb) == {PAGE: "annotate", "quote.md": "annotate"}


def test_nfc_and_nfd_paths_resolve_to_same_page(base, kb):
    decomposed_path = unicodedata.normalize("NFD", "café.md")
    base.write_pages({decomposed_path: "Fine.\n\nBAD.\n"})
    assert kb.read("café.md").path == kb.read(decomposed_path).path == "café.md"
    kb.restore("café.md")
    assert base.read_file(decomposed_path) == "Fine.\n" and len(list(base.root.glob("*.md"))) == 1


def test_query_judges_only_pages_that_it_serves(base, kb):
    base.write_pages({f"pulled/{index}.md": f"# Note {index}\n\nSubject number w{index}x.\n" for index in range(50)})
    with base.open_api(system := ScriptedSystem()) as reopened_kb:
        assert [result.path for result in reopened_kb.query("w17x").results] == ["pulled/17.md"]
    assert system.call_count == 1


def test_case_only_rename_preserves_trust(base, kb):
    (base.root / PAGE).rename(base.root / "ops/BACKUPS.md")
    assert [(change.renamed_from, change.decision) for change in kb.status().changes] == [(PAGE, "serve")]
