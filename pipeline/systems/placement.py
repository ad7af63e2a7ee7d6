"""The placement constraints that apply to every system."""

from pipeline.markdown import fields
from pipeline.markdown.links import find_links
from pipeline.markdown.supersession import is_superseded
from pipeline.markdown.tables import parse_table_rows
from pipeline.markdown.tiers import get_page_tier
from pipeline.markdown.units import Unit, split_units
from pipeline.markdown.words import split_words
from pipeline.sources.grounding.checker import Checker, find_unsupported_units
from pipeline.sources.grounding.claims import parse_claim, replace_links_with_labels
from pipeline.sources.grounding.source_text import SourceText
from pipeline.systems.interface import Placement

NEW_FILE = Placement("new_file")
_MAX_PREMISES = 2


def can_accept_placement(page: str) -> bool:
    """Whether text that is written with no path may be added to `page`. A tier A or B page could be published."""
    is_reserved = fields.is_transcript(page) or fields.is_derived(page) or is_superseded(page)
    return bool(page) and not is_reserved and get_page_tier(page) == "C"


def is_entailed_by_page(page: str, text: str, checker: Checker) -> bool:
    """Whether each sentence of `text` follows from one sentence of `page`. Parts of two sentences do not add up to one.

    False for a transcript, whose content may still be saved to a page.
    """
    new_units, stored_units = _get_body_units(text), _get_body_units(page)
    if not new_units or fields.is_transcript(page):
        return False
    row_sentences = {page[row.start : row.end].strip(" >\r\n"): row.format_sentence() for row in parse_table_rows(page)}

    def is_entailed(unit: Unit) -> bool:
        terms = parse_claim(unit.key).content_terms
        candidates = sorted(
            (stored for stored in stored_units if _has_same_context(unit, stored)),
            key=lambda stored: -len(terms & parse_claim(f"{stored.heading} {stored.key}").content_terms),
        )
        return any(stored.key == unit.key for stored in candidates) or any(
            _is_paraphrase(unit, stored, row_sentences.get(stored.body, stored.key), checker)
            for stored in candidates[:_MAX_PREMISES]
        )

    return all(map(is_entailed, new_units))


def _get_body_units(text: str) -> list[Unit]:
    return [unit for unit in split_units(text) if unit.key and unit.kind not in ("heading", "front_matter")]


def _has_same_context(unit: Unit, stored: Unit) -> bool:
    """The subject or the date of `unit` may appear only in its headings, or in the sentence that introduces it."""
    context = parse_claim(" ".join([*unit.headings, unit.intro]))
    stored_context = parse_claim(" ".join([*stored.headings, stored.intro, stored.key]))
    return context.content_terms <= stored_context.content_terms and (
        context.numeric_values <= stored_context.numeric_values
    )


def _is_paraphrase(unit: Unit, stored: Unit, statement: str, checker: Checker) -> bool:
    new_targets, stored_targets = ({link.target for link in find_links(text)} for text in (unit.body, stored.body))
    if "code" in (unit.kind, stored.kind) or stored.key.startswith("[ ]") or not new_targets <= stored_targets:
        return False
    source = SourceText(f"{', '.join(stored.headings)}\n\n{replace_links_with_labels(statement)}")
    return bool(split_words(unit.key)) and not find_unsupported_units(unit.key, source, checker)
