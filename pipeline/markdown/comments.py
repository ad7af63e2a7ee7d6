"""Finds the comments of a page, in the syntax of Markdown editors and site generators."""

import re
from collections.abc import Iterator

from pipeline.markdown.literals import Span, mask_code

# (opening, closing) patterns. An unclosed comment extends to the end of the page.
_BLOCK_DELIMITERS = (
    (r"<!--", r"--!?>"),
    (r"<script\b", r"</script\s*>"),
    (r"<style\b", r"</style\s*>"),
    (r"<!\[CDATA\[", r"\]\]>"),
    (r"^%%", r"%%"),  # Obsidian
    (r"\{{1,2}-?\s*/\*", r"\*/\s*-?\}{1,2}"),  # MDX, Go templates
    (r"\{%-?\s*comment\b", r"\bendcomment\s*-?%\}"),  # Liquid
    (r"\{\{[<%]\s*comment\s*[>%]\}\}", r"/comment\s*[>%]\}\}"),  # Hugo
    (r"\{\{!--", r"--\}\}"),  # Handlebars
    (r"\{::comment\}", r"\{:/(?:comment)?\}"),  # kramdown
    (r"#\+BEGIN_COMMENT", r"#\+END_COMMENT"),  # Logseq
)
# These openings also occur in ordinary text, so they start a comment only if it is closed.
_INLINE_DELIMITERS = (
    (r"%%", r"%%"),
    (r"\{\s*//", r"\n\s*\}"),  # MDX
    (r"\{%-?\s*#", r"%\}"),  # Liquid
    (r"\{#(?![\w-]+[^{}#\n]*\})", r"#\}"),  # Jinja. `{#name}` is a heading's anchor.
    (r"\{\{!", r"\}\}"),  # Handlebars
    (r"\{>>", r"<<\}"),  # CriticMarkup
    (r"<%[#*]", r"%>"),  # EJS, Templater
    (r"<\?", r"\?>"),
    (r"<!(?!\[)", r">"),
)
_MYST_COMMENT = r"(?:\A|(?<=\n\n))(?:% [^\n|]*(?:\n|\Z))+"
_COMMENT = re.compile(
    "|".join(
        [
            *(rf"{opening}.*?(?:{closing}|\Z)" for opening, closing in _BLOCK_DELIMITERS),
            *(rf"{opening}(?:(?!{opening}).)*?{closing}" for opening, closing in _INLINE_DELIMITERS),
            _MYST_COMMENT,
        ]
    ),
    re.S | re.M | re.I,
)
_TITLE_TEXT = r"(?:[^\n]|\n(?![ \t]*\r?\n)){0,5000}?"
_DEFINITION = re.compile(
    r"^[ \t>]*(?:[-*+] +|\d+[.)] +)?\[(?:"
    r"(?P<footnote>\^[^\[\]\s]{1,300})\]:[^\n]*"
    r"(?:\n(?![ \t]*(?:\r?\n|\[\^|#))[^\n]+|(?:\n[ \t\r]*)+\n(?: {4}|\t)[^\n]+)*"
    r"|(?P<label>[^\[\]]{1,1000})\]:[ \t]*(?P<target><[^<>\n]*>|#[\w-]*|\S+)"
    rf"""(?P<title>\s*(?:\({_TITLE_TEXT}\)|"{_TITLE_TEXT}"|'{_TITLE_TEXT}'))?[ \t]*\r?$"""
    r"|(?://|comment)\]:[^\n]*"
    r")\n?",
    re.M,
)
_REFERENCE = re.compile(r"\[([^\[\]]{1,1000})\](?!\()")


def find_comments(text: str) -> Iterator[Span]:
    return (match.span() for match in _COMMENT.finditer(mask_code(text)))


def find_unused_definitions(text: str) -> Iterator[Span]:
    """A link or footnote definition without a reference is not rendered, so `[//]: # (text)` is a comment."""
    if "]:" not in text:
        return
    masked_text = mask_code(text)
    referenced_labels = set(map(_normalize_label, _REFERENCE.findall(_DEFINITION.sub(_get_footnote_text, masked_text))))
    for match in _DEFINITION.finditer(masked_text):
        label = _normalize_label(match["footnote"] or match["label"] or "")
        if label not in referenced_labels or match["target"] in ("#", "<>"):
            yield match.span()


def _get_footnote_text(definition: re.Match[str]) -> str:
    return definition[0].partition("]:")[2] if definition["footnote"] else ""


def _normalize_label(label: str) -> str:
    return " ".join(label.casefold().split())
