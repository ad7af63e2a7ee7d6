"""Builds the public version of one page."""

import re
from collections.abc import Callable
from functools import partial

from pipeline.judge.edits import Change
from pipeline.judge.omission import remove_units
from pipeline.markdown import fields
from pipeline.markdown.blocks import convert_line_endings, parse_blocks, replace_spans
from pipeline.markdown.hidden_text import strip_hidden_text
from pipeline.markdown.links import (
    Link,
    encode_link_path,
    find_links,
    format_link,
    get_relative_path,
    redact_label,
    replace_links,
)
from pipeline.markdown.tables import normalize_cell, parse_table_rows
from pipeline.markdown.tiers import Tier, find_private_rows, get_row_name, get_row_tier

UNPUBLISHED_LABEL = "(not published)"
_PUBLIC_FIELDS = "title", "description"
_HTML_LINK = re.compile(
    r"""<(a|img|iframe|source|embed)\b[^<>]*?\b(?:href|src)=["']?+(?![a-z]+://|#|mailto:)[^<>]*>(?:.*?</\1>)?""",
    re.I | re.S,
)

# Maps a link to the path of its published target, or to the names of its unpublished target, which must be redacted.
TargetResolver = Callable[[Link], str | list[str]]


def build_public_body(path: str, versions: list[str], max_tier: Tier) -> tuple[str, bool]:
    """Return the text that is both trusted and still served, and whether unverified changes were omitted.

    `versions` are the trusted, served and file text. A table row has the strictest tier that any version assigns it.
    """
    row_tiers: dict[str, Tier] = {}
    for name, tier in (entry for text in versions for entry in find_private_rows(text).items()):
        row_tiers[name] = max(tier, row_tiers.get(name, "A"))

    def remove_private_text(text: str) -> str:
        body = _remove_private_rows(convert_line_endings(fields.get_body(text), "\n"), row_tiers, max_tier)
        # A table inside a component is parsed as a table only after the component's tags are removed.
        return _remove_private_rows(strip_hidden_text(body, path), row_tiers, max_tier)

    trusted, served = map(remove_private_text, versions[:2])
    if trusted == served:
        return trusted, False
    change = Change("", trusted, served)
    changed_units = {unit for index in change.content_edit_indices for unit in change.edits[index].old}
    return remove_units(trusted, changed_units), bool(change.content_edit_indices)


def _remove_private_rows(text: str, row_tiers: dict[str, Tier], max_tier: Tier) -> str:
    replacements = []
    for row in parse_table_rows(text):
        if row.is_data and max(get_row_tier(row), row_tiers.get(get_row_name(row), "A")) > max_tier:
            replacements.append((row.start, row.end, ""))
        elif "tier" in row.header:
            cells = (cell for cell, column in zip(row.cells, row.header, strict=False) if column != "tier")
            replacements.append((row.start, row.end, row.format_cells(cells)))
    text = replace_spans(text, replacements)
    # A blank line can detach rows from their header, in which case only a cell's value indicates the tier.
    detached_blocks = (
        block for block in parse_blocks(text) if block.kind == "paragraph" and text[block.start :].startswith("|")
    )
    block_lines = ((block, text[block.start : block.end].splitlines(keepends=True)) for block in detached_blocks)
    return replace_spans(
        text,
        (
            (block.start, block.end, "".join(line for line in lines if not _has_private_tier(line, max_tier)))
            for block, lines in block_lines
        ),
    )


def _has_private_tier(line: str, max_tier: Tier) -> bool:
    return any(cell in ("b", "c") and cell.upper() > max_tier for cell in map(normalize_cell, line.split("|")))


def rewrite_public_links(body: str, path: str, resolve_target: TargetResolver) -> str:
    """Remove each link to an unpublished target, and redact its label if that shares a word with the title or path."""

    def rewrite_link(link: Link) -> str | None:
        if not link.is_local:
            return format_link(link.label or link.anchor[1:], path, path, link.anchor) if link.is_wikilink else None
        target = resolve_target(link)
        if isinstance(target, str):
            if link.is_definition:
                return f"[{link.label}]: {encode_link_path(get_relative_path(target, path))}"
            return format_link(rewrite_label(link) or link.target, target, path, link.anchor)
        if link.is_definition:
            return ""
        return redact_label(rewrite_label(link), [link.target, *target], UNPUBLISHED_LABEL)

    def rewrite_label(link: Link) -> str:
        return replace_links(link.label, rewrite_link)

    for definition in [link for link in find_links(body) if link.is_definition and link.is_local]:
        if not isinstance(target := resolve_target(definition), str):
            label, private_names = re.escape(definition.label), [definition.target, *target]
            reference_pattern = rf"(?i)!?\[([^\[\]]*)\]\[{label}\]|(?<!\[)!?\[({label})\](?:\[\])?(?![(:\]])"
            body = re.sub(reference_pattern, partial(_redact_reference, private_names), body)
    body = replace_links(body, rewrite_link)
    replacements = (
        (block.start, block.end, _HTML_LINK.sub(UNPUBLISHED_LABEL, body[block.start : block.end]))
        for block in parse_blocks(body)
        if block.kind != "code"
    )
    return replace_spans(body, replacements)


def _redact_reference(private_names: list[str], match: re.Match[str]) -> str:
    return redact_label(match[1] or match[2] or "", private_names, UNPUBLISHED_LABEL)


def has_html_tier_column(text: str) -> bool:
    """The rows of an HTML table cannot be parsed reliably, so they cannot be filtered by tier."""
    return bool(re.search(r"(?i)<t[hd]\b[^<>]*>(?:\s|<\w+>)*tier\b", text))


def assemble_page(trusted: str, body: str, caveats: list[str]) -> str:
    """Copy only `_PUBLIC_FIELDS` from `trusted`, because other fields may name sources and private pages."""
    visible_values = {key: strip_hidden_text(fields.get_value(trusted, key)).strip() for key in _PUBLIC_FIELDS}
    values = {key: value for key, value in visible_values.items() if value and "[[" not in value}
    front_matter = (
        "".join(["---\n", *(f"{key}: {fields.quote_value(value)}\n" for key, value in values.items()), "---\n"])
        if values
        else ""
    )
    caveat_text = "".join(f"\n> Caveat: {text}\n" for caveat in caveats if (text := strip_hidden_text(caveat).strip()))
    return f"{front_matter}{body.strip()}\n{caveat_text}"
