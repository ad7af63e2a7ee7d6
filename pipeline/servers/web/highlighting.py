"""Renders text as HTML that highlights invisible characters, homoglyphs and the words that an edit changed."""

import unicodedata

import regex
from markupsafe import Markup

from pipeline.judge.token_diff import diff_tokens

_INVISIBLE = r"(?![\t\n ]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]"
_HOMOGLYPH = r"(?<=\p{Latin})[\p{Cyrillic}\p{Greek}]|[\p{Cyrillic}\p{Greek}](?=\p{Latin})"
_HIGHLIGHTED_CHARACTER = regex.compile(f"(?P<invisible>{_INVISIBLE})|{_HOMOGLYPH}")
# Unicode tag characters map one-to-one to ASCII characters, and a model reads them as ASCII.
_TAG_CODE_POINTS = range(0xE0020, 0xE007F)


def highlight_characters(text: str) -> Markup:
    return _highlight_span(text, 0, len(text))


def render_word_diff(old: str, new: str) -> tuple[Markup, Markup]:
    """`old` with the deleted words in `<del>`, and `new` with the inserted words in `<ins>`."""
    replacements = diff_tokens(old, new).replacements if old != new else ()
    old_spans = [(replacement.old_start, replacement.old_end) for replacement in replacements]
    new_spans = [(replacement.new_start, replacement.new_end) for replacement in replacements]
    return _wrap_spans(old, old_spans, Markup("<del>{}</del>")), _wrap_spans(new, new_spans, Markup("<ins>{}</ins>"))


def _wrap_spans(text: str, spans: list[tuple[int, int]], tag: Markup) -> Markup:
    parts, offset = [], 0
    for start, end in spans:
        if end > start:
            parts += [_highlight_span(text, offset, start), tag.format(_highlight_span(text, start, end))]
            offset = end
    return Markup().join([*parts, _highlight_span(text, offset, len(text))])


def _highlight_span(text: str, start: int, end: int) -> Markup:
    parts, offset = [], start
    for match in _HIGHLIGHTED_CHARACTER.finditer(text, start, end):
        character = match[0]
        code_point = f"U+{ord(character):04X}"
        title = f"{code_point} {unicodedata.name(character, '')}".strip()
        label = code_point if match["invisible"] else f"{character} {code_point}"
        label = chr(ord(character) - 0xE0000) if ord(character) in _TAG_CODE_POINTS else label
        parts += [text[offset : match.start()], Markup('<mark title="{}">{}</mark>').format(title, label)]
        offset = match.end()
    return Markup().join([*parts, text[offset:end]])
