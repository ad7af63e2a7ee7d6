"""Detects stale pages: those with a cited source that was deleted, was modified or is due to be checked again."""

import time
from pathlib import Path

from pipeline.markdown.words import truncate_text
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.storage.files import compute_hash
from pipeline.storage.page_tree import read_limited_bytes
from pipeline.trust.ledger import Ledger
from pipeline.trust.records import Citation


def get_staleness_notice(ledger: Ledger, path: str, stale_days: float) -> str | None:
    for citation in ledger.get_citations(path=path):
        if cause := get_staleness_cause(ledger, citation, stale_days):
            return f"May be out of date: its source {truncate_text(citation.source, 100)} {cause}."
    return None


def get_staleness_cause(ledger: Ledger, citation: Citation, stale_days: float) -> str | None:
    current_hash = _get_source_hash(ledger, citation)
    if current_hash is None:
        return "is gone"
    is_modified = current_hash != citation.hash
    if is_modified and (citation.file or not _has_cited_statements(ledger.get_text(current_hash), citation)):
        return "has changed" if citation.hash else "no longer bears it out"
    if (age_days := (time.time() - citation.time) / 86400) >= stale_days:
        return f"was last checked {age_days:.0f} days ago"
    return None


def _get_source_hash(ledger: Ledger, citation: Citation) -> str | None:
    if not citation.file:
        record = ledger.get_record(citation.source)
        return record.served if record and record.seen else None
    try:
        return compute_hash(read_limited_bytes(Path(citation.file)))
    except OSError:
        return None


def _has_cited_statements(source_text: str, citation: Citation) -> bool:
    # A concept page quotes one sentence; its other statements are links.
    cited_units = extract_statements(citation.text)[: 1 if citation.writer == "maintain" else None]
    cited_keys = {replace_links_with_labels(unit.key) for unit in cited_units}
    source_keys = {replace_links_with_labels(unit.key) for unit in extract_statements(source_text)}
    return cited_keys <= source_keys
