"""The timer's command: runs ingest when its interval has elapsed or a limit has reset, and audit once per day."""

import json
import os
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.ingest.journal import Journal
from pipeline.ingest.runs import PAUSED_UNTIL_KEY
from pipeline.ingest.schedule import TIMER_FILE

API_KEYS_FILE = "keys.env"
_SECONDS_PER_DAY = 86400


def execute_command(arguments: Namespace) -> int:
    _run_due_jobs(Path(arguments.state_directory))
    return 0


def _run_due_jobs(state_directory: Path) -> None:
    timer_config = json.loads((state_directory / TIMER_FILE).read_bytes())
    with closing(Journal(state_directory)) as journal:
        now = time.time()
        paused_until = journal.get_timestamp(PAUSED_UNTIL_KEY)
        # A killed run never sets the "tick" timestamp, so the next invocation resumes it.
        if now < (paused_until or journal.get_timestamp("tick") + 60 * timer_config["every_minutes"]):
            return
        os.environ |= timer_config["environment"] | _load_api_keys(state_directory / API_KEYS_FILE)

        with KnowledgeBase(timer_config["root"]) as base:
            try:
                run = base.ingest()
            except Exception:
                journal.set_timestamp(PAUSED_UNTIL_KEY, 0)
                journal.set_timestamp("tick")
                raise
            journal.set_timestamp("tick")
            if run.status == "finished" and now > journal.get_timestamp("audit") + _SECONDS_PER_DAY:
                journal.set_timestamp("audit")
                base.audit()


def _load_api_keys(file: Path) -> dict[str, str]:
    """A timer does not inherit the shell's environment variables, so API keys are read from `file`."""
    from dotenv import dotenv_values

    return {name: value for name, value in dotenv_values(file, encoding="utf-8-sig").items() if value}
