"""Applies a review action to a page's file and ledger state, and reverses it. The caller holds the base's lock."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline.errors import PeripheralError
from pipeline.results import LogAction, Undone
from pipeline.storage.files import compute_hash, write_atomically
from pipeline.storage.page_tree import PageDirectory
from pipeline.trust.fact_changes import record_approved_changes
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import UNREADABLE, PageRecord
from pipeline.trust.tables.proposals import Proposal
from pipeline.trust.tables.review_steps import PageReview


@dataclass(frozen=True)
class PageState:
    """What a review action maps from and to. `record` and `file_hash` are None if there is no record or no file."""

    path: str
    record: PageRecord | None
    file_hash: str | None
    proposals: tuple[Proposal, ...]

    def replace_record(self, record: PageRecord | None) -> PageState:
        """The state with `record`, and with the file that `record` has seen."""
        return replace(self, record=record, file_hash=record.seen if record else None)

    def close_proposal(self, proposal: Proposal) -> PageState:
        return replace(self, proposals=tuple(other for other in self.proposals if other.id != proposal.id))


def load_page_state(ledger: Ledger, path: str) -> PageState:
    return PageState(path, None, None, tuple(ledger.proposals.get_pending(path))).replace_record(
        ledger.get_record(path)
    )


class ReviewStep:
    """One command of a person. `undo` reverses all its pages together."""

    def __init__(self, ledger: Ledger, directory: PageDirectory, action: LogAction) -> None:
        self._ledger, self._directory, self._action = ledger, directory, action
        self._step_id = ledger.review_steps.get_next_step_id()

    def review_page(self, state: PageState, compute_state: Callable[[PageState], PageState]) -> bool:
        """Returns whether the state changed. Raises, and changes nothing, if the file is no longer that of `state`."""
        ledger, path = self._ledger, state.path
        with ledger.begin_transaction():
            new_state, old_hash = compute_state(state), state.file_hash
            if new_state is state:
                return False
            if old_hash == UNREADABLE and state.record:
                old_hash = ledger.store_text(self._directory.get_file(path).read_bytes())
                ledger.log_event("edited", replace(state.record, seen=old_hash))
            new_hash = old_hash if new_state.file_hash == UNREADABLE else new_state.file_hash
            closed_ids = [proposal.id for proposal in state.proposals if proposal not in new_state.proposals]
            last_event_id = ledger.get_last_event_id()
            ledger.review_steps.save_review(
                PageReview(
                    self._step_id, path, self._action, last_event_id, state.record, old_hash, new_hash, closed_ids
                )
            )
            ledger.proposals.set_pending(path, closed_ids, False)
            if self._action == "approved" and new_state.record:
                findings = (finding for item in (state.record, *state.proposals) if item for finding in item.findings)
                record_approved_changes(ledger, path, ledger.get_text(new_state.record.served), findings)
            # A file that the record has not seen is judged, and logged, as any other change.
            if new_state == new_state.replace_record(new_state.record):
                _save_record(ledger, path, new_state.record, self._action)
            _replace_file(ledger, self._directory, path, old_hash, new_hash)
        return True


def undo_last_step(ledger: Ledger, directory: PageDirectory, path: str | None) -> Undone:
    """Reverse the last review step, or only the last action on the page `path`."""
    reviews = ledger.review_steps.get_last_step(path)
    if not reviews:
        raise PeripheralError(f"there is no review action{f' on {path}' if path else ''} to undo")
    for review in reviews:
        if _hash_file(directory, review.path) != review.new_file_hash:
            raise PeripheralError(
                f"{review.path} has changed since it was {review.action}, so nothing was undone; "
                "`restore PATH --version` restores an earlier version, and `undo PATH` undoes an action on another page"
            )
    for review in reviews:
        with ledger.begin_transaction():
            ledger.review_steps.delete_review(review)
            ledger.proposals.set_pending(review.path, review.proposal_ids, True)
            ledger.mark_events_undone(review.path, review.last_event_id)
            _save_record(ledger, review.path, review.record, "undone")
            _replace_file(ledger, directory, review.path, review.new_file_hash, review.old_file_hash)
    return Undone(reviews[0].action, [review.path for review in reviews])


def _save_record(ledger: Ledger, path: str, record: PageRecord | None, action: LogAction) -> None:
    if record:
        ledger.save_record(replace(record, stamp=""))
    else:
        ledger.delete_record(path)
    ledger.log_event(action, record or PageRecord(path, None, ledger.store_text(""), None))


def _hash_file(directory: PageDirectory, path: str) -> str | None:
    file = directory.get_file(path)
    return compute_hash(file.read_bytes()) if file.exists() else None


def _replace_file(
    ledger: Ledger, directory: PageDirectory, path: str, old_hash: str | None, new_hash: str | None
) -> None:
    """An editor does not acquire the lock, so the file is compared with `old_hash` immediately before it changes."""

    def is_unchanged() -> bool:
        return _hash_file(directory, path) == old_hash

    file = directory.get_file(path)
    if new_hash and new_hash != old_hash:
        if (content := ledger.get_content(new_hash)) is None:
            raise PeripheralError(f"the text to write to {path} was forgotten")
        is_replaced = write_atomically(file, content, is_unchanged)
    elif (is_replaced := is_unchanged()) and old_hash and not new_hash:
        file.unlink()
    if not is_replaced:
        raise PeripheralError(f"{path} has changed again; run `peripheral diff` first")
