"""Which files of a directory are pages, and how they are decoded."""

import pytest
from support import HARBOUR, ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, TemporaryBase

from pipeline import init


def list_pages(base):
    init(base.root, "heuristic")
    with base.open_api(ScriptedSystem()) as api:
        return set(api.titles())


def test_ignored_files_are_not_pages(uninitialized_base):
    ignore_files = {
        ".gitignore": "\ufeff# Output\r\nbuild/\r\n*.draft.md\r\n/top.md\r\nmemory/\r\n!\r\n",
        ".ignore": "!memory/\n",
        "ops/.gitignore": "!keep.draft.md\n",
        "env/.gitignore": "*\n",
        ".git/info/exclude": "local.md\n",
    }
    ignored_paths = ["build/a.md", "ops/build/a.md", "a.draft.md", "top.md", "env/a.md", "ops/local.md"]
    kept_paths = ["ops/keep.draft.md", "ops/top.md", "build.md", "memory/a.md"]
    uninitialized_base.write_pages(ignore_files | dict.fromkeys(ignored_paths + kept_paths, "Text.\n"))
    assert list_pages(uninitialized_base) == {*PAGES, *kept_paths}


@pytest.mark.parametrize(
    ("ignore_files", "expected_paths"),
    [
        ({".gitignore": "/notes/build\n"}, {"a.md", "b/c.md"}),
        ({".gitignore": "notes/\n", "notes/.gitignore": "build\n"}, {"a.md", "b/c.md"}),
        ({".gitignore": "*\n"}, {"a.md", "b/c.md", "build/d.md"}),
        ({"notes/.gitignore": "*\n"}, {"a.md", "b/c.md", "build/d.md"}),
    ],
)
def test_base_inside_repository_uses_its_rules_unless_ignored_whole(uninitialized_base, ignore_files, expected_paths):
    uninitialized_base.write_pages(ignore_files)
    inner_base = TemporaryBase(uninitialized_base.root / "notes")
    inner_base.write_pages(dict.fromkeys(["a.md", "b/c.md", "build/d.md"], "Text.\n"))
    assert list_pages(inner_base) == expected_paths


def test_pages_that_peripheral_creates_are_served_although_ignored(base, source_directory):
    base.write_pages({".gitignore": "transcripts/\nproject/\nscratch/\ncuisine/\n"})
    source_directory.write_pages({"harbour.md": HARBOUR})
    with base.open_api(ScriptedSystem()) as api:
        api.ingest()
        api.write("Tapes go off site.", "scratch/tapes.md")
        api.capture("Where do tapes go?", "chat")
        assert api.move(PAGE, "scratch/backups.md").status == "refused"
        created_paths = {"project/harbour.md", "scratch/tapes.md", "transcripts/chat.md"}
        assert api.titles().keys() == {PAGE, "ops/network.md", *created_paths}
        assert "Where do tapes go?" in api.read("transcripts/chat.md").content


@pytest.mark.parametrize(("encoding", "line_number"), [("utf-16", 1), ("cp1252", 13)])
def test_notice_names_cause_and_remedy_for_other_encoding(base, encoding, line_number):
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("team", "équipe").encode(encoding)})
    with base.open_api(ScriptedSystem()) as api:
        page = api.read(PAGE)
    assert page.content == ORIGINAL_TEXT
    assert f"line {line_number}, as when an editor saves UTF-16 or Windows-1252; save it with" in page.notice
