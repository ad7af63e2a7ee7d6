"""Derives page titles and file names, in any Unicode script."""

import posixpath
import unicodedata
from collections.abc import Iterator
from itertools import count

import regex

from pipeline.markdown import fields
from pipeline.markdown.words import fold_text
from pipeline.sources.grounding.claims import extract_statements, replace_links_with_labels
from pipeline.write.splice import get_opening_heading

_MAX_NAME_CHARACTERS = 60
_MAX_TITLE_WORDS = 7
_CLAUSE_END = regex.compile(r"[,;:(，。：、]|[.!?](?:\s|$)| - ")
_WINDOWS_DEVICE_NAME = regex.compile(r"con|prn|aux|nul|(?:com|lpt)\d")


def slugify_title(title: str) -> str:
    normalized = regex.sub(r"(?<=\p{L})#", "-sharp", unicodedata.normalize("NFC", title).lower())
    slug = regex.sub(r"[^\p{L}\p{M}\p{N}+]+", "-", normalized)[:_MAX_NAME_CHARACTERS].strip("-") or "note"
    return f"{slug}-page" if _WINDOWS_DEVICE_NAME.fullmatch(slug) else slug


def get_stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def get_similarity_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, accents and word separators."""
    return regex.sub(r"(?<!\d)-|-(?!\d)", "", fold_text(slugify_title(name)))


def derive_title_from_path(path: str) -> str:
    title = " ".join(regex.split(r"_|(?<!\d)-|-(?!\d)", get_stem(path))).strip() or get_stem(path)
    return title[:1].upper() + title[1:]


def derive_title_from_text(text: str) -> str:
    """Return the `title` field or opening heading of `text`, or else the first words of its first statement."""
    if title := fields.get_value(text, "title") or ((heading := get_opening_heading(text)) and heading.title):
        return title
    first_statement = next((replace_links_with_labels(unit.key) for unit in extract_statements(text)), "")
    words = (_CLAUSE_END.split(first_statement)[0] or first_statement).split()[:_MAX_TITLE_WORDS]
    while len(words) > 2 and len(words[-1]) <= 3 and words[-1].islower():
        words.pop()
    return " ".join(words)[:_MAX_NAME_CHARACTERS].strip("#|") or "Note"


def generate_numbered_paths(stem: str) -> Iterator[str]:
    """Yield `stem.md`, `stem-2.md`, `stem-3.md` and so on, indefinitely."""
    return (posixpath.normpath(f"{stem}-{suffix}.md" if suffix > 1 else f"{stem}.md") for suffix in count(1))
