"""The Python API. The command line, the MCP server and the web page hold no logic of their own."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from pipeline.api.page_info import describe_pages
from pipeline.api.reviewer import KnowledgeBaseReviewer
from pipeline.errors import PeripheralError
from pipeline.ingest.audit import run_audit
from pipeline.ingest.journal import Journal, delete_cached_replies
from pipeline.ingest.lint import lint_pages
from pipeline.ingest.runner import run_ingest
from pipeline.ingest.schedule import configure_timer
from pipeline.markdown.tiers import Tier
from pipeline.publish.site import publish_site
from pipeline.results import About, Done, Graph, Maintained, Problem, Published, Run, Timer, Written
from pipeline.sources import declared
from pipeline.storage.page_tree import PageDirectory
from pipeline.trust.forgetting import forget_page
from pipeline.trust.tracker import TrustTracker
from pipeline.write.capture import capture_turn, get_transcript_path
from pipeline.write.concepts import loader
from pipeline.write.concepts.graph import build_graph
from pipeline.write.concepts.maintain import maintain_concepts
from pipeline.write.gates import WriteRefusedError
from pipeline.write.moving import move_page, remove_page
from pipeline.write.request import WriteOperation, WriteRequest
from pipeline.write.writer import PageWriter


class KnowledgeBase(KnowledgeBaseReviewer):
    """The initialized base that contains `folder`. Threads and processes may share it."""

    def about(self, paths: Iterable[str]) -> list[About]:
        """Tier, provenance and expiry of each of `paths` that exists."""
        page_paths = list(map(self._directory.resolve_page_path, paths))

        def get_page_info(writer: PageWriter) -> list[About]:
            writer.tracker.refresh(page_paths)
            records = (record for record in map(self._ledger.get_record, page_paths) if record and record.seen)
            sources = declared.load_sources(self._state_directory)
            return describe_pages(writer, records, sources, self._settings.stale_days)

        return self._run_with_writer(get_page_info)

    def graph(self, path: str | None = None, limit: int | None = None) -> Graph:
        """Links, orphans and missing pages: of the whole base, or around `path`."""

        def get_graph(tracker: TrustTracker) -> Graph:
            view = tracker.refresh()
            page_path = self._get_current_record(tracker, path).path if path else None
            return build_graph(self._ledger, view.corpus.index, self._workspace.concept_store, page_path, limit)

        return self._run_operation(get_graph)

    def forget(self, path: str) -> int:
        """Permanently erase the page's earlier text and its proposals, and empty the undo stack.

        Returns the number of versions erased.
        """

        def erase_history(tracker: TrustTracker) -> int:
            with tracker.lock:
                erased_count, paths = forget_page(self._ledger, self._get_current_state(tracker, path).path)
                tracker.open_corpus().index.purge_deleted_text()
                self._workspace.concept_store.purge_pages(paths)
                citations = (citation for page_path in paths for citation in self._ledger.get_citations(path=page_path))
                delete_cached_replies(self._state_directory, (citation.source for citation in citations))
                return erased_count

        return self._run_operation(erase_history)

    def write(
        self,
        text: str,
        path: str | None = None,
        section: str | None = None,
        replace: str | None = None,
        sources: Sequence[str] = (),
        field: tuple[str, str] | None = None,
    ) -> Written:
        """Add `text`, choosing a page if `path` is None. With `replace`, the hash last read, replace the target."""
        request = WriteRequest(text, path, section, replace, sources, field)
        return self._run_with_writer(
            lambda writer: WriteOperation(request, writer, self._state_directory, self._settings).execute_request()
        )

    def move(self, old: str, new: str) -> Done:
        old_path, new_path = self._directory.resolve_page_path(old), self._directory.resolve_new_page_path(new)
        return self._run_file_operation(new_path, lambda writer: move_page(writer, old_path, new_path))

    def remove(self, path: str) -> Done:
        page_path = self._directory.resolve_page_path(path)
        return self._run_file_operation(page_path, lambda writer: remove_page(writer, page_path))

    def capture(self, text: str, name: str | None = None, role: str | None = None) -> Done:
        """Append one turn to the transcript `name`; by default, today's."""
        page_path = self._directory.resolve_new_page_path(get_transcript_path(name))
        return self._run_file_operation(page_path, lambda writer: capture_turn(writer, page_path, text, role))

    def maintain(self, dry_run: bool = False) -> Maintained:
        settings, concept_store = self._settings, self._workspace.concept_store
        curator = None if dry_run else loader.load_curator(settings.model, settings.timeout)
        return self._run_with_writer(
            lambda writer: maintain_concepts(writer, concept_store, curator, settings.stale_days)
        )

    def sources(self) -> list[declared.Source]:
        return list(declared.load_sources(self._state_directory).values())

    def add_source(
        self, name: str, folder: str | Path, include: Sequence[str], tier: Tier = "C", into: str | None = None
    ) -> int:
        """Declare a source, or replace the one called `name`. Returns the number of items that it includes."""
        source = declared.Source(name, PageDirectory(folder).root, tuple(include), tier, into)
        return declared.add_source(self._state_directory, source, self.root)

    def remove_source(self, name: str) -> None:
        """The pages derived from the source are kept."""
        declared.remove_source(self._state_directory, name)

    def ingest(self, dry_run: bool = False, writer: str | None = None, checker: str | None = None) -> Run:
        """`writer` and `checker` are `--model` values that override the settings."""
        settings = self._settings.override_roles(writer, checker)
        return self._run_with_writer(
            lambda page_writer: run_ingest(page_writer, self._state_directory, settings, dry_run)
        )

    def audit(self, source: str | None = None, checker: str | None = None) -> Run:
        settings = self._settings.override_roles(None, checker)
        return self._run_with_writer(lambda writer: run_audit(writer, self._state_directory, settings, source))

    def runs(self, limit: int = 20) -> list[Run]:
        """Ingest and audit runs, newest first."""
        with closing(Journal(self._state_directory)) as journal:
            return journal.get_runs(limit)

    def lint(self, paths: Sequence[str] = (), strict: bool = False) -> list[Problem]:
        """Every rule applies to a page listed in `paths`."""
        page_paths = list(map(self._directory.resolve_page_path, paths))
        rules, is_strict = self._settings.lint, strict or bool(page_paths)
        return self._run_with_writer(
            lambda writer: lint_pages(writer, self._state_directory, rules, page_paths, is_strict)
        )

    def publish(self, folder: str | Path, also: Sequence[str] = ()) -> Published:
        """`also` lists the tier B pages to publish."""
        output_directory = Path(folder).expanduser().resolve()
        tier_b_paths = list(map(self._directory.resolve_page_path, also))
        return self._run_with_writer(
            lambda writer: publish_site(writer, self._state_directory, self._settings, output_directory, tier_b_paths)
        )

    def schedule(self, every_minutes: int | None = 60, dry_run: bool = False) -> Timer:
        """Install a system timer that runs ingest and audit, or remove it if `every_minutes` is None."""
        if every_minutes and not self.sources():
            raise PeripheralError("no source is declared, so a timer would have nothing to do")
        return configure_timer(self.root, self._state_directory, every_minutes, dry_run)

    @property
    def _state_directory(self) -> Path:
        return self._workspace.state_directory

    def _run_with_writer[T](self, operation: Callable[[PageWriter], T]) -> T:
        derived_judge = self._workspace.unmetered_system
        return self._run_operation(lambda tracker: operation(PageWriter(tracker, self._directory, derived_judge)))

    def _run_file_operation(self, path: str, operation: Callable[[PageWriter], list[str] | None]) -> Done:
        try:
            relinked_paths = self._run_with_writer(operation)
        except WriteRefusedError as error:
            return Done("refused", path, str(error))
        return Done("written", path, relinked=tuple(relinked_paths or ()))
