import os
import plistlib
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import HARBOUR

from pipeline.ingest import schedule
from pipeline.ingest.journal import Journal
from pipeline.ingest.runs import PAUSED_UNTIL_KEY
from pipeline.storage.paths import get_state_directory

MOCK_CRONTAB_SCRIPT = '#!/bin/sh\nif [ "$1" = -l ]; then cat "$0.table"; else cat > "$0.table"; fi\n'


@pytest.fixture
def install_mock_programs(tmp_path, monkeypatch):
    """A function that puts mock scheduler programs first on PATH, so that no real timer is installed."""
    bin_directory = tmp_path / "bin"
    bin_directory.mkdir()
    monkeypatch.setenv("PATH", f"{bin_directory}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def install_scripts(**scripts):
        for name, script in scripts.items():
            (bin_directory / name).write_text(script)
            (bin_directory / name).chmod(0o755)
        return bin_directory

    return install_scripts


def test_cron_job_runs_ingest_when_due_and_after_pause_expires(
    base, source_directory, install_mock_programs, write_settings
):
    write_settings(model="heuristic")
    crontab_file = install_mock_programs(systemctl="#!/bin/sh\nexit 1\n", crontab=MOCK_CRONTAB_SCRIPT) / "crontab.table"
    crontab_file.write_text("0 3 * * * backup\n")
    base.run_cli("schedule")
    base.run_cli("schedule", "--every", "120")
    existing_entry, ingest_entry = crontab_file.read_text().splitlines()
    assert (existing_entry, ingest_entry.split()[0]) == ("0 3 * * * backup", "*/5")

    def is_updated_by_cron_run(lease_seconds):
        source_directory.write_pages({"harbour.md": HARBOUR.replace("45", str(lease_seconds))})
        subprocess.run(ingest_entry.split(maxsplit=5)[5], shell=True, check=True, env={"PATH": "/usr/bin:/bin"})
        return f"{lease_seconds} seconds" in base.read_file("project/harbour.md")

    assert is_updated_by_cron_run(50) and not is_updated_by_cron_run(60)
    with closing(Journal(get_state_directory(base.root))) as journal:
        journal.set_timestamp(PAUSED_UNTIL_KEY, time.time() + 600)
        assert not is_updated_by_cron_run(60)
        journal.set_timestamp(PAUSED_UNTIL_KEY, time.time() - 1)
        assert is_updated_by_cron_run(60)
    base.run_cli("schedule", "--remove")
    assert crontab_file.read_text() == "0 3 * * * backup\n"


def test_systemd_timer_is_installed_and_removed(base, source_directory, install_mock_programs, tmp_path):
    logging_script = '#!/bin/sh\necho "$@" >> "$0.log"\n'
    log_file = install_mock_programs(systemctl=logging_script, loginctl=logging_script) / "systemctl.log"
    base.run_cli("schedule", "--dry-run")
    assert not (tmp_path / "config").exists()
    base.run_cli("schedule")
    unit_directory = tmp_path / "config/systemd/user"
    assert sorted(file.suffix for file in unit_directory.iterdir()) == [".service", ".timer"]
    assert "enable --now" in log_file.read_text() and "enable-linger" in log_file.with_stem("loginctl").read_text()
    install_mock_programs(loginctl="#!/bin/sh\nexit 1\n")
    result = base.invoke_cli("schedule")
    assert result.returncode == 0 and "stops at logout" in result.stderr
    base.run_cli("schedule", "--remove")
    assert not list(unit_directory.iterdir()) and "disable --now" in log_file.read_text()


def test_command_arguments_are_escaped_for_each_scheduler():
    command = ["/opt/my python", "100% $HOME <a&b>"]
    systemd_units = "".join(schedule.build_systemd_timer("job", command).files.values())
    assert '"/opt/my python" "100%% $$HOME <a&b>"' in systemd_units
    [plist] = schedule.build_launchd_timer("job", command, Path("/state/timer.log"), 501).files.values()
    assert plistlib.loads(plist.encode())["StandardErrorPath"] == "/state/timer.log"
    assert plistlib.loads(plist.encode())["ProgramArguments"] == command
    assert schedule.build_task_scheduler_timer("job", command).start[0][-1] == '"/opt/my python" "100% $HOME <a&b>"'
