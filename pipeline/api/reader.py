"""The reading methods of `KnowledgeBase`. Commands that need only these skip importing the write path."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Self

from pipeline.api.query import DEFAULT_BUDGET, answer_query
from pipeline.api.routing import route_query
from pipeline.api.workspace import Workspace
from pipeline.errors import PeripheralError
from pipeline.judge.default import prepare_models
from pipeline.markdown import sections
from pipeline.results import Answer, Conflict, LogEntry, Page, Status
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.systems.interface import System
from pipeline.trust.conflicts import list_conflicts
from pipeline.trust.history import get_log_entries, list_changes
from pipeline.trust.notices import build_page
from pipeline.trust.outdated_text import get_full_notice, list_outdated_pages
from pipeline.trust.past_versions import load_version
from pipeline.trust.records import PageRecord
from pipeline.trust.snapshot import open_snapshot, parse_end_time
from pipeline.trust.tracker import TrustTracker


class KnowledgeBaseReader:
    def __init__(self, folder: str | Path = ".", model: str | System | None = None, monitor: bool = False) -> None:
        """With `monitor`, a long-running process on Linux walks the directory only after an inotify event."""
        self._workspace = Workspace(folder, model, monitor)
        self._ledger, self._directory = self._workspace.ledger, self._workspace.directory
        self._settings, self._run_operation = self._workspace.settings, self._workspace.run_operation
        self.root = self._directory.root

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._workspace.close()

    def prepare(self) -> int:
        """Complete the index and convert the models, so that no later call waits for them. Returns the page count."""

        def prepare_base(tracker: TrustTracker) -> int:
            corpus = tracker.open_corpus()
            if self._settings.model.uses_embedded_models:
                embed_missing_passages(corpus)
                prepare_models()
            return len(self._ledger.get_stamps())

        return self._run_operation(prepare_base)

    def query(self, text: str, budget: int = DEFAULT_BUDGET, as_of: str | None = None) -> Answer:
        """The passages that answer `text`, within about `budget` tokens, as served now or at the ISO date `as_of`."""
        stale_days, concept_store = self._settings.stale_days, self._workspace.concept_store

        def search_base(tracker: TrustTracker) -> Answer:
            with nullcontext(tracker) if as_of is None else open_snapshot(tracker, parse_end_time(as_of)) as searched:
                return answer_query(searched, text, budget, stale_days, concept_store)

        return self._run_operation(search_base)

    def route(self, queries: Iterable[str]) -> list[list[str]]:
        """The ranked pages for each query; none for a blank one."""
        texts = list(queries)

        def route_all(tracker: TrustTracker) -> list[list[str]]:
            view = tracker.refresh(paths=())
            routed = (route_query(tracker, view, text).records if text.strip() else [] for text in texts)
            return [[record.path for record in records if record.seen] for records in routed]

        return self._run_operation(route_all)

    def read(self, path: str, section: str | None = None, outline: bool = False, version: str | None = None) -> Page:
        """The page as served now, or as it was served when its file was `version` of the log."""

        def read_page(tracker: TrustTracker) -> Page:
            record = self._get_current_record(tracker, path)
            if version is not None:
                record, text = load_version(self._ledger, record.path, version)
            elif record.seen is not None:
                text = self._ledger.get_text(record.served)
            elif record.decision == "serve":
                raise PeripheralError(f"{record.path} was deleted")
            else:
                return build_page(record, "")
            content = sections.extract_section(text, section) if section else text
            notice = get_full_notice(self._ledger, record.path, text, content, self._settings.stale_days)
            return build_page(record, sections.format_outline(content) if outline else content, notice)

        return self._run_operation(read_page)

    def titles(self) -> dict[str, str]:
        """The title of every served page, by path."""

        def get_titles(tracker: TrustTracker) -> dict[str, str]:
            titles, existing_paths = tracker.refresh().corpus.index.get_titles(), self._ledger.get_stamps()
            return {path: title for path, title in sorted(titles.items()) if path in existing_paths}

        return self._run_operation(get_titles)

    def status(self) -> Status:
        """Judge what changed. Lists that, every page that is still annotated or blocked, and those out of date."""

        def get_status(tracker: TrustTracker) -> Status:
            events = tracker.refresh().scan.events
            tracker.conflict_detector.check_new_statements()
            return Status(
                list_changes(self._ledger, events), list_outdated_pages(self._ledger, self._settings.stale_days)
            )

        return self._run_operation(get_status)

    def conflicts(self) -> list[Conflict]:
        """Compare every served statement with the base. Most certain first; the model sees only new pairs."""

        def find_conflicts(tracker: TrustTracker) -> list[Conflict]:
            tracker.refresh()
            tracker.conflict_detector.check_all_statements()
            return list_conflicts(self._ledger)

        return self._run_operation(find_conflicts)

    def log(self, path: str | None = None, limit: int = 50) -> list[LogEntry]:
        """Newest first. A commit message that could repeat a withheld edit is omitted."""
        page_path = None if path is None else self._directory.resolve_page_path(path)

        def get_entries(tracker: TrustTracker) -> list[LogEntry]:
            tracker.refresh([page_path] if page_path else None)
            return get_log_entries(self._ledger, page_path, limit)

        return self._run_operation(get_entries)

    def _get_current_record(self, tracker: TrustTracker, path: str) -> PageRecord:
        page_path = self._directory.resolve_page_path(path)
        tracker.refresh_conflicts(tracker.refresh([page_path]), [page_path])
        if (record := self._ledger.get_record(page_path)) is None:
            raise PeripheralError(f"no such page: {page_path}")
        return record
