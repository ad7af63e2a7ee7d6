"""Implements `ingest`: redacts, writes, checks, lints and commits each changed source item."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.ingest.commit import PAGES_PER_COMMIT, commit_pages
from pipeline.ingest.journal import ItemRecord, Journal
from pipeline.ingest.llm_composer import STYLE_GUIDE, LlmPageComposer
from pipeline.ingest.normalizer import is_prose
from pipeline.ingest.pages import ItemPageWriter
from pipeline.ingest.runs import execute_run
from pipeline.ingest.scanner import SourceScanner, compute_item_hash
from pipeline.ingest.usage import UsageTracker, compute_cost, resolve_roles
from pipeline.models.http_client import ServerError
from pipeline.progress import create_progress_bar
from pipeline.results import Held, Run
from pipeline.settings import Settings
from pipeline.sources.declared import SourceItem, load_sources
from pipeline.sources.item_reader import ItemReader, QuarantineError, RedactedItem
from pipeline.storage.page_tree import decode_page
from pipeline.write.gates import WriteRefusedError
from pipeline.write.writer import PageWriter

# The estimated (prompt, reply) tokens that each role uses per source token.
_TOKENS_PER_SOURCE_TOKEN = {"writer": (1.3, 1.0), "checker": (2.3, 1.0), "repairer": (0.7, 0.1)}


def run_ingest(writer: PageWriter, state_directory: Path, settings: Settings, dry_run: bool) -> Run:
    run = Run(time.time())
    sources, reader = load_sources(state_directory), ItemReader(settings, state_directory)
    if not sources:
        raise PeripheralError("no source is declared; see `peripheral source add --help`")
    roles = resolve_roles(settings)
    if not dry_run:
        return execute_run(
            state_directory,
            run,
            lambda journal: _IngestRunner(writer, state_directory, settings, reader, journal, run).process_items(),
        )
    with closing(Journal(state_directory)) as journal:
        scanner = SourceScanner(sources, reader, settings, writer, run)
        pending_items = [item for item, record in scanner.classify_items(journal.get_item_records()) if not record]
    source_tokens = sum(item.file.stat().st_size for item in pending_items) / 4
    usage = {name: [round(source_tokens * ratio) for ratio in _TOKENS_PER_SOURCE_TOKEN[name]] for name in roles}
    cost = round(sum(compute_cost(roles[name], *tokens) for name, tokens in usage.items()), 4)
    labels = list(map(reader.get_label, pending_items))
    return replace(run, status="dry_run", owed=labels, tokens=sum(map(sum, usage.values())), cost=cost)


class _IngestRunner:
    def __init__(
        self,
        writer: PageWriter,
        state_directory: Path,
        settings: Settings,
        reader: ItemReader,
        journal: Journal,
        run: Run,
    ) -> None:
        self._writer, self._reader, self._journal, self._run = writer, reader, journal, run
        # Refresh before scanning, so that the citations of a renamed page have its new path.
        writer.tracker.refresh(paths=())
        self._scanner = SourceScanner(load_sources(state_directory), reader, settings, writer, run)
        self._usage_tracker = UsageTracker(journal, settings, run)
        self._composer = _create_composer(self._usage_tracker, state_directory)
        self._item_writer = ItemPageWriter(
            writer, self._scanner, settings.lint, self._composer, self._save_and_commit, self._report_warning
        )
        self._deferred_paths: set[str] = set()

    def process_items(self) -> None:
        changed_items = self._find_changed_items()
        self._run.is_news = bool(changed_items)
        redacted_items = {item: redacted for item in changed_items if (redacted := self._read_item(item))}
        texts = {item: redacted.text for item, redacted in redacted_items.items()}
        for old_key, new_key in self._scanner.apply_renames(texts).items():
            self._journal.rename_item(old_key, new_key)
        pending = {item: redacted for item, redacted in redacted_items.items() if self._register_item(item, redacted)}
        self._run.owed = [item.key for item in pending]
        try:
            with create_progress_bar("Ingesting", len(pending), "item") as progress_bar:
                for item, redacted in pending.items():
                    self._ingest_item(item, redacted)
                    progress_bar.update()
        finally:
            self._commit_batches(min_batch_size=1)
        self._run.skipped += self._scanner.find_orphans(set(redacted_items))

    def _find_changed_items(self) -> list[SourceItem]:
        changed_items, stored_records = [], self._journal.get_item_records()
        for item, record in self._scanner.classify_items(stored_records):
            if not record:
                changed_items.append(item)
            elif record != stored_records[record.key]:
                self._journal.save_item_record(record)
            if record and record.state != "done":
                self._report_rejection(record)
        return changed_items

    def _read_item(self, item: SourceItem) -> RedactedItem | None:
        if not self._composer and not is_prose(item.file.suffix):
            self._run.skipped.append(Held(self._reader.get_label(item), "it is not prose, so it needs a writer model"))
            return None
        try:
            return self._reader.read_item(item)
        except QuarantineError as error:
            self._reject_item(item, "quarantined", str(error))
        except UnreadablePageError as error:
            self._reject_item(item, "skipped", str(error))
        return None

    def _register_item(self, item: SourceItem, redacted: RedactedItem) -> bool:
        """Return whether `item` has any text, and record it as skipped if it has none."""
        if not (has_text := self._item_writer.register_item(item, redacted)):
            self._reject_item(item, "skipped", "it contains no text")
        return has_text

    def _reject_item(self, item: SourceItem, state: Literal["quarantined", "skipped"], cause: str) -> None:
        record = replace(self._scanner.build_item_record(item, compute_item_hash(item)), state=state, cause=cause)
        self._journal.save_item_record(record, ())
        self._report_rejection(record)

    def _report_rejection(self, record: ItemRecord) -> None:
        rejections = self._run.quarantined if record.state == "quarantined" else self._run.skipped
        rejections.append(Held(record.key, record.cause))

    def _ingest_item(self, item: SourceItem, redacted: RedactedItem) -> None:
        self._usage_tracker.item_key, self._usage_tracker.request_hashes = item.key, set()
        try:
            self._item_writer.write_item(item)
        except (WriteRefusedError, UnreadablePageError, ServerError) as error:
            # A server's content filter may reject one item with status 400 or 422, and still accept the others.
            if isinstance(error, ServerError) and (error.is_usage_limit or error.status not in (400, 422)):
                raise
            self._run.skipped.append(Held(item.key, str(error)))
            return
        record = self._scanner.build_item_record(item, redacted.hash)
        self._journal.save_item_record(record, self._usage_tracker.request_hashes)
        self._run.owed.remove(item.key)

    def _report_warning(self, item: SourceItem, message: str) -> None:
        self._run.dropped.append(Held(item.key, message))

    def _save_and_commit(self, path: str, save_page: Callable[[], bool]) -> None:
        self._journal.mark_uncommitted(path)
        if save_page() and path not in self._run.written:
            self._run.written.append(path)
        self._commit_batches(min_batch_size=PAGES_PER_COMMIT)

    def _commit_batches(self, min_batch_size: int) -> None:
        """Pages that git cannot commit remain marked as uncommitted, so the next run retries them."""
        while len(paths := self._get_next_batch()) >= min_batch_size:
            try:
                deferred_paths, cause = commit_pages(self._writer, paths), "they have staged changes"
            except PeripheralError as error:
                deferred_paths, cause = paths, str(error)
            if deferred_paths:
                self._deferred_paths.update(deferred_paths)
                self._run.note = f"{len(self._deferred_paths)} pages were written but not committed: {cause}"
                self._run.is_news = True
            self._journal.mark_committed([path for path in paths if path not in deferred_paths])
            self._journal.save_run(self._run)

    def _get_next_batch(self) -> list[str]:
        return [path for path in self._journal.get_uncommitted_paths() if path not in self._deferred_paths][
            :PAGES_PER_COMMIT
        ]


def _create_composer(usage_tracker: UsageTracker, state_directory: Path) -> LlmPageComposer | None:
    backend, settings = usage_tracker.get_backend("writer"), usage_tracker.settings
    if not backend:
        return None
    style_guide = STYLE_GUIDE
    if style_file := settings.ingest.style_guide:
        content = (state_directory / style_file.expanduser()).read_bytes()
        style_guide = decode_page(str(style_file), content).strip("\ufeff \r\n")
    checker, repairer = usage_tracker.get_checker(), usage_tracker.get_backend("repairer") or backend
    return LlmPageComposer(backend, checker, repairer, style_guide, settings.lint)
