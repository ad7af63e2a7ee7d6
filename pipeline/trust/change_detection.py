"""Finds the pages whose files differ from the ledger, and records renames and deletions."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from pipeline.errors import ModelError
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import PageDirectory, PageTree, try_read_page
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import UNREADABLE, LogEvent
from pipeline.trust.renames import match_renames


@dataclass
class Scan:
    """One walk of the tree, updated as its pages are judged.

    `pending` holds the pages that differ from their last judged version, and `events` what was logged since the walk.
    `model_error` is a failure that would recur for every other page.
    """

    stamps: dict[str, str]
    pending: set[str] = field(default_factory=set)
    events: dict[str, LogEvent] = field(default_factory=dict)
    model_error: ModelError | None = None


class ChangeDetector:
    def __init__(self, tree: PageTree, ledger: Ledger, lock: AbstractContextManager[object]) -> None:
        self._tree, self._ledger, self._lock = tree, ledger, lock
        self._cached_stamps: tuple[tuple[int, int], dict[str, str]] | None = None
        # A monitored directory returns the same stamps object until the kernel reports a change in it.
        self._last_clean_scan: tuple[dict[str, str], tuple[int, int]] | None = None

    def scan_tree(self) -> Scan:
        """Record renames and deletions, which need no model, and find the pages to judge."""
        scan = Scan(self._get_tree_stamps())
        if self._is_unchanged(scan.stamps):
            return scan
        if self._may_have_moves(scan):
            with self._lock:
                scan = Scan(self._get_tree_stamps())
                self._record_moves(scan)
        ledger_version, ledger_stamps = self._ledger.get_data_version(), self._get_ledger_stamps()
        stamp_updates = []
        for path in [path for path, stamp in scan.stamps.items() if not stamp or stamp != ledger_stamps.get(path)]:
            record = self._ledger.get_record(path)
            if record is None or record.retry or record.seen != self._hash_file(path):
                scan.pending.add(path)
            elif scan.stamps[path] and record.seen:
                stamp_updates.append((path, record.seen, scan.stamps[path]))
        if stamp_updates:
            with self._ledger.begin_transaction():
                for update in stamp_updates:
                    self._ledger.update_stamp(*update)
        self._last_clean_scan = None if scan.pending else (scan.stamps, ledger_version)
        return scan

    def _get_tree_stamps(self) -> dict[str, str]:
        """Includes the ignored pages that a write, capture or ingest created, which would otherwise be lost."""
        tree, stamps = self._tree, self._tree.get_stamps()
        if not isinstance(tree, PageDirectory) or self._is_unchanged(stamps):
            return stamps
        unlisted_paths = self._get_ledger_stamps().keys() - stamps.keys()
        ignored_paths = (path for path in unlisted_paths if (tree.root / path).is_file() and tree.is_ignored(path))
        created_paths = [
            path for path in ignored_paths if self._ledger.get_history(path)[-1].action in ("written", "derived")
        ]
        return stamps | dict.fromkeys(created_paths, "") if created_paths else stamps

    def _is_unchanged(self, stamps: dict[str, str]) -> bool:
        clean = self._last_clean_scan
        return clean is not None and stamps is clean[0] and self._ledger.get_data_version() == clean[1]

    def _get_ledger_stamps(self) -> dict[str, str]:
        ledger_version = self._ledger.get_data_version()
        if not self._cached_stamps or self._cached_stamps[0] != ledger_version:
            self._cached_stamps = ledger_version, self._ledger.get_stamps()
        return self._cached_stamps[1]

    def _may_have_moves(self, scan: Scan) -> bool:
        ledger_paths, tree_paths = self._get_ledger_stamps().keys(), scan.stamps.keys()
        return ledger_paths != tree_paths and (not ledger_paths <= tree_paths or self._ledger.has_deleted_pages())

    def _record_moves(self, scan: Scan) -> None:
        ledger, ledger_paths = self._ledger, self._get_ledger_stamps().keys()
        with_findings = ledger.get_records_with_findings()
        newly_missing = map(ledger.get_record, sorted(ledger_paths - scan.stamps.keys()))
        deleted_earlier = (record for record in with_findings if not record.seen)
        missing = {record.path: record for record in (*newly_missing, *deleted_earlier) if record}
        if not missing:
            return
        added = scan.stamps.keys() - ledger_paths
        # A copy made before the original was deleted is a rename too.
        copies = {record.path for record in with_findings if record.trusted is None and record.path in scan.stamps}
        copies -= added
        old_texts = {path: ledger.get_text(record.served) for path, record in missing.items()}
        new_texts = {
            path: text for path in sorted(added | copies) if (text := try_read_page(self._tree, path)) is not None
        }
        moves = {new: old for new, old in match_renames(old_texts, new_texts, copies).items() if new != old}
        with ledger.begin_transaction():
            for old_path in moves.values():
                ledger.delete_record(old_path)
            for new_path, old_path in moves.items():
                ledger.move_citations(old_path, new_path)
                old = missing.pop(old_path)
                record = replace(old, path=new_path, stamp="", seen=old.seen or old.served, retry=not old.seen)
                ledger.save_record(record)
                scan.events[new_path] = ledger.log_event("renamed", record, old_path=old_path)
            for record in (record.mark_deleted() for record in missing.values() if record.seen is not None):
                ledger.save_record(record)
                scan.events[record.path] = ledger.log_event("deleted", record)

    def _hash_file(self, path: str) -> str:
        text = try_read_page(self._tree, path)
        return UNREADABLE if text is None else compute_hash(text)
