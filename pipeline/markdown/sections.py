"""Splits a page into sections, and into passages, which are the unit of search and of token budgets."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.errors import PeripheralError
from pipeline.markdown import fields
from pipeline.markdown.blocks import Block, convert_line_endings, parse_blocks, push_heading, replace_spans
from pipeline.markdown.data_urls import elide_data_urls, map_elided_offsets
from pipeline.markdown.hidden_text import strip_hidden_text
from pipeline.markdown.links import replace_links
from pipeline.markdown.words import split_words, truncate_text

MAX_PASSAGE_CHARACTERS = 1400
# The title heading and the first paragraph are looked for in this many characters.
_MAX_INTRODUCTION_CHARACTERS = 5000

_LINK_TARGET = re.compile(r"\]\([^()\s]{0,2000}\)")
_TAG_OR_HASHTAG = re.compile(r"<[^<>]*>|&\w+;|(?<!\S)#[\w/-]+|\{[{%].*?[%}]\}|!?\[[^\[\]]*\]\[[^\[\]]*\]")
_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+\r?\n.*?\n\+\+\+", re.S)
# The common case, which needs no parsing.
_PLAIN_TITLE_HEADING = re.compile(r"[\r\n]*# ([^#<{%\r\n\U000e0000-\U000e007f]+)(?:[\r\n]|\Z)")
_QUOTE_PREFIX = re.compile(r" *>")


@dataclass(frozen=True, slots=True)
class Passage:
    """`text[start:end]`: a section without its subsections, or a part of a long one."""

    start: int
    end: int
    headings: tuple[str, ...]


def split_passages(text: str) -> list[Passage]:
    """A data URL is never split, and does not count towards a passage's length."""
    elided_text, get_original_offset = elide_data_urls(text), map_elided_offsets(text)
    return [
        Passage(get_original_offset(passage.start), get_original_offset(passage.end), passage.headings)
        for passage in _split_elided_passages(elided_text)
    ]


def _split_elided_passages(text: str) -> list[Passage]:
    passages: list[Passage] = []
    heading_stack: list[Block] = []
    start = end = 0
    has_body = False

    def append_passage() -> None:
        passages.append(Passage(start, end, tuple(heading.title for heading in heading_stack)))

    for block in _split_long_blocks(text):
        if has_body and (block.kind == "heading" or block.end - start > MAX_PASSAGE_CHARACTERS):
            append_passage()
            start, has_body = block.start, False
        if block.kind == "heading":
            heading_stack = push_heading(heading_stack, block)
        has_body = has_body or block.kind not in ("heading", "front_matter")
        end = block.end
    if end > start:
        append_passage()
    return passages


def _split_long_blocks(text: str) -> Iterator[Block]:
    """Yields the blocks of `text`. One that exceeds `max_length` is split at a line end, a sentence end or a space."""
    max_length = 3 * MAX_PASSAGE_CHARACTERS
    for block in parse_blocks(text):
        start = block.start
        while block.end - start > max_length:
            min_end, max_end = start + max_length // 2, start + max_length
            candidate_ends = (text.rfind(separator, min_end, max_end) + 1 for separator in ("\n", ". ", " "))
            end = next(filter(None, candidate_ends), max_end)
            yield Block("other", start, end)
            start = end
        yield block if start == block.start else Block("other", start, block.end)


def get_title(path: str, text: str) -> str:
    """The `title` field, or else the title heading, or else the file name."""
    return fields.get_value(text, "title") or get_title_heading(text) or path.rpartition("/")[2].rpartition(".")[0]


def get_title_heading(text: str) -> str:
    """The first heading, if it has level 1 and only markup, such as badges or navigation links, precedes it."""
    if plain_heading := _PLAIN_TITLE_HEADING.match(fields.get_body(text)):
        return plain_heading[1].strip()
    body = _get_visible_body(text)
    heading = next((block for block in parse_blocks(body) if block.kind == "heading"), None)
    if not heading or heading.level != 1 or _QUOTE_PREFIX.match(body, heading.start):
        return ""
    preceding_text = _TAG_OR_HASHTAG.sub("", replace_links(body[: heading.start], lambda link: ""))
    return "" if split_words(preceding_text) else heading.title


def summarize_page(path: str, text: str, sentence: str = "") -> str:
    """A one-line summary: the title, followed by `sentence` or, if that is empty, by the first paragraph."""
    body = _get_visible_body(text, path)
    excerpt = sentence or next(
        (body[block.start : block.end] for block in parse_blocks(body) if block.kind == "paragraph"), ""
    )
    return truncate_text(f"{get_title(path, text)}: {strip_link_targets(excerpt).lstrip('> ')}".rstrip(": "), 140)


def _get_visible_body(text: str, path: str = "") -> str:
    """The start of the page's body as a reader sees it."""
    body = _TOML_FRONT_MATTER.sub("", elide_data_urls(fields.get_body(text)))[:_MAX_INTRODUCTION_CHARACTERS]
    return strip_hidden_text(convert_line_endings(body, "\n"), path)


def strip_link_targets(text: str) -> str:
    return _LINK_TARGET.sub("]", text)


def strip_headings(text: str) -> str:
    return replace_spans(
        text, ((block.start, block.end, "") for block in parse_blocks(text) if block.kind == "heading")
    )


def format_outline(text: str) -> str:
    return "".join(f"{'#' * block.level} {block.title}\n" for block in parse_blocks(text) if block.kind == "heading")


@dataclass(frozen=True)
class Section:
    """The section ends at `direct_content_end` without its subsections, and at `end` with them.

    `heading_path` has the titles of the enclosing headings, followed by the title of `heading`.
    """

    heading: Block
    heading_path: tuple[str, ...]
    direct_content_end: int
    end: int


def parse_sections(text: str) -> list[Section]:
    headings = [block for block in parse_blocks(text) if block.kind == "heading"]
    ends = dict.fromkeys(headings, len(text))
    heading_stack: list[Block] = []
    heading_paths = []
    for heading in headings:
        ends |= {previous: heading.start for previous in heading_stack if previous.level >= heading.level}
        heading_stack = push_heading(heading_stack, heading)
        heading_paths.append(tuple(ancestor.title for ancestor in heading_stack))
    body_ends = [*(heading.start for heading in headings[1:]), len(text)]
    return [
        Section(heading, heading_paths[index], body_ends[index], ends[heading])
        for index, heading in enumerate(headings)
    ]


def find_sections(text: str, name: str) -> list[Section]:
    """The sections that match `name`, which is a heading title or a heading path such as `Setup > Linux`."""

    def normalize_title(title: str) -> str:
        return unicodedata.normalize("NFC", " ".join(re.sub(r"^#+ ", "", title.strip()).split())).casefold()

    suffix = f" > {normalize_title(name)}"
    matches = [
        section
        for section in parse_sections(text)
        if normalize_title(" > ".join((".", *section.heading_path))).endswith(suffix)
    ]
    # A match of the full path takes precedence. Otherwise no name would select only the outer of two nested `Setup`s.
    exact_matches = [
        section for section in matches if f" > {normalize_title(' > '.join(section.heading_path))}" == suffix
    ]
    return exact_matches or matches


def extract_section(text: str, heading: str) -> str:
    """The text of the first section that matches `heading`, including its subsections."""
    for section in find_sections(text, heading):
        return text[section.heading.start : section.end]
    raise PeripheralError(f"no section {heading!r} in the page; the page's outline lists the headings")
