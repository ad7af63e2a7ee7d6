"""Identifies the statements of a page by hash, and dates them from the log."""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from rapidfuzz.distance import Indel

from pipeline.markdown.units import Unit, split_units
from pipeline.sources.grounding.claims import parse_claim, replace_links_with_labels
from pipeline.storage.files import compute_hash
from pipeline.trust.ledger import Ledger

_MIN_REWORDING_SIMILARITY = 0.9


@lru_cache(maxsize=256)
def index_statements(text: str) -> Mapping[str, Unit]:
    """The first unit of `text` with each key, by the key's hash."""
    return {compute_hash(unit.key): unit for unit in reversed(split_units(text)) if unit.key}


def is_rewording(old_text: str, new_text: str) -> bool:
    """An estimate for a pair of texts that the judge did not classify."""
    old_text, new_text = replace_links_with_labels(old_text), replace_links_with_labels(new_text)
    old, new = parse_claim(old_text), parse_claim(new_text)
    is_similar = Indel.normalized_similarity(old_text, new_text) >= _MIN_REWORDING_SIMILARITY
    return old == new or (is_similar and (old.numeric_values, old.is_negated) == (new.numeric_values, new.is_negated))


def find_first_served_time(ledger: Ledger, path: str, key: str) -> float:
    """When the page first served the statement `key`. Correcting or rewording a statement does not make it newer."""
    is_fact_change = compute_hash(key) in ledger.fact_changes.get_previous_values(path)
    history = ledger.get_history(path)
    for event in reversed(history):
        if (text := ledger.find_text(event.served)) is None:
            # A forgotten version may have had the statement, unless it is known to have come later.
            if not is_fact_change:
                return event.operation_time
            continue
        statements = index_statements(text)
        if compute_hash(key) in statements:
            return event.operation_time
        current_statements = index_statements(ledger.get_served_text(path))
        replaced_keys = (statements[key_hash].key for key_hash in statements.keys() - current_statements.keys())
        if not is_fact_change and any(is_rewording(old_key, key) for old_key in replaced_keys):
            return event.operation_time
    return history[0].operation_time


def format_date(timestamp: float) -> str:
    """The local day, as `--as-of` takes it."""
    return datetime.fromtimestamp(timestamp).date().isoformat()
