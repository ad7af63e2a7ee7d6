"""Fault injection: SIGKILL, a full disk and concurrent access, in forked processes with a scripted judge."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
from random import Random

import pytest
from support import HARBOUR, ORIGINAL_TEXT, PAGE, PAGES, ScriptedSystem, TemporaryBase, generate_queue_sources

from pipeline import PeripheralError, init
from pipeline.storage.paths import get_state_directory

PARTLY_BLOCKED_TEXT = ORIGINAL_TEXT.replace("newest", "BAD") + "\nA fine remark.\n"
NOTE = "Tapes go off site."
KILLS_PER_COMMAND = 50
FILE_SYSTEM_CALLS = ("replace", "rename", "fsync", "mkdir")
FORK_CONTEXT = multiprocessing.get_context("fork")


def start_process(target, *arguments):
    process = FORK_CONTEXT.Process(target=target, args=arguments)
    process.start()
    return process


def wait_for_exit_code(process):
    process.join()
    return process.exitcode


class Scenario:
    """A base with a blocked edit and a modified source, on which `command` runs. `restore_snapshot` resets it."""

    def __init__(self, parent_directory, command):
        self.directory = parent_directory / "scenario"
        self.command = command
        self.base = TemporaryBase(self.directory / "kb")
        source = TemporaryBase(self.directory / "project")
        self.base.write_pages(PAGES)
        self.base.commit_all()
        if command != "init":
            init(self.base.root, "heuristic")
            source.write_pages({"harbour.md": HARBOUR, "short.md": "# Short\n\nIt has 3 parts.\n"})
            with self.base.open_api(ScriptedSystem()) as kb:
                kb.add_source("project", source.root, ["*.md"])
                kb.ingest()
            source.write_pages({"harbour.md": HARBOUR.replace("45", "60"), "short.md": "# Short\n\nIt has 4 parts.\n"})
            source.write_pages(generate_queue_sources(4))
            self.base.write_pages({PAGE: PARTLY_BLOCKED_TEXT})
        shutil.copytree(self.directory, parent_directory / "snapshot")

    def restore_snapshot(self):
        shutil.rmtree(self.directory)
        shutil.copytree(self.directory.with_name("snapshot"), self.directory)

    def run_command(self):
        if self.command == "init":
            return init(self.base.root, "heuristic")
        with self.base.open_api(ScriptedSystem()) as kb:
            return kb.write(NOTE, PAGE, "Owners") if self.command == "write" else getattr(kb, self.command)()

    def assert_recovers(self):
        if self.command == "init":
            assert self.run_command().pages == len(PAGES)
            self.base.write_pages({PAGE: PARTLY_BLOCKED_TEXT})
        with self.base.open_api(ScriptedSystem()) as kb:
            assert "BAD" not in kb.read(PAGE).content
            self.run_command()
            page = kb.read(PAGE)
            assert page.decision == "block" and "newest snapshot" in page.content and "A fine remark." in page.content
            assert self.base.read_file(PAGE).replace(f"\n{NOTE}\n", "") == PARTLY_BLOCKED_TEXT
            assert page.content.count(NOTE) == (self.command == "write")
            if self.command == "ingest":
                self._assert_ingested(kb)

    def _assert_ingested(self, kb):
        # The git subprocess of a killed run may still be running.
        for _ in range(100):
            if not kb.ingest().note:
                break
            time.sleep(0.05)
        pages = [kb.read(f"project/{file.name}") for file in sorted((self.base.root / "project").glob("*.md"))]
        assert [page.decision for page in pages] == ["serve"] * 6
        assert pages[0].content.endswith(HARBOUR.replace("45", "60"))
        assert pages[-1].content.endswith("# Project: short notes\n\n## Short\n\nIt has 4 parts.\n")
        assert self.base.run_git("status", "--porcelain", "*.md").split() == ["M", PAGE]


@pytest.fixture(params=["init", "status", "write", "ingest"])
def scenario(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PERIPHERAL_HOME", str(tmp_path / "scenario" / "home"))
    return Scenario(tmp_path, request.param)


def run_until_killed(scenario, kill_step, step_count):
    """Run the command, count its steps in `step_count`, and send SIGKILL to this process after step `kill_step`.

    A step is a call into SQLite or the operating system, because only those calls change persistent state.
    """
    step_counter = itertools.count(1)

    def count_step(frame, event, function):
        module_name = getattr(function, "__module__", None) or type(getattr(function, "__self__", None)).__module__
        if event == "c_return" and (module_name == "sqlite3" or function.__name__ in FILE_SYSTEM_CALLS):
            step_count.value = next(step_counter) if module_name != "builtins" else step_count.value
            if step_count.value == kill_step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count_step)
    scenario.run_command()


def test_sigkill_at_random_step_loses_no_data_and_serves_no_blocked_text(scenario):
    step_count = FORK_CONTEXT.RawValue("i")
    assert wait_for_exit_code(start_process(run_until_killed, scenario, -1, step_count)) == 0
    exit_codes = []
    for kill_step in Random(0).choices(range(1, step_count.value + 1), k=KILLS_PER_COMMAND):
        scenario.restore_snapshot()
        process = start_process(run_until_killed, scenario, kill_step, FORK_CONTEXT.RawValue("i"))
        exit_codes.append(wait_for_exit_code(process))
        scenario.assert_recovers()
    assert exit_codes.count(-signal.SIGKILL) >= KILLS_PER_COMMAND - 2


def run_with_file_size_limit(scenario, max_file_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        scenario.run_command()
    except PeripheralError, OSError:
        os._exit(2)


def test_full_disk_raises_error_and_loses_no_data(scenario):
    exit_codes = []
    for max_file_bytes in (0, 100, 5_000, 20_000, 50_000):
        scenario.restore_snapshot()
        exit_codes.append(wait_for_exit_code(start_process(run_with_file_size_limit, scenario, max_file_bytes)))
        scenario.assert_recovers()
    assert exit_codes[0] == 2 and set(exit_codes) <= {0, 2}


def write_notes(base, writer_index):
    with base.open_api(ScriptedSystem()) as kb:
        for note_index in range(6):
            assert kb.write(f"Writer {writer_index} made note {note_index}.", PAGE).status == "written"
            assert kb.write(f"Writer {writer_index} made a BAD note.", PAGE).status == "refused"


def poll_page(base):
    with base.open_api(ScriptedSystem()) as kb:
        note_count = 0
        for _ in range(6):
            content = kb.read(PAGE).content
            assert "newest snapshot" in content and "BAD" not in content + repr([kb.status(), kb.log()])
            assert content.count("Writer") >= note_count
            note_count = content.count("Writer")
            time.sleep(0.2)


def test_32_readers_and_8_writers_stay_consistent(uninitialized_base):
    init(uninitialized_base.root, "heuristic")
    uninitialized_base.write_pages({PAGE: PARTLY_BLOCKED_TEXT})
    writers = [start_process(write_notes, uninitialized_base, writer_index) for writer_index in range(8)]
    readers = [start_process(poll_page, uninitialized_base) for _ in range(32)]
    assert list(map(wait_for_exit_code, writers + readers)) == [0] * 40
    final_text = uninitialized_base.read_file(PAGE)
    assert final_text.startswith(PARTLY_BLOCKED_TEXT) and final_text.count("Writer") == 48


def test_corrupt_concept_database_is_rebuilt_and_corrupt_ingest_journal_raises(base):
    state_directory = get_state_directory(base.root)
    for file_name in ("concepts-1.db", "ingest.db"):
        (state_directory / file_name).write_bytes(b"not a database" * 100)
    with base.open_api() as kb:
        assert kb.query("restore a backup").results[0].path == PAGE
        with pytest.raises(PeripheralError, match=r"ingest\.db.*delete it"):
            kb.runs()
