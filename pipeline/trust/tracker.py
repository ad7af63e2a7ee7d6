"""`TrustTracker.refresh`: the entry point that brings the ledger and the index up to date with the files."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pipeline.errors import ModelError, UnreadablePageError
from pipeline.progress import create_progress_bar
from pipeline.retrieval.corpus import CorpusView
from pipeline.retrieval.index import SearchIndex
from pipeline.storage.files import compute_hash
from pipeline.storage.git import Commit
from pipeline.storage.page_tree import PageTree, try_read_page
from pipeline.systems.interface import System
from pipeline.trust.change_detection import ChangeDetector, Scan
from pipeline.trust.conflict_detection import ConflictDetector, ContradictionFinder
from pipeline.trust.conflicts import get_conflicting_paths
from pipeline.trust.evaluation import Origin, build_unjudged_outcome, evaluate_change, record_outcome
from pipeline.trust.evidence_filter import EvidenceFilter
from pipeline.trust.ledger import Ledger
from pipeline.trust.outcome import Outcome
from pipeline.trust.records import UNREADABLE, PageRecord


@dataclass
class View:
    """The base after a refresh. The index is synchronized when `corpus` is first used."""

    tracker: TrustTracker
    scan: Scan

    @cached_property
    def corpus(self) -> CorpusView:
        return self.tracker.open_corpus()


class TrustTracker:
    """`lock` is acquired for one page at a time, so each change is judged once and a long run blocks no other."""

    def __init__(
        self,
        tree: PageTree,
        ledger: Ledger,
        index: SearchIndex,
        system: System,
        lock: AbstractContextManager[object] | None = None,
        find_commit: Callable[[str, str], Commit | None] = lambda path, text: None,
        find_contradictions: ContradictionFinder | None = None,
    ) -> None:
        self.tree, self.ledger, self.system = tree, ledger, system
        self.lock = lock or nullcontext()
        self._index, self._find_commit = index, find_commit
        self._detector = ChangeDetector(tree, ledger, self.lock)
        self.conflict_detector = ConflictDetector(ledger, self.open_corpus, find_contradictions)
        self._evidence_filter = EvidenceFilter(ledger, partial(try_read_page, tree))
        self._indexed_version: tuple[int, int] | None = None

    def close(self) -> None:
        self._index.close()

    def refresh(self, paths: Iterable[str] | None = None, previous: View | None = None) -> View:
        """Detect changes, and judge those of `paths`, or all of them if `paths` is None.

        With `previous`, its scan is reused and the tree is not walked again.
        """
        scan = previous.scan if previous else self._detector.scan_tree()
        if paths is not None:
            self._judge_pending_changes(scan, paths)
        # Judging one page can make another pending again.
        while paths is None and scan.pending:
            self._judge_pending_changes(scan, scan.pending)
        return View(self, scan)

    def refresh_conflicts(self, view: View, paths: Iterable[str]) -> None:
        """Judge the pending changes of the pages that conflict with `paths`, and check all newly served statements."""
        if view.scan.pending:
            self.refresh({other for path in paths for other in get_conflicting_paths(self.ledger, path)}, view)
        self.conflict_detector.check_new_statements()

    def open_corpus(self) -> CorpusView:
        """The served text as the ledger has it, with no walk of the tree."""
        if self._indexed_version != (ledger_version := self.ledger.get_data_version()):
            self._index.sync_pages(self.ledger.get_served_hashes(), self.ledger.get_served_text)
            self._indexed_version = ledger_version
        self._evidence_filter.invalidate_cache()
        return CorpusView(self._index, self.ledger.get_served_text, self._evidence_filter.is_evidence)

    def _judge_pending_changes(self, scan: Scan, paths: Iterable[str]) -> None:
        if not (pending_paths := sorted(scan.pending.intersection(paths))):
            return
        corpus = self.open_corpus()
        with create_progress_bar("Judging", len(pending_paths), "page") as progress_bar:
            for path in pending_paths:
                with self.lock:
                    scan.pending.discard(path)
                    self._judge_page(scan, corpus, path)
                progress_bar.update()

    def _judge_page(self, scan: Scan, corpus: CorpusView, path: str) -> None:
        previous, text = self.ledger.get_record(path), None
        try:
            text = self.tree.read_page(path)
            if previous and previous.seen == compute_hash(text) and not previous.retry:
                return
            outcome = evaluate_change(self.ledger, corpus, path, text, Origin(self.system, scan.model_error))
        except (UnreadablePageError, ModelError) as error:
            outcome = build_unjudged_outcome(self.ledger, previous, error)
            if isinstance(error, ModelError):
                scan.model_error = error if error.affects_all_inputs else None
        self._record_change(scan, path, previous, text, outcome)

    def _record_change(
        self, scan: Scan, path: str, previous: PageRecord | None, text: str | None, outcome: Outcome
    ) -> None:
        is_changed = not previous or previous.seen != (UNREADABLE if text is None else compute_hash(text))
        commit = self._find_commit(path, text) if is_changed and text is not None else None
        with self.ledger.begin_transaction():
            record = record_outcome(self.ledger, path, outcome, text, scan.stamps[path])
            if is_changed or (previous and (previous.verdict, previous.served) != (record.verdict, record.served)):
                details = {"commit": commit.id, "author": commit.author, "message": commit.message} if commit else {}
                event = self.ledger.log_event("edited" if previous and previous.seen else "created", record, **details)
                rename_event = scan.events.get(path)
                scan.events[path] = rename_event if rename_event and rename_event.old_path else event
            if is_changed:
                self._requeue_contradicted_pages(scan, path)
        self._evidence_filter.invalidate_cache(path)

    def _requeue_contradicted_pages(self, scan: Scan, changed_path: str) -> None:
        """An edit that was blocked because `changed_path` contradicted it may be correct now."""
        for record in self.ledger.get_blocked_records():
            blocked = (finding for finding in record.findings if finding.decision == "block")
            cites_page = any(sentence.path == changed_path for finding in blocked for sentence in finding.evidence)
            if cites_page and record.path != changed_path and record.path in scan.stamps:
                self.ledger.save_record(replace(record, retry=True))
                scan.pending.add(record.path)
