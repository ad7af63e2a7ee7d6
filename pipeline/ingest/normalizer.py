"""Normalizes a source's text by removing hidden text, images, HTML markup, placeholders and tables of contents."""

import html
import re
from collections.abc import Callable
from itertools import pairwise

from pipeline.ingest.lint import count_words, find_placeholder
from pipeline.judge.omission import remove_units
from pipeline.markdown import fields
from pipeline.markdown.blocks import INLINE_CODE, get_front_matter, parse_blocks, replace_spans
from pipeline.markdown.data_urls import elide_data_urls
from pipeline.markdown.hidden_text import strip_hidden_text
from pipeline.markdown.links import Link, replace_links
from pipeline.markdown.sections import parse_sections, strip_headings
from pipeline.markdown.tables import parse_table_rows
from pipeline.markdown.units import split_units
from pipeline.markdown.words import split_words
from pipeline.settings import Lint
from pipeline.storage.page_tree import is_page_path

_PROSE_SUFFIXES = ("", ".txt", ".text", ".rst", ".adoc", ".org")
_HTML_TAG = re.compile(
    r"</?(?:a|b|i|u|p|br|hr|em|h\d|[uod]l|li|d[dt]|div|img|pre|sub|sup|kbd|code|span|font|small|strong|center|table|t[dhr]"
    r"|thead|tbody|video|source|iframe|button|aside|figure|figcaption|picture|details|summary|section|blockquote)"
    r"(?=[\s/>])[^<>]{0,2000}>",
    re.I,
)
_HTML_LINK = re.compile(r"<a\b.{0,2000}?</a>", re.S)
_CELL_BOUNDARY = re.compile(r"</t[dh]>\s*(?=<t[dh])", re.I)
_LINE_BREAK = re.compile(r"<br ?/?>|</(?:tr|li|p|div|h\d|summary)>", re.I)
_METADATA_KEYS = "title", "tier", "origin", "type", "layout", "permalink", "redirect_from", "cssclasses", "aliases"
_MIN_STATEMENT_WORDS = 5

# Maps a link to its replacement. None converts a local link to plain text, and leaves any other link unchanged.
LinkRewriter = Callable[[Link], str | None]


def is_prose(suffix: str) -> bool:
    return is_page_path(f"page{suffix}") or suffix.lower() in _PROSE_SUFFIXES


def convert_to_markdown(text: str, suffix: str, rules: Lint) -> str:
    """Wrap code in a fence, and remove hidden text from prose.

    If a note's body is shorter than `rules.least_words`, append its fields as a list.
    """
    if not is_prose(suffix):
        return f"````{suffix[1:]}\n{text.rstrip()}\n````\n"
    text = get_front_matter(text) + strip_hidden_text(elide_data_urls(fields.get_body(text)), suffix)
    keys = [key for key in fields.get_keys(text) if key.casefold() not in _METADATA_KEYS]
    if not keys or count_words(fields.get_body(text)) >= rules.least_words:
        return text
    list_items = (f"- {key}: {', '.join(values)}\n" for key in keys if (values := fields.get_values(text, key)))
    return f"{text.rstrip()}\n\n{''.join(list_items)}"


def normalize_page(text: str, rules: Lint, rewrite_link: LinkRewriter = lambda link: None) -> str:
    text = strip_hidden_text(fields.get_body(text))
    normalized_blocks = [
        (block.start, block.end, _normalize_block(text[block.start : block.end], block.kind, rules))
        for block in parse_blocks(text)
        if block.kind != "code"
    ]
    text = replace_spans(text, normalized_blocks)
    text = replace_links(text, lambda link: "" if link.is_embed and not link.is_wikilink else None)
    text = _remove_placeholders(replace_links(text, lambda link: _normalize_link(link, rewrite_link)), rules)
    for section in reversed(parse_sections(text)):
        is_label = len(split_words(section.heading.title)) < _MIN_STATEMENT_WORDS or section.heading.level == 1
        if is_label and not strip_headings(text[section.heading.end : section.end]).strip():
            text = text[: section.heading.start] + text[section.direct_content_end :]
    gaps = ((block.end, next_block.start) for block, next_block in pairwise(parse_blocks(text)))
    collapsed_gaps = ((start, end, "\n") for start, end in gaps if text[start:end].count("\n") > 1)
    return replace_spans(text, collapsed_gaps).strip("\n")


def count_placeholders(text: str, rules: Lint) -> int:
    return sum(
        unit.kind != "code" and bool(find_placeholder(unit.body, rules)) for unit in split_units(fields.get_body(text))
    )


def replace_banned_characters(text: str, rules: Lint) -> str:
    """Apply the replacements in `rules.banned`, except inside inline code."""
    parts = re.split(f"({INLINE_CODE.pattern})", text)
    for banned, replacement in rules.banned.items():
        padding = " ?" if replacement != replacement.strip() else ""
        parts[::2] = [replacement.join(re.split(f"{padding}{re.escape(banned)}{padding}", part)) for part in parts[::2]]
    return "".join(parts)


def strip_html_tags(text: str) -> str:
    return _HTML_TAG.sub("", text)


def _remove_placeholders(text: str, rules: Lint) -> str:
    """Remove each unit that contains a placeholder. In a table, only the affected cell is cleared."""
    rows = [row for row in parse_table_rows(text) if any(find_placeholder(cell, rules) for cell in row.cells)]
    cleared_rows = ((row, ("" if find_placeholder(cell, rules) else cell for cell in row.cells)) for row in rows)
    text = replace_spans(text, ((row.start, row.end, row.format_cells(cells)) for row, cells in cleared_rows))
    return remove_units(
        text, {unit for unit in split_units(text) if unit.kind != "code" and find_placeholder(unit.body, rules)}
    )


def _normalize_block(block: str, kind: str, rules: Lint) -> str:
    if re.fullmatch(r"\s*(?:[-*+]|\d+\.) +\[[^\[\]]*\]\(#[^()]*\)\s*", block):
        return ""  # An entry of a table of contents.
    if kind != "html":
        return replace_banned_characters(block, rules)
    if not split_words(strip_html_tags(_HTML_LINK.sub("", block))):
        return ""  # Badges and buttons.
    if block.lstrip().startswith("<pre"):
        return f"````\n{html.unescape(strip_html_tags(block)).strip(chr(10))}\n````\n"
    lines = strip_html_tags(_LINE_BREAK.sub("\n", _CELL_BOUNDARY.sub(" | ", block))).splitlines()
    return replace_banned_characters("".join(f"{line.strip()}\n" for line in lines if line.strip()), rules)


def _normalize_link(link: Link, rewrite_link: LinkRewriter) -> str | None:
    is_external = link.target and not link.is_local
    if is_external and not link.label.strip():
        return ""
    if (replacement := rewrite_link(link) if link.target else None) is not None or is_external:
        return replacement
    return "" if link.is_definition or link.is_embed else link.label or link.target
