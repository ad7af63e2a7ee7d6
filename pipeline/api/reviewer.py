"""The reviewing methods of `KnowledgeBase`. They are for a person: no agent interface may expose them."""

import logging
from collections.abc import Callable
from functools import partial, reduce

from pipeline.api.reader import KnowledgeBaseReader
from pipeline.errors import PeripheralError
from pipeline.results import Diff, LogAction, Undone
from pipeline.trust import review
from pipeline.trust.diffs import build_diff
from pipeline.trust.records import PageRecord
from pipeline.trust.tracker import TrustTracker
from pipeline.trust.undo import PageState, ReviewStep, load_page_state, undo_last_step
from pipeline.write import edit_review

log = logging.getLogger(__name__)

ReviewAction = Callable[[PageState], PageState]


class KnowledgeBaseReviewer(KnowledgeBaseReader):
    """`version` is that of a `Diff`: the action fails if the file or its proposals have changed since.

    `edit` is the `id` of one of the diff's edits.
    """

    def diff(self, path: str | None = None) -> list[Diff]:
        """The withheld, unverified and proposed edits, with their evidence."""

        def build_diffs(tracker: TrustTracker) -> list[Diff]:
            if path:
                states = [self._get_current_state(tracker, path)]
            else:
                states = self._get_open_states(tracker, lambda record: record.decision != "serve")
            open_states = (state for state in states if state.proposals or (state.record and state.record.findings))
            return [build_diff(self._ledger, state) for state in open_states]

        return self._run_operation(build_diffs)

    def approve(self, path: str, version: str | None = None, edit: str | None = None) -> str:
        """Trust the file's current text and apply the page's proposals, or do so for only `edit`."""

        def approve_page(state: PageState) -> PageState:
            if edit is not None:
                return edit_review.approve_edit(self._ledger, state, edit)
            apply_proposal = partial(edit_review.apply_proposal, self._ledger)
            return reduce(apply_proposal, state.proposals, review.approve_file(state))

        return self._review_page("approved", path, version, approve_page)

    def approve_all(self) -> list[str]:
        """A proposal that no longer applies stays pending, with a warning in the log."""

        def approve_page(state: PageState) -> PageState:
            new_state = review.approve_file(state) if state.record and state.record.is_approvable else state
            for proposal in state.proposals:
                try:
                    new_state = edit_review.apply_proposal(self._ledger, new_state, proposal)
                except PeripheralError as error:
                    log.warning("Skipped: %s", error)
            return new_state

        return self._review_all_pages("approved", lambda record: record.is_approvable, approve_page)

    def reject(self, path: str, version: str | None = None, edit: str | None = None) -> str:
        """Remove the withheld and unverified edits from the file and drop the proposals, or do so for only `edit`."""

        def reject_page(state: PageState) -> PageState:
            if edit is not None:
                return edit_review.reject_edit(self._ledger, state, edit)
            return review.reject_page(self._ledger, state)

        return self._review_page("rejected", path, version, reject_page)

    def restore(self, path: str, version: str | None = None, shown: str | None = None) -> str:
        """Remove the withheld edits from the file, or write `version` from the log. `shown` is the diff's version."""

        def restore_file(state: PageState) -> PageState:
            if version is None:
                return review.restore_page(self._ledger, state)
            return review.restore_version(self._ledger, state, version)

        return self._review_page("restored", path, shown, restore_file)

    def restore_all(self) -> list[str]:
        """Remove the withheld edits from every file. Deleted pages stay deleted, and proposals stay pending."""

        def restore_file(state: PageState) -> PageState:
            is_withheld = state.record and state.record.decision == "block"
            return review.restore_page(self._ledger, state) if is_withheld else state

        return self._review_all_pages("restored", lambda record: record.decision == "block", restore_file)

    def undo(self, path: str | None = None) -> Undone:
        """Reverse the last review action that is not yet undone, or the last one on the page `path`."""
        page_path = None if path is None else self._directory.resolve_page_path(path)

        def undo_step(tracker: TrustTracker) -> Undone:
            with tracker.lock:
                return undo_last_step(self._ledger, self._directory, page_path)

        return self._run_operation(undo_step)

    def _review_page(self, name: LogAction, path: str, expected_version: str | None, action: ReviewAction) -> str:
        def apply_action(tracker: TrustTracker) -> str:
            with tracker.lock:
                state = self._get_current_state(tracker, path)
                review.check_expected_version(state, expected_version)
                ReviewStep(self._ledger, self._directory, name).review_page(state, action)
                return state.path

        return self._run_operation(apply_action)

    def _review_all_pages(
        self, name: LogAction, is_selected: Callable[[PageRecord], bool], action: ReviewAction
    ) -> list[str]:
        def apply_action(tracker: TrustTracker) -> list[str]:
            reviewed_paths = []
            tracker.refresh()  # Judges with the lock held for one page at a time.
            with tracker.lock:
                step = ReviewStep(self._ledger, self._directory, name)
                for state in self._get_open_states(tracker, is_selected):
                    try:
                        reviewed_paths += [state.path] if step.review_page(state, action) else []
                    except PeripheralError as error:
                        log.warning("Skipped: %s", error)
            return reviewed_paths

        return self._run_operation(apply_action)

    def _get_open_states(self, tracker: TrustTracker, is_selected: Callable[[PageRecord], bool]) -> list[PageState]:
        """The pages that have a proposal, or findings and a record that `is_selected`."""
        tracker.refresh()
        paths = {record.path for record in self._ledger.get_records_with_findings() if is_selected(record)}
        paths |= {proposal.path for proposal in self._ledger.proposals.get_pending()}
        return [load_page_state(self._ledger, path) for path in sorted(paths)]

    def _get_current_state(self, tracker: TrustTracker, path: str) -> PageState:
        """A page that was only proposed, or was rejected, has a state but no record."""
        page_path = self._directory.resolve_page_path(path)
        tracker.refresh([page_path])
        state = load_page_state(self._ledger, page_path)
        if not (state.record or state.proposals or self._ledger.get_history(page_path, 1)):
            raise PeripheralError(f"no such page: {page_path}")
        return state
