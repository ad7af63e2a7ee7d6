"""The lifecycle of a run: it holds an exclusive lock, is recorded in the journal, and pauses at a usage limit."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import PeripheralError
from pipeline.ingest.journal import Journal
from pipeline.ingest.usage import BudgetExceededError
from pipeline.models.http_client import ServerError
from pipeline.results import Run

PAUSED_UNTIL_KEY = "parked until"
_DEFAULT_RETRY_AFTER_SECONDS = 15 * 60


def execute_run(state_directory: Path, run: Run, operation: Callable[[Journal], None]) -> Run:
    """Call `operation` and record its outcome in `run`. A run that had no work to do is deleted from the journal."""
    try:
        lock = FileLock(state_directory / "ingest.lock", timeout=0).acquire()
    except Timeout:
        return Run(run.started, "busy", run.kind, note="another run is in progress on this base")
    with lock, closing(Journal(state_directory)) as journal:
        run.id = journal.save_run(run)
        try:
            operation(journal)
            run.status = "finished"
            journal.set_timestamp(PAUSED_UNTIL_KEY, 0)
        except (BudgetExceededError, PeripheralError, OSError) as error:
            run.note = str(error)
            if isinstance(error, BudgetExceededError):
                run.status, run.resumes = "capped", error.resume_time
            elif isinstance(error, ServerError) and error.is_usage_limit:
                run.status, run.resumes = "parked", time.time() + (error.retry_after or _DEFAULT_RETRY_AFTER_SECONDS)
            else:
                run.status = "failed"
                raise
            journal.set_timestamp(PAUSED_UNTIL_KEY, run.resumes)
        finally:
            run.seconds = round(time.time() - run.started, 1)
            if run.status == "finished" and not (run.written or run.checked or run.calls or run.is_news):
                journal.delete_run(run)
            else:
                journal.save_run(run)
    return run.compute_totals()
