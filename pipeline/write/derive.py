"""Saves text derived from a source into a page, replacing its previous version and preserving manual additions."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from pipeline.markdown import fields
from pipeline.markdown.blocks import convert_line_endings, detect_line_ending
from pipeline.markdown.sections import get_title, parse_sections, strip_headings
from pipeline.markdown.tiers import get_page_tier
from pipeline.sources.grounding.claims import extract_statements
from pipeline.trust.records import Citation
from pipeline.write.gates import WriteRefusedError
from pipeline.write.moving import remove_page
from pipeline.write.rederive import merge_derived_text
from pipeline.write.source_support import SourceSupport
from pipeline.write.writer import PageWriter, SaveResult

_GENERATED_FIELDS = {"title", "type", "aliases", "origin", "tier", "sources"}
_BLANK_LINE_SUFFIXES = ("\n\n", "\n\r\n")


def save_derived_text(
    writer: PageWriter, citation: Citation, previous: Citation | None, page_fields: Mapping[str, str]
) -> SaveResult:
    """Save the text of `citation` in its page, replacing the text of the `previous` citation.

    `page_fields` maps front matter keys to YAML values, and is used only if the page does not exist yet.
    Text that starts with a second-level heading is one section of a page that aggregates several sources.
    """
    page_citations = writer.ledger.get_citations(path=citation.path)
    other_citations = [other for other in page_citations if not previous or other.key != previous.key]
    generated_text = ""

    def apply_edit(served: str) -> str:
        nonlocal generated_text
        if served and not fields.is_derived(served):
            raise WriteRefusedError(f"{citation.path} is not a derived page, so it was not modified")
        page = served or _build_empty_page(page_fields, citation)
        body = fields.get_body(page)
        start, end = _find_derived_span(body, (previous or citation).text, match_content=previous is not None)
        text = (
            merge_derived_text(previous.text if previous else None, citation.text, body[start:end])
            if body[start:end].strip()
            else citation.text
        )
        front_matter = _update_front_matter(page[: len(page) - len(body)], citation, previous, other_citations)
        generated_text = front_matter + (body if not served else "")
        if text and body[end:] and not text.endswith(_BLANK_LINE_SUFFIXES):
            text += "\n"
        if text and start and not body[:start].endswith(_BLANK_LINE_SUFFIXES):
            text = "\n" + text
        return front_matter + body[:start] + convert_line_endings(text, detect_line_ending(page)) + body[end:]

    return writer.save_page(
        citation.path, apply_edit, lambda _: SourceSupport([citation], True, generated_text, previous)
    )


def remove_derived_text(writer: PageWriter, citation: Citation) -> bool:
    """Remove the text of `citation` from its page, and delete the page if it has no other content.

    Return whether a file changed.
    """
    path = citation.path
    with writer.tracker.lock:
        served = writer.get_served_text(path)
        is_derived = fields.is_derived(served)
        is_deletable = set(fields.get_keys(served)) <= _GENERATED_FIELDS and served == writer.read_file(path)
        is_fully_generated = is_deletable and fields.get_body(served).split() == citation.text.split()
        if is_derived and not is_fully_generated:
            save_derived_text(writer, replace(citation, text=""), citation, {})
        if (
            is_derived
            and is_deletable
            and (is_fully_generated or not strip_headings(fields.get_body(writer.get_served_text(path))).strip())
        ):
            remove_page(writer, path)
        with writer.ledger.begin_transaction():
            writer.ledger.delete_citation(citation)
        return is_derived


def _build_empty_page(page_fields: Mapping[str, str], citation: Citation) -> str:
    all_fields = {**page_fields, "origin": "derived", "tier": citation.tier}
    lines = "".join(f"{key}: {value}\n" for key, value in all_fields.items())
    front_matter = f"---\n{lines}---\n"
    if citation.text.startswith("## "):
        return f"{front_matter}# {fields.get_value(front_matter, 'title')}\n"
    return front_matter


def _find_derived_span(body: str, text: str, match_content: bool) -> tuple[int, int]:
    """Return the start and end offsets of the part of `body` that corresponds to the derived `text`.

    A section is matched by its heading or, if that was edited and `match_content` is true, by its sentences.
    """
    if not text.startswith("## "):
        return 0, len(body)
    spans = [(section.heading.start, section.end) for section in parse_sections(body) if section.heading.level == 2]
    heading_matches = [span for span in spans if body[slice(*span)].splitlines()[0].strip() == text.partition("\n")[0]]
    keys = {unit.key for unit in extract_statements(text)} if match_content and not heading_matches else set()
    content_matches = (
        span for span in spans if keys and keys <= {unit.key for unit in extract_statements(body[slice(*span)])}
    )
    return next(chain(heading_matches, content_matches), (len(body), len(body)))


def _update_front_matter(
    front_matter: str, citation: Citation, previous: Citation | None, other_citations: list[Citation]
) -> str:
    """Update the `sources`, `title` and `tier` fields.

    A tier that a person made stricter is preserved, and the tier is never more public than that of any source.
    """
    current_sources = fields.get_values(front_matter, "sources")
    sources = [name for name in current_sources if not previous or name != previous.source or name == citation.source]
    if citation.text:
        sources = list(dict.fromkeys([*sources, citation.source]))
    else:
        sources = [name for name in sources if name != citation.source]
    if sources != current_sources:
        front_matter = fields.set_field(front_matter, "sources", fields.quote_value(sources))
    if (
        previous
        and citation.text.startswith("# ")
        and fields.get_value(front_matter, "title") == get_title("", previous.text) != get_title("", citation.text)
    ):
        front_matter = fields.set_field(front_matter, "title", fields.format_value(get_title("", citation.text)))
    other_tiers = [other.tier for other in other_citations]
    is_tier_generated = previous is not None and get_page_tier(front_matter) == max([previous.tier, *other_tiers])
    tier = max([citation.tier, *other_tiers, *([] if is_tier_generated else [get_page_tier(front_matter)])])
    if fields.get_values(front_matter, "tier") == [tier]:
        return front_matter
    return fields.set_field(front_matter, "tier", tier)
