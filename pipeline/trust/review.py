"""The review actions on a whole page. Each maps the page's state to its new state, which `ReviewStep` applies."""

from dataclasses import replace

from pipeline.errors import PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.units import split_units
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger
from pipeline.trust.past_versions import ForgottenVersionError, resolve_version
from pipeline.trust.records import UNREADABLE, PageRecord
from pipeline.trust.undo import PageState

# The sentinel version of a page whose file was deleted.
DELETED_VERSION = "deleted"


def get_review_version(state: PageState) -> str | None:
    """Identifies what `diff` shows: the file, and the pending proposals. None for a deleted page with no proposal."""
    proposal_ids = [proposal.id for proposal in state.proposals]
    return compute_hash(f"{state.file_hash} {proposal_ids}") if proposal_ids else state.file_hash


def check_expected_version(state: PageState, expected_version: str | None) -> None:
    if expected_version is not None and len(expected_version) < len(DELETED_VERSION):
        raise PeripheralError(
            f"version {expected_version!r} is too short: expected at least {len(DELETED_VERSION)} characters; "
            "`peripheral diff` prints the version"
        )
    if not (get_review_version(state) or DELETED_VERSION).startswith(expected_version or ""):
        raise PeripheralError(f"{state.path} has changed again; run `peripheral diff` first")


def approve_file(state: PageState) -> PageState:
    """Trust the file's text, or accept its deletion."""
    if (record := state.record) is None:
        return state
    if record.seen == UNREADABLE:
        raise PeripheralError(record.findings[0].cause)
    if record.seen is None:
        # The trusted text is retained, so that a page recreated at this path is judged against it.
        findings = tuple(replace(finding, since=0.0) for finding in record.findings)
        return state.replace_record(replace(record, findings=findings))
    return state.replace_record(_build_trusted_record(record.path, record.seen))


def reject_page(ledger: Ledger, state: PageState) -> PageState:
    """Drop the proposals, and return the file to the trusted text. The file of a new page is deleted."""
    record, rejected_state = state.record, replace(state, proposals=())
    if record is None or not record.findings or (record.seen is None and state.proposals):
        if not state.proposals:
            raise PeripheralError(f"nothing in {state.path} is withheld, unverified or proposed")
        return rejected_state
    if record.seen is None:
        return restore_page(ledger, state)
    return reject_file(ledger, rejected_state, record)


def reject_file(ledger: Ledger, state: PageState, record: PageRecord) -> PageState:
    check_not_transcript(ledger, record)
    return state.replace_record(_build_trusted_record(record.path, record.trusted) if record.trusted else None)


def check_not_transcript(ledger: Ledger, record: PageRecord) -> None:
    if fields.is_transcript(ledger.get_text(record.served)):
        raise PeripheralError(
            f"{record.path} is a transcript, which keeps every turn; `restore` reverts an edit that altered a turn"
        )


def restore_page(ledger: Ledger, state: PageState) -> PageState:
    """Remove the withheld edits from the file, or recreate the file of a deleted page."""
    record = state.record
    if record and record.verdict == "unjudged":
        raise PeripheralError(
            f"{record.path} could not be judged ({record.findings[0].cause}), so its acceptable edits are unknown; "
            "`restore --version` restores a version from the log"
        )
    if record is None or (record.seen is not None and record.decision != "block"):
        hint = "`reject` drops its proposals" if state.proposals else "`restore --version` restores an older version"
        raise PeripheralError(f"nothing is withheld from the file {state.path}; {hint}")
    is_transcript = fields.is_transcript(ledger.get_text(record.served))
    if is_transcript and any(finding.decision == "block" and not finding.old for finding in record.findings):
        raise PeripheralError(
            f"{record.path} is a transcript, which keeps every turn; approve it, or leave it withheld"
        )
    if record.seen and is_empty_new_page(ledger, record):
        return state.replace_record(None)
    annotations = tuple(
        finding for finding in record.findings if finding.decision == "annotate" and finding.fingerprint
    )
    return state.replace_record(
        PageRecord(
            record.path, record.trusted, record.served, record.served, retry=not record.seen, findings=annotations
        )
    )


def is_empty_new_page(ledger: Ledger, record: PageRecord) -> bool:
    """Whether the page was never trusted, and serves nothing but headings."""
    units = split_units(ledger.get_text(record.served))
    return record.trusted is None and all(unit.kind == "heading" or not unit.key for unit in units)


def restore_version(ledger: Ledger, state: PageState, version: str) -> PageState:
    """Write `version` to the file. A previously trusted version is trusted again; any other is judged as a change."""
    trusted_hashes = {event.trusted for event in ledger.get_history(state.path)}
    logged_hashes = {event.version for event in ledger.get_history(state.path, include_undone=True)}
    version_hash = resolve_version(state.path, version, trusted_hashes | logged_hashes)
    if ledger.get_content(version_hash) is None:
        raise ForgottenVersionError(state.path, version)
    if version_hash in trusted_hashes:
        return state.replace_record(_build_trusted_record(state.path, version_hash))
    return replace(state, file_hash=version_hash)


def _build_trusted_record(path: str, text_hash: str) -> PageRecord:
    return PageRecord(path, text_hash, text_hash, text_hash)
