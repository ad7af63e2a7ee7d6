"""The extractive writer: splits a source's verbatim sentences into pages within the length limits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from pipeline.ingest.lint import count_words
from pipeline.ingest.normalizer import strip_html_tags
from pipeline.markdown.blocks import replace_spans
from pipeline.markdown.links import find_links, replace_links
from pipeline.markdown.sections import get_title, parse_sections
from pipeline.markdown.tables import parse_table_rows
from pipeline.markdown.units import Unit, join_units, split_units
from pipeline.markdown.words import split_words, truncate_text
from pipeline.settings import Lint
from pipeline.write import naming, splice

CONTINUATION_PREFIX = "Continued in "
TITLE_AND_LINK_WORDS = 40


@dataclass(frozen=True)
class PagePart:
    title: str
    body: str


def extract_title(item_name: str, text: str) -> str:
    title, heading = get_title(item_name, text), splice.get_opening_heading(text)
    if title == naming.get_stem(item_name):
        is_root = heading and sum(section.heading.level <= heading.level for section in parse_sections(text)) == 1
        title = heading.title if heading and is_root else ""
    plain_title = strip_html_tags(replace_links(title, lambda link: "" if link.is_embed else link.label or link.target))
    return truncate_text(plain_title, 120) if split_words(plain_title) else naming.derive_title_from_path(item_name)


def is_generated_unit(unit: Unit) -> bool:
    """Return whether ingest generated `unit`: the title of a page or short note, or the link to the next part."""
    return unit.line == 1 or unit.key.startswith(CONTINUATION_PREFIX)


def split_parts(title: str, text: str, rules: Lint) -> list[PagePart]:
    """Split `text` into parts, at headings where possible. Every sentence is in exactly one part."""
    text = splice.strip_title(text, title)
    definitions = {link.label: text[link.start : link.end] for link in find_links(text) if link.is_definition}
    text = replace_links(text, lambda link: "" if link.is_definition else None)
    parts = []
    for index, units in enumerate(_partition_units(split_units(_split_long_tables(text, rules)), rules)):
        body = splice.shift_headings(join_units(units).strip("\n").lstrip(" "), 2)
        used_definitions = [
            line for label, line in definitions.items() if re.search(rf"(?i)\[{re.escape(label)}\](?!\()", body)
        ]
        subtitle = next((" > ".join(unit.headings[-1:]) for unit in units if unit.key), "") or f"part {index + 1}"
        part_title = f"{title}: {subtitle}" if index else title
        parts.append(PagePart(part_title, "\n\n".join([body.rstrip(), "\n".join(used_definitions)]).rstrip()))
    return parts


def _split_long_tables(text: str, rules: Lint) -> str:
    """Split each table that is too long for one page into several tables that repeat its header."""
    insertions, header, word_count = [], "", 0
    for row in parse_table_rows(text):
        line = text[row.start : row.end]
        if not row.is_data:
            header, word_count = header + line if not split_words(line) else line, 0
        elif (word_count := word_count + count_words(line)) > rules.most_words * 0.7:
            insertions.append((row.start, row.start, f"\n{header}"))
            word_count = count_words(line)
    return replace_spans(text, insertions)


def _partition_units(units: tuple[Unit, ...], rules: Lint) -> Iterator[tuple[Unit, ...]]:
    word_offsets = [0, *accumulate(count_words(unit.body) for unit in units)]
    max_words, start = max(rules.most_words - TITLE_AND_LINK_WORDS, 2 * rules.least_words, 1), 0
    while (remaining_words := word_offsets[-1] - word_offsets[start]) > max_words:
        target_words = remaining_words / -(-remaining_words // max_words)
        candidates: list[tuple[float, int]] = []
        for index in range(start + 1, len(units) - 1):
            word_count = word_offsets[index] - word_offsets[start]
            if word_count > max_words and candidates:
                break
            is_long_enough = min(word_count, remaining_words - word_count) >= rules.least_words
            if is_long_enough and (score := _score_split_point(units[index - 1], units[index])):
                candidates.append((score - 3 * abs(word_count - target_words) / target_words, index))
        if not candidates:
            break
        yield units[start : max(candidates)[1]]
        start = max(candidates)[1]
    yield units[start:]


def _score_split_point(before: Unit, after: Unit) -> float:
    """Score a split between two units. It is 0 (forbidden) in a table or list item, and after a heading or a colon."""
    if before.kind == "heading" or not after.key:
        return 0
    if after.kind == "heading":
        return 5 - len(after.headings) / 2
    if (
        before.key.endswith(":")
        or (after.kind == "row" and after.prefix.count("\n") < 2)
        or after.depth > (after.kind != "code")
    ):
        return 0
    return (1.5 if after.is_block_start else 0.5) if after.kind == "paragraph" else float(after.is_block_start)
