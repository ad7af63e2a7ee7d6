"""Recognizes edits that return a page to text that was trusted before, as a branch switch or a stash does."""

from itertools import islice

from pipeline.judge.edits import Change, Edit
from pipeline.judge.verdicts import EditVerdict, Judgement, aggregate_verdicts
from pipeline.markdown.units import split_units
from pipeline.trust.ledger import Ledger

# Each comparison is a diff of the whole page.
_MAX_COMPARED_VERSIONS = 20


def annotate_reverts(ledger: Ledger, change: Change, judgement: Judgement) -> Judgement:
    """Annotate each blocked edit and fact change that also leads from `change.before` to an earlier trusted version."""
    candidates = {
        edit
        for edit, verdict in zip(change.edits, judgement.edit_verdicts, strict=True)
        if verdict.decision == "block" or verdict.kind == "fact_change"
    }
    if not candidates:
        return judgement
    revert_keys, file_lines = set(), change.after.splitlines()
    versions = _find_trusted_versions(ledger, change.path)
    for trusted_hash, file_hashes in islice(versions.items(), _MAX_COMPARED_VERSIONS):
        trusted_text = ledger.find_text(trusted_hash)
        if trusted_text is None or trusted_text == change.before:
            continue
        trusted_keys = {unit.key for unit in split_units(trusted_text)}
        if not any(all(unit.key in trusted_keys for unit in edit.new) for edit in candidates):
            continue
        # Early versions lack most of today's text, so a removal counts only if the whole file is that version.
        file_texts = (ledger.find_text(file_hash) for file_hash in file_hashes)
        is_same_file = any(text is not None and text.splitlines() == file_lines for text in file_texts)
        edits = Change(change.path, change.before, trusted_text).edits
        revert_keys |= {_get_edit_key(edit) for edit in edits if is_same_file or edit.kind not in ("remove", "move")}
    reverted_edits = {edit for edit in candidates if _get_edit_key(edit) in revert_keys}
    verdicts = [
        EditVerdict("annotate", "reverted", 0.0, kind=verdict.kind) if edit in reverted_edits else verdict
        for edit, verdict in zip(change.edits, judgement.edit_verdicts, strict=True)
    ]
    return aggregate_verdicts(change, verdicts) if reverted_edits else judgement


def _find_trusted_versions(ledger: Ledger, path: str) -> dict[str, set[str]]:
    """Maps the hash of each trusted text, newest first, to the hashes of the served texts that it was part of."""
    versions: dict[str, set[str]] = {}
    for event in ledger.get_history(path):
        if event.trusted:
            versions.setdefault(event.trusted, {event.trusted}).add(event.served)
        # `reject`, `restore` and `forget` reject the page's earlier versions.
        if event.action in ("rejected", "restored", "forgotten"):
            break
    return versions


def _get_edit_key(edit: Edit) -> tuple[str, str]:
    """The same sentence under another heading is another statement."""
    return edit.fingerprint, edit.first_unit.heading
