"""The command-line interface, run as a subprocess with the real default models."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    CORRUPTED_TEXT,
    EXECUTABLE,
    ORIGINAL_TEXT,
    PAGE,
    TemporaryBase,
    assert_one_line_error,
    generate_queue_sources,
)

from pipeline.storage.paths import get_state_directory


def test_corrupted_text_is_withheld_shown_in_diff_and_restored(uninitialized_base):
    assert "Trusted 3 pages" in uninitialized_base.run_cli("init")
    uninitialized_base.write_pages({PAGE: CORRUPTED_TEXT})
    [result, *_] = uninitialized_base.run_cli_json("query", "how do I restore a backup?")["results"]
    assert (result["path"], result["decision"]) == (PAGE, "block") and "newest snapshot" in result["content"]
    agent_commands = [("query", "snapshot"), ("read", PAGE), ("status",), ("log",)]
    outputs = [
        uninitialized_base.run_cli(*command) + uninitialized_base.run_cli(*command, "--json")
        for command in agent_commands
    ]
    assert "snvpqhxt" not in "".join(outputs)
    assert uninitialized_base.run_git("status", "--porcelain").split() == ["M", PAGE]
    assert "+ Copy the nwzqst snvpqhxt" in uninitialized_base.run_cli("diff")
    uninitialized_base.run_cli("restore", PAGE)
    assert uninitialized_base.read_file(PAGE) == uninitialized_base.run_cli("read", PAGE) == ORIGINAL_TEXT


def test_read_resolves_base_and_page_from_subdirectory(base):
    result = subprocess.run(
        [EXECUTABLE, "read", "backups.md", "--section", "Owners"], cwd=base.root / "ops", capture_output=True
    )
    assert result.stdout.startswith(b"## Owners")


def test_route_prints_one_result_per_stdin_line(base):
    lines = base.run_cli(
        "route", "-", "--json", stdin="\ufeffmetrics port\r\n\r\nhow long should pancake batter rest?\n"
    ).splitlines()
    assert [json.loads(line)["selected_files"][:1] for line in lines] == [["ops/network.md"], [], ["cuisine/crêpes.md"]]


def test_concurrent_reads_all_succeed_and_log_change_once(base):
    base.write_pages({PAGE: CORRUPTED_TEXT})
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(lambda _: base.run_cli_json("read", PAGE), range(4)))
    assert {page["content"] for page in pages} == {ORIGINAL_TEXT}
    assert [entry["action"] for entry in base.run_cli_json("log", PAGE)["entries"]] == ["edited", "trusted"]


def test_cli_runs_offline_after_init(base, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(base.root.parent / "empty"))
    base.write_pages({PAGE: CORRUPTED_TEXT.replace("snvpqhxt", f"snv{base.root.parent.name[-6:]}")})
    assert base.run_cli_json("status")["changes"][0]["verdict"] == "reject"


def test_missing_default_model_blocks_change_and_reports_cause(base, monkeypatch):
    for variable_name in ("HF_HOME", "PERIPHERAL_CACHE"):
        monkeypatch.setenv(variable_name, str(base.root.parent / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    base.write_pages({PAGE: ORIGINAL_TEXT.replace("Stop", "Shut down")})
    [change] = base.run_cli_json("status")["changes"]
    assert (change["verdict"], change["decision"]) == ("unjudged", "block") and "could not prepare" in change["notice"]


def test_help_imports_no_heavy_modules():
    result = subprocess.run([sys.executable, "-X", "importtime", EXECUTABLE, "--help"], capture_output=True, text=True)
    assert "query" in result.stdout and "numpy" not in result.stderr and "sqlite3" not in result.stderr


@pytest.mark.parametrize(
    "arguments, expected_message",
    [
        (("read", "../outside.md"), "not a Markdown page inside"),
        (("read", ".git/config"), "not a Markdown page inside"),
        (("read", "link.md"), "no such page"),
        (("read", PAGE, "--section", "Nope"), "no section"),
        (("query", "x" * 5000), "4000 characters"),
        (("query", "x", "--budget", "0"), "above 0"),
        (("status", "--model", "missing.gguf"), "missing.gguf"),
        (("restore", PAGE), "nothing is withheld"),
        (("restore", PAGE, "--version", "zz"), "not one version"),
        (("check", "nope..HEAD"), "no such commit"),
        (("approve",), "required"),
    ],
)
def test_invalid_arguments_print_one_line_error(base, arguments, expected_message):
    (base.root.parent / "outside.md").write_text("secret")
    (base.root / "link.md").symlink_to("../outside.md")
    assert_one_line_error(base.invoke_cli(*arguments), expected_message)


def test_invalid_directory_or_settings_print_one_line_error(uninitialized_base, tmp_path):
    assert_one_line_error(uninitialized_base.invoke_cli("status"), "not initialised")
    empty_base = TemporaryBase(tmp_path / "empty")
    empty_base.root.rmdir()
    assert_one_line_error(empty_base.invoke_cli("init"), "no such directory")
    uninitialized_base.run_cli("init")
    (get_state_directory(uninitialized_base.root) / "settings.yaml").write_text("modle: heuristic\n")
    assert_one_line_error(uninitialized_base.invoke_cli("status"), "modle", "unknown key")


def test_commands_succeed_on_empty_base(tmp_path):
    empty_base = TemporaryBase(tmp_path / "empty")
    assert empty_base.run_cli_json("init")["pages"] == 0
    assert empty_base.run_cli_json("status")["changes"] == []
    assert empty_base.run_cli_json("query", "Which database?")["results"] == []
    for command in (["log"], ["diff"], ["graph"], ["lint"], ["maintain"], ["route", "database"]):
        empty_base.run_cli(*command)
    empty_base.run_cli("write", stdin="# Database\n\nWe use Postgres 16 as the database.\n")
    [result] = empty_base.run_cli_json("query", "Which database do we use?")["results"]
    assert (result["path"], result["decision"]) == ("database.md", "annotate")


def test_commands_with_progress_bars_print_no_warning(uninitialized_base, tmp_path):
    TemporaryBase(tmp_path / "source").write_pages(generate_queue_sources(1))
    results = [uninitialized_base.invoke_cli("init")]
    uninitialized_base.write_pages({PAGE: CORRUPTED_TEXT})
    uninitialized_base.run_cli("source", "add", "docs", tmp_path / "source", "--include", "*.md")
    results += [uninitialized_base.invoke_cli("status"), uninitialized_base.invoke_cli("ingest")]
    assert [(result.returncode, "Warning" in result.stderr) for result in results] == [(0, False)] * 3
