"""Recovers the text that was served for a page at an earlier log event."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.errors import PeripheralError
from pipeline.judge.block_groups import group_edits_by_block
from pipeline.judge.edits import Change
from pipeline.markdown.units import split_units
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import Finding, LogEvent, PageRecord


class ForgottenVersionError(PeripheralError):
    def __init__(self, path: str, version: str) -> None:
        super().__init__(f"version {version!r} of {path} was forgotten: its text is erased")


def resolve_version(path: str, version: str, hashes: Iterable[str | None]) -> str:
    """The only one of `hashes` that starts with `version`."""
    matching_hashes = {text_hash for text_hash in hashes if text_hash and text_hash.startswith(version)}
    if len(matching_hashes) != 1:
        raise PeripheralError(f"{version!r} is not one version of {path}; `peripheral log` lists the versions")
    return matching_hashes.pop()


def load_version(ledger: Ledger, path: str, version: str) -> tuple[PageRecord, str]:
    """The record and the served text of the page when its file last had the hash prefix `version`."""
    events = ledger.get_history(path)[::-1]
    indices = {event.version: index for index, event in enumerate(events) if event.version}
    version_hash = resolve_version(path, version, indices if version else ())
    past_page = recover_past_page(ledger, events[indices[version_hash] :])
    if past_page is None:
        raise ForgottenVersionError(path, version)
    record, text = past_page
    return replace(record, path=path), text


def recover_past_page(ledger: Ledger, events: Sequence[LogEvent]) -> tuple[PageRecord, str] | None:
    """The record and the served text at `events[0]`, or None if the text was erased.

    `events` are all of the page's events from that one on, oldest first.
    """
    event, current = events[0], ledger.get_record(events[-1].path)
    if (text := ledger.find_text(event.served)) is None:
        return None
    if current and current.seen and current.served == event.served:
        return replace(current, path=event.path), text
    trusted_text = ledger.find_text(event.trusted)
    findings = [Finding("annotate", "superseded", time.time())]
    if text != trusted_text:
        text = _remove_withheld_edits(ledger, Change(event.path, trusted_text or "", text), events)
    if text != trusted_text:
        findings.append(Finding("annotate", "changed" if event.trusted else "new_page", time.time()))
    trusted_hash, text_hash = None if trusted_text is None else event.trusted, compute_hash(text)
    return PageRecord(event.path, trusted_hash, text_hash, text_hash, findings=tuple(findings)), text


def _remove_withheld_edits(ledger: Ledger, change: Change, events: Sequence[LogEvent]) -> str:
    """`change.after`, served at `events[0]`, without the annotated edits that a later event withheld or rejected."""

    def get_unit_keys(text_hash: str | None) -> set[str]:
        return {unit.key for unit in split_units(ledger.find_text(text_hash) or "")}

    blocked_hashes = {(event.version, event.served) for event in events[1:] if event.decision == "block"}
    blocked_hashes |= {(last.served, event.served) for last, event in pairwise(events) if event.action == "rejected"}
    withheld_keys = {key for seen, served in blocked_hashes for key in get_unit_keys(seen) - get_unit_keys(served)}
    withheld_indices = {
        index
        for index in change.content_edit_indices
        if any(unit.key and unit.key in withheld_keys for unit in change.edits[index].new)
    }
    if not withheld_indices:
        return change.after
    groups = (group for group in group_edits_by_block(change) if withheld_indices.isdisjoint(group))
    return change.apply_edits({index for group in groups for index in group})
