"""Locates code and formulas, in which Markdown syntax has no meaning."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pipeline.markdown.blocks import Block, parse_blocks, replace_spans

Span = tuple[int, int]

# Pandoc's rules for dollar signs, which keep prices as plain text.
INLINE_MATH_PATTERN = (
    r"(?<![\\$])\$\$(?:(?!\s\|\s)[^$]){1,2000}+\$\$"
    r"|(?<![\\$])\$(?=\S)(?:\\.|[^$\\`]){1,500}+(?<=\S)\$(?![\d$])"
    r"|\\\((?:(?!\\[()]).){1,500}+\\\)"
)
_INLINE_MATH = re.compile(INLINE_MATH_PATTERN)
_DISPLAY_MATH = re.compile(
    r"^[ \t>]*(?:\$\$(?:(?!\$\$).){1,10000}+\$\$|\\\[[ \t]*\r?$(?:(?!\\[][]).){1,10000}+\\\])", re.M | re.S
)
_CODE_SPAN = re.compile(r"\\[`\\]|(?<!`)(`{1,3})(?!`)[^\n]{1,500}?(?<!`)\1(?!`)")
_FENCE_START = re.compile(r"[ \t>]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?![^\n]*`)|~{3,}+)")
# MDX has fenced code inside an element too, where CommonMark has only raw HTML.
_FENCED_CODE = re.compile(rf"^{_FENCE_START.pattern}(?:.*?\n[ \t>]*+\1[`~]*[ \t]*\r?$|(?P<unclosed>.*))", re.M | re.S)
# An HTML or JSX element, or a MkDocs admonition or tab. Their indented content is not code.
_CONTAINER_START = re.compile(r"\s*(?:<(?!!|/)|!!!|\?\?\?|=== )")


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Overwrites `spans` with letters. Offsets and line breaks are preserved."""
    return replace_spans(text, ((start, end, re.sub(r"[^\r\n]", "x", text[start:end])) for start, end in spans))


@lru_cache(maxsize=8)
def mask_code(text: str) -> str:
    closed_fences = (match for match in _FENCED_CODE.finditer(text) if match["unclosed"] is None)
    masked_text = mask_spans(text, ((match.start(1), match.end()) for match in closed_fences))
    masked_text = mask_spans(masked_text, ((block.start, block.end) for block in _find_code_blocks(masked_text)))
    return mask_spans(masked_text, (match.span() for match in _CODE_SPAN.finditer(masked_text) if match[1]))


def mask_display_math(text: str) -> str:
    """A display formula may contain blank lines and list markers, so it can extend over several blocks."""
    if "$$" not in text and "\\[" not in text:
        return text
    return mask_spans(text, (match.span() for match in _DISPLAY_MATH.finditer(mask_code(text))))


def mask_math(text: str) -> str:
    masked_text = mask_display_math(text)
    return mask_spans(masked_text, (match.span() for match in _INLINE_MATH.finditer(masked_text)))


def _find_code_blocks(text: str) -> Iterator[Block]:
    is_in_container = False
    for block in parse_blocks(text):
        if block.kind != "code":
            is_in_container = bool(_CONTAINER_START.match(text, block.start))
        elif not is_in_container or _FENCE_START.match(text, block.start):
            yield block
