"""Finds forgotten text in deleted pages, such as a sync conflict copy, whose texts the ledger retains."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pipeline.judge.omission import remove_units
from pipeline.markdown.units import Unit, split_units
from pipeline.trust.ledger import Ledger

# A shorter statement occurs in unrelated pages by chance.
_MIN_STATEMENT_CHARACTERS = 8
# A token with letters and digits may be a secret, whichever sentence it is in.
_SECRET_TOKEN = re.compile(r"\b(?=\w*\d)(?=\w*[^\W\d])\w{8,}")


class ForgottenText:
    """The statements, lines of code and possible secrets that are in `old_texts` but not in `current_text`."""

    def __init__(self, old_texts: Iterable[str], current_text: str) -> None:
        self._fragments = _extract_text_fragments(old_texts) - _extract_text_fragments([current_text])

    def occurs_in(self, text: str) -> bool:
        return not self._fragments.isdisjoint(_extract_text_fragments([text]))

    def remove_from(self, text: str) -> str:
        return remove_units(text, {unit for unit in split_units(text) if self._fragments & _extract_fragments(unit)})


def redact_deleted_pages(ledger: Ledger, forgotten: ForgottenText) -> dict[str, set[str]]:
    """Remove `forgotten` from the pages that have no file, which stay restorable without it.

    Returns the hashes of the versions to erase, by path.
    """
    existing_paths = ledger.get_stamps()
    versions = [
        (event.path, text_hash)
        for event in ledger.get_events(include_undone=True)
        for text_hash in (event.version, event.trusted, event.served)
    ]
    versions += [(item.path, text_hash) for item in ledger.proposals.get_all() for text_hash in (item.base, item.text)]
    hashes_by_path: dict[str, set[str]] = {}
    for path, text_hash in set(versions):
        if text_hash and path not in existing_paths and forgotten.occurs_in(ledger.find_text(text_hash) or ""):
            hashes_by_path.setdefault(path, set()).add(text_hash)
    for path, hashes in hashes_by_path.items():
        hashes |= ledger.proposals.delete_proposals(path)
        ledger.fact_changes.delete_previous_values(path)
        ledger.save_citations(
            replace(citation, text=forgotten.remove_from(citation.text)) for citation in ledger.get_citations(path=path)
        )
        if record := ledger.get_record(path):
            trusted = record.trusted and ledger.store_text(forgotten.remove_from(ledger.get_text(record.trusted)))
            served = ledger.store_text(forgotten.remove_from(ledger.get_text(record.served)))
            ledger.save_record(redacted := replace(record, trusted=trusted, served=served))
            ledger.log_event("forgotten", redacted)
    return hashes_by_path


def _extract_text_fragments(texts: Iterable[str]) -> set[str]:
    return {fragment for text in texts for unit in split_units(text) for fragment in _extract_fragments(unit)}


def _extract_fragments(unit: Unit) -> set[str]:
    lines = () if unit.kind == "heading" else map(str.strip, unit.key.split("\n"))
    return {line for line in lines if len(line) >= _MIN_STATEMENT_CHARACTERS} | set(_SECRET_TOKEN.findall(unit.body))
