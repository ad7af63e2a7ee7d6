"""The resources of an open base: its directory, ledger, index and system, used by one thread at a time."""

import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from pipeline.errors import PeripheralError
from pipeline.judge.contradictions import find_contradictions
from pipeline.models.spec import parse_model
from pipeline.retrieval import index
from pipeline.settings import load_settings
from pipeline.storage import git
from pipeline.storage.page_tree import PageDirectory
from pipeline.storage.paths import get_state_directory
from pipeline.storage.sqlite import is_corruption_error
from pipeline.systems.heuristic import HeuristicSystem
from pipeline.systems.interface import System
from pipeline.systems.llm import CascadeSystem
from pipeline.systems.loader import load_system
from pipeline.systems.topics import apply_topics
from pipeline.trust.initialization import find_enclosing_base
from pipeline.trust.ledger import LEDGER_FILE, Ledger
from pipeline.trust.tracker import TrustTracker
from pipeline.write.concepts import concept_store

if sys.platform == "linux":
    from pipeline.storage.monitor import MonitoredPageDirectory


class Workspace:
    """`unmetered_system` is the base's system without its language model."""

    def __init__(self, directory: str | Path, model: str | System | None, monitor: bool) -> None:
        start_directory = PageDirectory(directory).root
        root = find_enclosing_base(start_directory)
        if root is None:
            raise PeripheralError(f"{start_directory} is not initialised; run `peripheral init` there")
        self.state_directory = get_state_directory(root)
        self.settings = load_settings(self.state_directory)
        if isinstance(model, str):
            self.settings, model = replace(self.settings, model=parse_model(model)), None
        system = load_system(self.settings.model, self.settings.timeout) if model is None else model
        self._system = apply_topics(system, self.state_directory)
        self.unmetered_system = system.first_stage if isinstance(system, CascadeSystem) else system
        uses_models = self.settings.model.uses_embedded_models and not isinstance(system, HeuristicSystem)
        # A custom system may replace the finder with a method of the same name and signature.
        self._find_contradictions = getattr(system, "find_contradictions", find_contradictions if uses_models else None)
        self.ledger = Ledger(self.state_directory / LEDGER_FILE)
        self.directory = _open_monitored_directory(root) if monitor else PageDirectory(root)
        self.concept_store = concept_store.ConceptStore(self.state_directory)
        self._thread_lock = threading.RLock()
        self._tracker: TrustTracker | None = None

    def close(self) -> None:
        self._close_caches()
        self.ledger.close()
        self.directory.close()

    def run_operation[T](self, operation: Callable[[TrustTracker], T]) -> T:
        """Afterwards, the statements that `operation` made served are checked for conflicts, outside the lock."""
        with self._thread_lock:
            self.ledger.start_operation()
            result = self._run_with_caches(operation)
            self._run_with_caches(lambda tracker: tracker.conflict_detector.check_new_statements())
            return result

    def _run_with_caches[T](self, operation: Callable[[TrustTracker], T]) -> T:
        """The ledger translates its own errors, so a SQLite error here is a cache's. A corrupt cache is rebuilt."""
        try:
            try:
                return operation(self._get_tracker())
            except sqlite3.DatabaseError as error:
                if not is_corruption_error(error):
                    raise
                self._close_caches()
                for file_name in (index.FILE_NAME, concept_store.FILE_NAME):
                    (self.state_directory / file_name).unlink(missing_ok=True)
                return operation(self._get_tracker())
        except sqlite3.Error as error:
            raise PeripheralError(f"cannot use the index in {self.state_directory}: {error}") from None

    def _get_tracker(self) -> TrustTracker:
        if self._tracker is None:
            self._tracker = TrustTracker(
                self.directory,
                self.ledger,
                index.SearchIndex(self.state_directory / index.FILE_NAME),
                self._system,
                FileLock(self.state_directory / "lock"),
                partial(git.find_commit, self.directory.root),
                self._find_contradictions,
            )
        return self._tracker

    def _close_caches(self) -> None:
        if self._tracker:
            self._tracker.close()
        self._tracker = None
        self.concept_store.close()


def _open_monitored_directory(root: Path) -> PageDirectory:
    if sys.platform == "linux":
        # Fails at the user's limit on inotify instances.
        with suppress(OSError):
            return MonitoredPageDirectory(root)
    return PageDirectory(root)
