"""Keeps a withheld write as a proposal, and finds the served statements that proposals would update."""

import time
from collections.abc import Iterator, Sequence

from pipeline.judge.edits import Change
from pipeline.judge.verdicts import FACTUAL_REASONS
from pipeline.markdown.units import Unit, split_units
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger
from pipeline.trust.open_edits import ID_DIGITS, OpenEdits, describe_edits, is_page_finding
from pipeline.trust.records import Finding
from pipeline.trust.tables.proposals import Proposal

MAX_PROPOSALS_PER_PAGE = 20
MAX_PROPOSALS = 200
MAX_PROPOSAL_BYTES = 20_000_000


def store_proposal(ledger: Ledger, path: str, served: str, text: str, blocked: Sequence[Finding]) -> str | None:
    """Returns the proposal's ID, or None if a limit is reached. A pending proposal is never evicted.

    Each edit from `served` to `text` gets a finding, including those that the judge did not block.
    """
    change = Change(path, served, text)
    findings = (*filter(is_page_finding, blocked), *OpenEdits(change, "block", blocked).findings.values())
    content = describe_edits(change.edits[index] for index in change.content_edit_indices) or text
    proposal_id = compute_hash(f"proposal {content}")[:ID_DIGITS]
    with ledger.begin_transaction():
        pending = ledger.proposals.get_pending()
        times_by_id = {proposal.id: proposal.time for proposal in pending if proposal.path == path}
        if proposal_id not in times_by_id and (
            len(times_by_id) >= MAX_PROPOSALS_PER_PAGE
            or len(pending) >= MAX_PROPOSALS
            or ledger.proposals.get_pending_bytes() >= MAX_PROPOSAL_BYTES
        ):
            return None
        # A repeated write replaces its proposal, so that it is based on the current page.
        replaced_texts = [proposal.text for proposal in ledger.proposals.get_all(path) if proposal.id == proposal_id]
        hashes = ledger.store_text(served), ledger.store_text(text)
        creation_time = times_by_id.get(proposal_id, time.time())
        ledger.proposals.save_proposal(Proposal(path, proposal_id, creation_time, *hashes, findings))
        ledger.erase_unlogged_texts(set(replaced_texts) - set(hashes))
    return proposal_id


def close_applied_proposals(ledger: Ledger, path: str, served: str) -> None:
    """Close each proposal whose edits `served` already has, as after the same write with a source."""
    for proposal in ledger.proposals.get_pending(path):
        old_keys, new_keys, served_keys = (
            {(unit.heading, unit.key) for unit in split_units(text) if unit.key and unit.kind != "front_matter"}
            for text in (ledger.get_text(proposal.base), ledger.get_text(proposal.text), served)
        )
        # Text that the proposal removes is still served if only its heading has changed.
        removed_texts = {key for _, key in old_keys - new_keys}
        retains_removed_text = any(key in removed_texts for _, key in served_keys - new_keys)
        if old_keys != new_keys and new_keys - old_keys <= served_keys and not retains_removed_text:
            ledger.proposals.set_pending(path, [proposal.id], False)


def find_pending_updates(ledger: Ledger, path: str, served: str) -> list[Unit]:
    """The units of `served` that a proposal would replace or remove, or that a proposal for any page contradicts."""
    old_texts = {
        text for proposal in ledger.proposals.get_related(path) for text in _get_old_texts(proposal, path) if text
    }
    if not old_texts:
        return []
    return [unit for unit in split_units(served) if unit.key and any(_contains_unit(text, unit) for text in old_texts)]


def get_affected_paths(ledger: Ledger) -> set[str]:
    """The pages for which `find_pending_updates` may find a unit."""
    proposals = ledger.proposals.get_pending()
    evidence = (sentence for proposal in proposals for finding in proposal.findings for sentence in finding.evidence)
    return {proposal.path for proposal in proposals} | {sentence.path for sentence in evidence}


def _get_old_texts(proposal: Proposal, path: str) -> Iterator[str]:
    for finding in proposal.findings:
        if proposal.path == path:
            yield finding.old
        if finding.reason in FACTUAL_REASONS:
            yield from (sentence.text for sentence in finding.evidence[:1] if sentence.path == path)


def _contains_unit(text: str, unit: Unit) -> bool:
    """`text` is the keys of whole units, so a heading does not match the same word inside a sentence."""
    return unit.key in text.split("\n") or (unit.kind != "heading" and unit.key in text)
