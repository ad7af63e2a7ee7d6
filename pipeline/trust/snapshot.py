"""An in-memory copy of the base as it was served at an earlier time."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from pipeline.errors import ModelError, PeripheralError
from pipeline.models.embedded.registry import EMBEDDER
from pipeline.retrieval.embedding import embed_missing_passages
from pipeline.trust.change_detection import Scan
from pipeline.trust.ledger import Ledger
from pipeline.trust.past_versions import recover_past_page
from pipeline.trust.records import LogEvent
from pipeline.trust.tracker import TrustTracker, View


@dataclass(frozen=True)
class _ServedTree:
    """A `PageTree` whose pages are the served texts of `ledger`."""

    ledger: Ledger

    def get_stamps(self) -> dict[str, str]:
        return self.ledger.get_stamps()

    def read_page(self, path: str) -> str:
        return self.ledger.get_served_text(path)


class _SnapshotTracker(TrustTracker):
    def refresh(self, paths: Iterable[str] | None = None, previous: View | None = None) -> View:
        """A snapshot has no pending changes."""
        return View(self, Scan({}))


def parse_end_time(value: str) -> float:
    """The timestamp at which the ISO 8601 day or second `value` ends. Without an offset, `value` is local time."""
    try:
        try:
            end = datetime.combine(date.fromisoformat(value) + timedelta(days=1), datetime.min.time())
        except ValueError:
            start = datetime.fromisoformat(value)
            end = start if start.microsecond else start + timedelta(seconds=1)
        return end.timestamp()
    except ValueError, OverflowError:
        raise PeripheralError(f"{value!r} is not a date such as 2027-01-31 or 2027-01-31T14:30") from None


@contextmanager
def open_snapshot(tracker: TrustTracker, end_time: float) -> Iterator[TrustTracker]:
    """Copies the ledger and the index, so that only the pages changed since `end_time` are indexed again."""
    index = tracker.refresh().corpus.index
    with closing(tracker.ledger.copy_to_memory()) as ledger:
        _rewind_ledger(ledger, end_time)
        with closing(_SnapshotTracker(_ServedTree(ledger), ledger, index.copy_to_memory(), tracker.system)) as snapshot:
            if EMBEDDER.directory.exists():
                # A query embeds only a few passages and leaves the rest to later ones, which a snapshot never gets.
                with suppress(ModelError):
                    embed_missing_passages(snapshot.open_corpus())
            yield snapshot


def _rewind_ledger(ledger: Ledger, end_time: float) -> None:
    events = ledger.get_events()[::-1]
    if events and end_time <= events[0].time:
        first_time = datetime.fromtimestamp(events[0].time).astimezone().isoformat(timespec="seconds")
        raise PeripheralError(f"the base's history starts at {first_time}; nothing was served before that")
    changed_histories = [history for history in _group_events_by_page(events) if history[-1].time >= end_time]
    past_pages = []
    for history in changed_histories:
        past_count = sum(event.time < end_time for event in history)
        if past_count and history[past_count - 1].version:
            past_pages.append(recover_past_page(ledger, history[past_count - 1 :]))
            ledger.move_citations(history[-1].path, history[past_count - 1].path)
    for history in changed_histories:
        ledger.delete_record(history[-1].path)
    for record, text in filter(None, past_pages):
        ledger.store_text(text)
        ledger.save_record(record)
    for proposal in ledger.proposals.get_pending():
        ledger.proposals.set_pending(proposal.path, [proposal.id], proposal.time < end_time)
    for citation in ledger.get_citations():
        if citation.time >= end_time:
            ledger.delete_citation(citation)


def _group_events_by_page(events: Iterable[LogEvent]) -> list[list[LogEvent]]:
    """The events of each page, following renames. `events` and the results are oldest first."""
    histories: dict[str, list[LogEvent]] = {}
    ended_histories = []
    for event in events:
        if event.old_path:
            if overwritten := histories.get(event.path):
                # A rename onto a recorded path deletes the page that was there.
                ended_histories.append([*overwritten, replace(overwritten[-1], time=event.time, version=None)])
            histories[event.path] = histories.pop(event.old_path, [])
        histories.setdefault(event.path, []).append(event)
    return [*ended_histories, *histories.values()]
