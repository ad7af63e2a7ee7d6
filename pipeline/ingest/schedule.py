"""Installs a system timer that runs `peripheral scheduled-run` every `POLL_MINUTES` minutes."""

import json
import logging
import os
import plistlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from pipeline.errors import PeripheralError
from pipeline.results import Timer
from pipeline.storage.files import write_atomically

log = logging.getLogger(__name__)

TIMER_FILE = "timer.json"
LOG_FILE = "timer.log"
POLL_MINUTES = 5
# Without lingering, systemd stops a user's timers when their last session ends.
_LINGER_COMMAND = ["loginctl", "--no-ask-password", "enable-linger"]
_PATH_VARIABLES = "PERIPHERAL_HOME", "PERIPHERAL_CACHE"
_INHERITED_VARIABLES = *_PATH_VARIABLES, "XDG_DATA_HOME", "XDG_CACHE_HOME", "PATH"


def configure_timer(root: Path, state_directory: Path, every_minutes: int | None, dry_run: bool) -> Timer:
    """Install the timer, or uninstall it if `every_minutes` is None or 0."""
    name = f"peripheral-{state_directory.name[:12]}"
    command = [sys.executable, "-P", "-m", "pipeline.cli", "scheduled-run", str(state_directory)]
    if not "".join(command).isprintable():
        raise PeripheralError(f"a path in the timer command contains a line break or a control character: {command!r}")
    timer = _build_platform_timer(name, command, state_directory / LOG_FILE, bool(every_minutes))
    if dry_run:
        return timer
    if every_minutes:
        environment = {key: os.environ[key] for key in _INHERITED_VARIABLES if key in os.environ}
        environment |= {
            key: os.path.abspath(os.path.expanduser(environment[key]))
            for key in _PATH_VARIABLES
            if environment.get(key)
        }
        config = {"root": str(root), "every_minutes": every_minutes, "environment": environment}
        write_atomically(state_directory / TIMER_FILE, json.dumps(config, indent=1).encode())
        for file, text in timer.files.items():
            write_atomically(Path(file), text.encode())
    for stop_command in timer.stop if not every_minutes or timer.system == "launchd" else ():
        _run_command(stop_command, timer.stdin, check=timer.system == "cron")
    for start_command in timer.start if every_minutes else ():
        if _run_command(start_command, timer.stdin, check=start_command != _LINGER_COMMAND).returncode:
            log.warning("The timer stops at logout unless an administrator runs `loginctl enable-linger` for this user")
    for file in [*timer.files, str(state_directory / TIMER_FILE)] if not every_minutes else ():
        Path(file).unlink(missing_ok=True)
    return timer


def _build_platform_timer(name: str, command: list[str], log_file: Path, is_enabled: bool) -> Timer:
    if sys.platform == "darwin":
        return build_launchd_timer(name, command, log_file, os.getuid())
    if sys.platform == "win32":
        return build_task_scheduler_timer(name, command)
    if shutil.which("systemctl") and not _run_command(["systemctl", "--user", "show-environment"]).returncode:
        return build_systemd_timer(name, command)
    if not shutil.which("crontab"):
        raise PeripheralError("neither systemd nor cron is available; run `peripheral ingest` from another scheduler")
    result = _run_command(["crontab", "-l"])
    if result.returncode and "no crontab" not in result.stderr.lower() and "no such file" not in result.stderr.lower():
        raise PeripheralError(f"cannot read the crontab, so it was not modified: {result.stderr.strip()}")
    lines = [line for line in result.stdout.splitlines() if not line.endswith(f"# {name}")]
    if is_enabled:
        # In a crontab, an unescaped percent sign terminates the command.
        shell_command = f"{shlex.join(command)} 2>> {shlex.quote(str(log_file))}"
        lines.append(f"*/{POLL_MINUTES} * * * * {shell_command} # {name}".replace("%", r"\%"))
    crontab = "".join(f"{line}\n" for line in lines)
    return Timer("cron", start=[["crontab", "-"]], stop=[["crontab", "-"]], stdin=crontab)


def build_systemd_timer(name: str, command: list[str]) -> Timer:
    directory = platformdirs.user_config_path("systemd") / "user"
    quoted_command = " ".join(json.dumps(argument, ensure_ascii=False) for argument in command)
    escaped_command = quoted_command.replace("%", "%%").replace("$", "$$")
    service = f"[Unit]\nDescription=Peripheral ingest\n\n[Service]\nType=oneshot\nExecStart={escaped_command}\n"
    files = {
        f"{directory / name}.service": service,
        f"{directory / name}.timer": f"[Timer]\nOnCalendar=*:0/{POLL_MINUTES}\n\n[Install]\nWantedBy=timers.target\n",
    }
    systemctl = ["systemctl", "--user"]
    start_commands = [[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", f"{name}.timer"]]
    start_commands += [_LINGER_COMMAND] if shutil.which("loginctl") else []
    return Timer("systemd", files, start_commands, [[*systemctl, "disable", "--now", f"{name}.timer"]])


def build_launchd_timer(name: str, command: list[str], log_file: Path, user_id: int) -> Timer:
    file = str(Path.home() / "Library" / "LaunchAgents" / f"{name}.plist")
    job = {"Label": name, "ProgramArguments": command, "StartInterval": 60 * POLL_MINUTES}
    plist = plistlib.dumps(job | {"StandardErrorPath": str(log_file)}).decode()
    start_command = ["launchctl", "bootstrap", f"gui/{user_id}", file]
    stop_command = ["launchctl", "bootout", f"gui/{user_id}/{name}"]
    return Timer("launchd", {file: plist}, [start_command], [stop_command])


def build_task_scheduler_timer(name: str, command: list[str]) -> Timer:
    interval = ["/SC", "MINUTE", "/MO", str(POLL_MINUTES)]
    start_command = ["schtasks", "/Create", "/F", "/TN", name, *interval, "/TR", subprocess.list2cmdline(command)]
    return Timer("Task Scheduler", start=[start_command], stop=[["schtasks", "/Delete", "/F", "/TN", name]])


def _run_command(command: list[str], stdin: str = "", check: bool = False) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="surrogateescape", check=False)
    if check and result.returncode:
        raise PeripheralError(f"{command[0]} failed: {result.stderr.strip()}")
    return result
