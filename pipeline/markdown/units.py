"""Splits a page into the smallest independently judged units: sentences, headings, table rows and code blocks."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from pipeline.markdown.blocks import Block, BlockKind, parse_blocks, push_heading

# The kinds of unit that make a claim.
STATEMENT_KINDS = ("paragraph", "item", "step", "row")
_MARKERS = re.compile(r"[\s>]*(?:(?:[-*+]|\d{1,9}[.)])(?:\s+|$))?")
_HEADING_MARKERS = re.compile(_MARKERS.pattern + r"(?:#{1,6}(?=\s|$)[ \t]*)?")
_UNSPLITTABLE = re.compile(r"`[^`]{1,500}`|<!--.{0,5000}?-->|\[[^\[\]]{0,500}\]\([^()]{0,500}\)|<[^<>]{1,500}>", re.S)
_SENTENCE_END = re.compile(r"(?:[.!?…।؟](?:\s?»|[\"'’”)*_])*(?=\s)|[。！？][」』”）]*)((?:[ \t\xa0]|\r?\n[ \t>]*)*)")
_ABBREVIATION = re.compile(r"(?:\b(?:[^\W\d]|vs|cf|ex|Mr|Mrs|Ms|Dr|St|No|Inc|approx)|(?:^|\s)\d{1,2})\.$")
_CODE_SPAN = re.compile(r"``?([^`]+)``?")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3})(?=[^\s*_./])(.{1,500}?)(?<=[^\s/])\1(?![\w*])")
_FENCE = re.compile(r"\A(?:`{3,}|~{3,}) ?[\w+#-]{0,20}|(?<![`~])(?:`{3,}+|~{3,}+)\Z")
_HEADING_END = re.compile(r"\s#+$|\n\s*[=-]+$")
TYPOGRAPHY_TRANSLATION = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "…": "...", "–": "-", "—": "-"})


@dataclass(frozen=True, slots=True)
class Unit:
    """`prefix` is the whitespace and the list, quote or heading markers before `body`. `key` is the normalized `body`.

    `headings` are the titles of the enclosing headings, `depth` is the list nesting depth, and `intro` is the key of
    the sentence that introduces the unit's list, table or code block.
    """

    kind: BlockKind
    prefix: str
    body: str
    key: str
    line: int
    is_block_start: bool
    headings: tuple[str, ...] = ()
    depth: int = 0
    intro: str = ""

    @property
    def heading(self) -> str:
        return self.headings[-1] if self.headings else ""


@lru_cache(maxsize=1024)
def split_units(text: str) -> tuple[Unit, ...]:
    """Concatenating each unit's `prefix` and `body` reproduces `text`. The last unit has an empty `body`."""
    units = []
    heading_stack: list[Block] = []
    intro, offset, line = "", 0, 1
    for block in parse_blocks(text):
        if block.kind == "heading":
            heading_stack, intro = push_heading(heading_stack, block), ""
        headings = tuple(heading.title for heading in heading_stack)
        depth = 0 if block.kind == "heading" else block.level
        for index, (start, end) in enumerate(_find_unit_spans(text, block)):
            prefix, body = text[offset:start], text[start:end]
            line += prefix.count("\n")
            key = _compute_key(block.kind, prefix, body)
            is_prose = block.kind == "paragraph"
            unit_intro = "" if is_prose else intro
            units.append(Unit(block.kind, prefix, body, key, line, index == 0, headings, depth, unit_intro))
            intro = key if is_prose else intro
            line += body.count("\n")
            offset = end
    return (*units, Unit("other", text[offset:], "", "", line, True))


def join_units(units: Iterable[Unit]) -> str:
    return "".join(unit.prefix + unit.body for unit in units)


def _find_unit_spans(text: str, block: Block) -> Iterator[tuple[int, int]]:
    source = text[block.start : block.end].rstrip()
    markers = (_HEADING_MARKERS if block.kind == "heading" else _MARKERS).match(source)
    start = markers.end() if markers else 0
    if block.kind in ("paragraph", "item", "step", "html") and "<!--" not in source[: start + 4]:
        masked_source = _UNSPLITTABLE.sub(lambda match: "X" * len(match.group()), source)
        for boundary in _SENTENCE_END.finditer(masked_source, start):
            abbreviation = _ABBREVIATION.search(masked_source[max(start, boundary.start() - 8) : boundary.start() + 1])
            if boundary.end() < len(source) and not source[boundary.end()].islower() and not abbreviation:
                yield block.start + start, block.start + boundary.start(1)
                start = boundary.end()
    if start < len(source):
        yield block.start + start, block.start + len(source)


def _compute_key(kind: BlockKind, prefix: str, body: str) -> str:
    body = unicodedata.normalize("NFC", body)
    if kind in ("code", "front_matter"):
        indent = " " * len(prefix.rpartition("\n")[2].expandtabs(4))
        lines = (line.rstrip().expandtabs(4) for line in (indent + _FENCE.sub("", body)).splitlines())
        return textwrap.dedent("\n".join(line for line in lines if line))
    if not body.strip("|-:=*_ \t"):
        return ""
    if kind == "heading":
        body = _HEADING_END.sub("", body)
    if kind == "row":
        body = " | ".join(cell.strip() for cell in body.removeprefix("|").removesuffix("|").split("|"))
    # Parts at odd indices are inline code, in which every character is significant. Emphasis around inline code spans
    # two prose parts, so the prose parts are joined before emphasis markers are removed.
    parts = _CODE_SPAN.split(" ".join(re.sub(r"\n[ \t>]*", " ", body).replace("\0", "\ufffd").split()))
    prose = _EMPHASIS.sub(r"\2", _EMPHASIS.sub(r"\2", "\0".join(parts[::2]))).translate(TYPOGRAPHY_TRANSLATION)
    parts[::2] = prose.split("\0")
    return "".join(parts)
