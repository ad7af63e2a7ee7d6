"""The current code opens the state directory written by each earlier release without data loss."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from support import HARBOUR, ORIGINAL_TEXT, PAGE, TemporaryBase
from upgrade.write_fixture import ANNOTATED_PAGE, APPROVED_PAGE, CITING_PAGE, COMMANDS, FIXTURE_ROOT

from pipeline import PeripheralError
from pipeline.storage.paths import get_state_directory
from pipeline.trust.tables import schema

RELEASE_DIRECTORIES = sorted((Path(__file__).parent / "fixtures").iterdir())


@pytest.fixture(params=RELEASE_DIRECTORIES, ids=lambda release: release.name)
def released_base(request, monkeypatch):
    with FileLock(f"{FIXTURE_ROOT}.lock"):
        shutil.rmtree(FIXTURE_ROOT, ignore_errors=True)
        shutil.copytree(request.param, FIXTURE_ROOT)
        monkeypatch.setenv("PERIPHERAL_HOME", str(FIXTURE_ROOT / "home"))
        yield TemporaryBase(FIXTURE_ROOT / "kb")
        shutil.rmtree(FIXTURE_ROOT)


def read_expected_values():
    return json.loads((FIXTURE_ROOT / "expected.json").read_bytes())


def select_keys(actual, expected):
    """Return `actual` restricted to the keys of `expected`, which drops the keys that a later release added."""
    if isinstance(expected, dict):
        return {key: select_keys(actual[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [select_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def test_command_output_matches_release_output(released_base):
    for command in COMMANDS:
        expected = read_expected_values()["outputs"][" ".join(command)]
        assert select_keys(released_base.run_cli_json(*command), expected) == expected


def test_decisions_are_preserved(released_base, monkeypatch):
    # The notice of an annotated edit expires, so the clock is set to the fixture's write time.
    write_time = read_expected_values()["time"]
    monkeypatch.setattr(time, "time", lambda: write_time)
    with released_base.open_api() as base:
        assert {change.path: change.decision for change in base.status().changes} == {
            PAGE: "block",
            ANNOTATED_PAGE: "annotate",
        }
        approved_page = base.read(APPROVED_PAGE)
        assert (approved_page.decision, "trzffqc" in approved_page.content) == ("serve", True)
        top_result = base.query("How do I restore the newest snapshot?").results[0]
        assert (top_result.path, "the newest snapshot" in top_result.content) == (PAGE, True)
        assert "nwzqst" in base.diff(PAGE)[0].edits[0].new


def test_every_logged_version_can_be_restored(released_base):
    with released_base.open_api() as base:
        restored_texts = []
        for entry in base.log(PAGE):
            base.restore(PAGE, entry.version)
            restored_texts.append(released_base.read_file(PAGE))
    assert "nwzqst" in restored_texts[0]
    assert "**storage**" in restored_texts[1]
    assert restored_texts[2:] == [ORIGINAL_TEXT]


def test_citation_still_tracks_its_source(released_base):
    with released_base.open_api() as base:
        assert base.about([CITING_PAGE])[0].depth == 2
        base.remove(APPROVED_PAGE)
        assert f"its source {APPROVED_PAGE} is gone" in base.read(CITING_PAGE).notice


def test_ingest_skips_already_ingested_sources(released_base):
    with released_base.open_api() as base:
        [run] = base.runs()
        assert (run.status, run.written, run.tokens) == ("finished", ["docs/harbour.md"], 155)
        assert base.ingest(dry_run=True).owed == []
        TemporaryBase(FIXTURE_ROOT / "source").write_pages({"harbour.md": HARBOUR.replace("45 seconds", "90 seconds")})
        assert base.ingest().written == ["docs/harbour.md"]
        assert "90 seconds" in base.read("docs/harbour.md").content


def test_concurrent_processes_migrate_the_ledger_once(released_base):
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda _: released_base.run_cli_json("log"), range(3)))
    assert outputs == [outputs[0]] * 3
    with released_base.open_api() as base:
        base.reject(PAGE, edit=base.diff(PAGE)[0].edits[0].id)
        assert "nwzqst" not in released_base.read_file(PAGE)
        base.undo()
        assert "nwzqst" in released_base.read_file(PAGE)


def test_failed_migration_leaves_the_ledger_unchanged(released_base, monkeypatch):
    ledger_file = get_state_directory(released_base.root) / "ledger.db"
    content = ledger_file.read_bytes()
    *earlier_migrations, last_migration = schema._MIGRATIONS
    monkeypatch.setattr(schema, "_MIGRATIONS", (*earlier_migrations, (*last_migration, "SELECT * FROM missing")))
    with pytest.raises(PeripheralError, match="no such table"):
        released_base.open_api()
    assert ledger_file.read_bytes() == content
