"""Elides the content of `data:` URLs, such as embedded images, which is neither searchable nor readable."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

_PLACEHOLDER = "…"
# Base64 may be wrapped over several lines. A short URL is kept, since it may be an example in documentation.
_CONTENT = re.compile(
    r"(?<=\bdata:)[\w.+-]+/[\w.+-]+(?:;[\w.+=-]+)*,"
    r"(?:(?<=base64,)[\w+/=%-]{40,}+(?:\r?\n[ \t]*[A-Za-z0-9+/]++={0,2}(?=[\r\n)\"']))*+"
    r"|(?<!base64,)(?:[^\s\"<>()]|\([^\s()]*\)){200,}+)",
    re.A,
)


def elide_data_urls(text: str) -> str:
    return _CONTENT.sub(_PLACEHOLDER, text) if "data:" in text else text


def map_elided_offsets(text: str) -> Callable[[int], int]:
    """Returns a function that maps an offset in `elide_data_urls(text)` to the same position in `text`."""
    matches = list(_CONTENT.finditer(text)) if "data:" in text else []
    shifts = [0, *accumulate(len(match[0]) - len(_PLACEHOLDER) for match in matches)]
    elided_ends = [match.end() - shift for match, shift in zip(matches, shifts[1:], strict=True)]
    return lambda offset: offset + shifts[bisect_right(elided_ends, offset)]
