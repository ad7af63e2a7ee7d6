"""Approves or rejects one edit or proposal. Like a write, that changes the served text and is merged into the file."""

from dataclasses import replace

from pipeline.errors import PeripheralError
from pipeline.judge.block_groups import group_edits_by_block
from pipeline.judge.edits import Change, Edit
from pipeline.markdown import fields
from pipeline.trust import review
from pipeline.trust.ledger import Ledger
from pipeline.trust.open_edits import OpenEdits, get_new_page_id, is_page_finding, load_open_edits
from pipeline.trust.records import PageRecord
from pipeline.trust.tables.proposals import Proposal
from pipeline.trust.undo import PageState
from pipeline.write.merge import MergeConflictError, merge_texts


class ProposalConflictError(PeripheralError):
    def __init__(self, proposal: Proposal, cause: str) -> None:
        super().__init__(
            f"proposal {proposal.id} does not apply to {proposal.path}: {cause}. It is still pending: "
            f"`diff` shows its text, and `reject --edit {proposal.id}` drops it"
        )


def approve_edit(ledger: Ledger, state: PageState, edit_id: str) -> PageState:
    if proposal := _find_proposal(state, edit_id):
        return apply_proposal(ledger, state, proposal)
    record, edits = _find_edit(ledger, state, edit_id)
    if edits is None:
        return state.replace_record(_update_record(ledger, record, trusted=record.served))
    if parent_id := next((other for other in edits.groups if edit_id in edits.find_introduced_ids(other)), None):
        raise PeripheralError(
            f"edit {edit_id} is under the heading or lead-in that edit {parent_id} adds; approve {parent_id} first"
        )
    text = edits.compose_text(edits.groups[edit_id])
    if edits.decision == "annotate":
        return state.replace_record(_update_record(ledger, record, trusted=ledger.store_text(text)))
    return state.replace_record(_serve_approved_text(ledger, record, text, record.seen))


def reject_edit(ledger: Ledger, state: PageState, edit_id: str) -> PageState:
    """The additions that the edit introduces are rejected with it."""
    if proposal := _find_proposal(state, edit_id):
        return state.close_proposal(proposal)
    record, edits = _find_edit(ledger, state, edit_id)
    if edits is None:
        return review.reject_file(ledger, state, record)
    review.check_not_transcript(ledger, record)
    rejected = {index for other in (edit_id, *edits.find_introduced_ids(edit_id)) for index in edits.groups[other]}
    text = edits.compose_text(set(range(len(edits.change.edits))) - rejected)
    if edits.decision == "block":
        record = _update_record(ledger, record, seen=ledger.store_text(text))
        is_empty = record.seen == record.served and review.is_empty_new_page(ledger, record)
        return state.replace_record(None if is_empty else record)
    try:
        file_hash = _merge_into_file(ledger, record, text)
    except MergeConflictError:
        raise PeripheralError(f"edit {edit_id} overlaps a withheld edit; approve or reject that one first") from None
    return state.replace_record(_update_record(ledger, record, served=ledger.store_text(text), seen=file_hash))


def apply_proposal(ledger: Ledger, state: PageState, proposal: Proposal) -> PageState:
    """Merge `proposal` with whatever changed since it was made, and trust its edits."""
    record, closed_state = state.record, state.close_proposal(proposal)
    base, proposed = ledger.get_text(proposal.base), ledger.get_text(proposal.text)
    if record is None or record.seen is None:
        if base:
            raise ProposalConflictError(proposal, "the page was deleted")
        return closed_state.replace_record(PageRecord(state.path, proposal.text, proposal.text, proposal.text))
    _check_judged(record)
    served = ledger.get_text(record.served)
    if fields.is_transcript(served):
        raise ProposalConflictError(proposal, "the page is a transcript")
    try:
        text = merge_texts(base, proposed, served)
    except MergeConflictError:
        raise ProposalConflictError(
            proposal, "the same text has since changed, or another proposal changes it"
        ) from None
    try:
        file_hash = _merge_into_file(ledger, record, text)
    except MergeConflictError:
        raise ProposalConflictError(proposal, "a withheld edit changes the same text") from None
    return closed_state.replace_record(_serve_approved_text(ledger, record, text, file_hash))


def _find_proposal(state: PageState, edit_id: str) -> Proposal | None:
    return next((proposal for proposal in state.proposals if proposal.id == edit_id), None)


def _find_edit(ledger: Ledger, state: PageState, edit_id: str) -> tuple[PageRecord, OpenEdits | None]:
    """The edits are None if `edit_id` is that of a new page as a whole."""
    if (record := state.record) and record.seen:
        _check_judged(record)
        if record.trusted is None and edit_id == get_new_page_id(record):
            return record, None
        for edits in load_open_edits(ledger, record):
            if edit_id in edits.groups:
                return record, edits
    raise PeripheralError(f"{state.path} has no edit or proposal with the ID {edit_id!r}; `peripheral diff` lists them")


def _check_judged(record: PageRecord) -> None:
    if record.verdict == "unjudged":
        raise PeripheralError(
            f"{record.path} could not be judged ({record.findings[0].cause}); approve or reject the whole page"
        )


def _merge_into_file(ledger: Ledger, record: PageRecord, served: str) -> str:
    """The hash of the file's text with the new `served` text and the withheld edits."""
    return ledger.store_text(merge_texts(ledger.get_text(record.served), served, ledger.get_text(record.seen)))


def _serve_approved_text(ledger: Ledger, record: PageRecord, text: str, file_hash: str | None) -> PageRecord:
    """Serve `text`, and trust the blocks in which it differs from the served text. A new page stays unverified."""
    trusted_hash = served_hash = ledger.store_text(text)
    if record.trusted is None:
        return _update_record(ledger, record, served=served_hash, seen=file_hash)
    if record.trusted != record.served:
        approved = Change(record.path, ledger.get_text(record.served), text)
        keys = {key for index in approved.content_edit_indices for key in _get_unit_keys(approved.edits[index])}
        change = Change(record.path, ledger.get_text(record.trusted), text)
        indices = {
            index
            for group in group_edits_by_block(change)
            if any(keys & _get_unit_keys(change.edits[index]) for index in group)
            for index in group
        }
        trusted_hash = ledger.store_text(OpenEdits(change, "annotate", ()).compose_text(indices))
    return _update_record(ledger, record, trusted=trusted_hash, served=served_hash, seen=file_hash)


def _get_unit_keys(edit: Edit) -> set[tuple[str, str]]:
    return {(unit.heading, unit.key) for unit in edit.old + edit.new if unit.key}


def _update_record(ledger: Ledger, record: PageRecord, **hashes: str | None) -> PageRecord:
    """`record` with the new `trusted`, `served` or `seen` hashes, and with findings for the edits that remain."""
    record = replace(record, **hashes)  # type: ignore[arg-type]
    findings = [finding for finding in record.findings if is_page_finding(finding) and record.trusted is None]
    findings += [finding for edits in load_open_edits(ledger, record) for finding in edits.findings.values()]
    is_withheld = any(finding.decision == "block" for finding in findings)
    return replace(record, findings=tuple(findings), verdict=record.verdict if is_withheld else "accept")
