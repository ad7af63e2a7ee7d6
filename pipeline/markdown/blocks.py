"""Parses a Markdown page into blocks with offsets, so that an edit can preserve every other byte."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

BlockKind = Literal["front_matter", "heading", "paragraph", "item", "step", "row", "code", "html", "other"]

INLINE_CODE = re.compile(r"`+[^`]{1,500}`+")
_LINE_END = re.compile(r"\r\n|\r|\n")
# Not the mdit-py-plugins rule, which ends front matter at an indented `---` inside a YAML block scalar.
_FRONT_MATTER = re.compile(r"---[ \t]*(?>\r\n?|\n)(?:[^\r\n]*(?>\r\n?|\n))*?(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)")
_LEAF_BLOCK_KINDS: dict[str, BlockKind] = {
    "heading_open": "heading",
    "paragraph_open": "paragraph",
    "tr_open": "row",
    "fence": "code",
    "code_block": "code",
    "html_block": "html",
}
_HEADING_ANCHOR = re.compile(r"\{/\*.{0,200}?\*/\}|\{#[\w-]+\}|<a name=[^<>]*></a>")


@dataclass(frozen=True, slots=True)
class Block:
    """The whole lines `text[start:end]`. `level` is the heading level, or the list nesting depth of any other block."""

    kind: BlockKind
    start: int
    end: int
    level: int = 0
    title: str = ""


@cache
def _get_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])


def get_front_matter(text: str) -> str:
    """The front matter including both fences, or "" if there is none."""
    match = _FRONT_MATTER.match(text, text.startswith("\ufeff"))
    return match.group() if match else ""


@lru_cache(maxsize=64)
def parse_blocks(text: str) -> tuple[Block, ...]:
    """Every non-blank line belongs to exactly one block."""
    bom_length = int(text.startswith("\ufeff"))
    body_start = bom_length + len(get_front_matter(text))
    blocks = [Block("front_matter", bom_length, body_start)] if body_start > bom_length else []
    line_starts = [body_start, *(match.end() for match in _LINE_END.finditer(text, body_start)), len(text)]

    def add_unparsed_lines(start_line: int, end_line: int) -> None:
        spans = ((line_starts[line], line_starts[line + 1]) for line in range(start_line, end_line))
        blocks.extend(Block("other", start, end) for start, end in spans if text[start:end].strip())

    next_line = 0
    kind_stack: list[BlockKind] = ["paragraph"]
    tokens = _get_parser().parse(text[body_start:])
    for index, token in enumerate(tokens):
        if token.type in ("bullet_list_open", "ordered_list_open"):
            kind_stack.append("item" if token.type == "bullet_list_open" else "step")
        elif token.type in ("bullet_list_close", "ordered_list_close"):
            kind_stack.pop()
        elif token.type in _LEAF_BLOCK_KINDS and token.map:
            start_line, end_line = token.map
            add_unparsed_lines(next_line, start_line)
            kind, start, end = _LEAF_BLOCK_KINDS[token.type], line_starts[start_line], line_starts[end_line]
            if kind == "heading":
                title = _HEADING_ANCHOR.sub("", tokens[index + 1].content).strip()
                blocks.append(Block(kind, start, end, int(token.tag[1]), title))
            else:
                kind = kind_stack[-1] if kind == "paragraph" else kind
                blocks.append(Block(kind, start, end, len(kind_stack) - 1))
            next_line = end_line
    add_unparsed_lines(next_line, len(line_starts) - 1)
    return tuple(blocks)


def detect_line_ending(text: str) -> str:
    """The most frequent line ending in `text`."""
    crlf_count = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf_count, "\r\n": crlf_count, "\r": text.count("\r") - crlf_count}
    return max(counts, key=counts.__getitem__)


def convert_line_endings(text: str, line_ending: str) -> str:
    return _LINE_END.sub(line_ending, text)


def replace_spans(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """`replacements` are (start, end, replacement) tuples, which must be sorted and must not overlap."""
    parts, offset = [], 0
    for start, end, replacement in replacements:
        parts += [text[offset:start], replacement]
        offset = end
    return "".join([*parts, text[offset:]])


def get_line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def push_heading(heading_stack: list[Block], heading: Block) -> list[Block]:
    """The stack of enclosing headings for the text that follows `heading`."""
    return [*(ancestor for ancestor in heading_stack if ancestor.level < heading.level), heading]
