"""Ingest's commits run the user's hooks as any other commit would, and never wait for input."""

import os
import pty
import subprocess

import pytest
from support import EXECUTABLE, HARBOUR, ScriptedSystem


@pytest.fixture
def install_hook(base, source_directory, write_settings):
    write_settings(model="heuristic")
    source_directory.write_pages({"harbour.md": HARBOUR})

    def install_pre_commit_hook(script):
        base.write_pages({".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n"})
        (base.root / ".git/hooks/pre-commit").chmod(0o755)

    return install_pre_commit_hook


def test_hook_sees_pages_through_its_own_patterns(base, install_hook):
    install_hook("git diff --cached -- '*.md' | grep -q 'dead letter' && echo 'secret found' >&2 && exit 1; exit 0")
    with base.open_api(ScriptedSystem()) as api:
        assert "secret found" in api.ingest().note
    assert "Ingest" not in base.run_git("log")


def test_hook_that_prompts_fails_without_waiting(base, install_hook):
    install_hook("read answer < /dev/tty")
    controller_descriptor, terminal_descriptor = pty.openpty()
    try:
        result = subprocess.run(
            [EXECUTABLE, "ingest", "--kb", base.root],
            # Opening a terminal in a new session makes it the controlling terminal.
            start_new_session=True,
            preexec_fn=lambda: os.open(os.ttyname(terminal_descriptor), os.O_RDWR),
            capture_output=True,
            text=True,
            timeout=60,
        )
    finally:
        os.close(controller_descriptor)
        os.close(terminal_descriptor)
    assert "written but not committed" in result.stdout
    assert not list(base.root.glob(".git/*.lock"))


def test_hook_that_hangs_is_stopped_and_next_run_commits(base, install_hook, monkeypatch):
    install_hook("sleep 60")
    with base.open_api(ScriptedSystem()) as api:
        with monkeypatch.context() as patch:
            patch.setattr("pipeline.ingest.commit._TIMEOUT_SECONDS", 0.5)
            assert "did not finish" in api.ingest().note
        assert not list(base.root.glob(".git/*.lock"))
        install_hook("true")
        api.ingest()
    assert not base.run_git("status", "--porcelain")
