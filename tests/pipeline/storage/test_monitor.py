import os
import sys

import pytest
from support import CORRUPTED_TEXT, ORIGINAL_TEXT, PAGE

from pipeline import KnowledgeBase, PeripheralError
from pipeline.storage import page_tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify")


def test_monitor_detects_changes_immediately_and_skips_scan_when_unchanged(base, monkeypatch):
    monkeypatch.setattr(page_tree, "_TIMESTAMP_RESOLUTION_NANOSECONDS", -(10**9))
    scanned_paths = []
    original_scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned_paths.append(path) or original_scandir(path))
    # The test must not depend on the type of the file system that contains `tmp_path`.
    monkeypatch.setattr("pipeline.storage.monitor._find_local_devices", lambda: {base.root.stat().st_dev})
    with KnowledgeBase(base.root, "heuristic", monitor=True) as kb:
        assert kb.read(PAGE).content == ORIGINAL_TEXT
        assert scanned_paths
        scanned_paths.clear()
        kb.read(PAGE)
        assert not scanned_paths
        base.write_pages({PAGE: CORRUPTED_TEXT})
        assert kb.read(PAGE).content == CORRUPTED_TEXT
        for text in ("# New\n\nFirst words.\n", "# New\n\nOther words.\n"):
            base.write_pages({"a/b/new.md": text})
            assert kb.read("a/b/new.md").content == text
        (base.root / "a").rename(base.root / "z")
        assert "Other words" in kb.read("z/b/new.md").content
        with pytest.raises(PeripheralError):
            kb.read("a/b/new.md")
