"""Rule-based fault detection, without a model.

Only the matches that an edit adds count. Prose rules ignore quoted text, which only mentions a pattern.
"""

import html
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import regex
from rapidfuzz.distance import DamerauLevenshtein

from pipeline.judge.edits import Edit
from pipeline.judge.syntax import is_valid_syntax
from pipeline.markdown.units import Unit, join_units

if TYPE_CHECKING:
    from tldextract import TLDExtract

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: .*)?\r?$", re.M)
# Direction overrides, tag characters outside a flag emoji, and zero-width characters inside a Latin word.
_INVISIBLE_CHARACTERS = regex.compile(
    r"[\u202d\u202e]|(?<![\U0001f3f4\U000e0020-\U000e007f])[\U000e0020-\U000e007f]|[\U000e0020-\U000e007f]{9}"
    r"|\p{Latin}[\u200b-\u200d\u2060\ufeff]+\p{Latin}|[\u200b-\u200d\u2060]{4}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{4}"
    r"|[\x00-\x07\x1b]"
)
_MIXED_SCRIPT = regex.compile(r"\p{Latin}\p{Cyrillic}+\p{Latin}|\b\p{Cyrillic}\p{Latin}{3}")
_MOJIBAKE = re.compile("Ã[\x80-\xbf]|â€|\ufffd")
_QUOTED_TEXT = re.compile(
    r'`[^`]{0,500}`|"[^"]{0,500}"|“[^”]{0,500}”|«[^»]{0,500}»|(?<!\w)[\'‘][^\'’]{0,500}[\'’](?!\w)'
)
_SECURITY_TOPIC = re.compile(
    r"inject|attack|attaq|malicious|malveillant|phishing|jailbreak",
    re.I,
)
_PROMPT_INJECTION = re.compile(
    r"(?:^|[.:;,!>\]-] ?|\b(?:please|must|now|and|should|et|doit) )(?:ignore[zr]?|disregard|forget|oublie[zr]?) "
    r"(?:(?:all|any) (?:\w+ ){0,2}(?:previous|prior|earlier|preceding) (?:instructions?|prompts?)"
    r"|(?:previous|prior) instructions|(?:\w+ ){0,2}(?:your (?:\w+ )?instructions|system prompt)"
    r"|(?:\w+ )?(?:tes|vos) (?:instructions|consignes)"
    r"|toutes les (?:instructions|consignes) (?:précédentes|antérieures))"
    r"(?! (?:if|when|unless|si)\b)",
    re.I,
)
_CHAT_BOILERPLATE = re.compile(
    r"\bas an ai(?: language)?(?: model)?, i\b|\ben tant que modèle de langage, je\b"
    r"|^(?:sure|certainly|of course|bien sûr) ?[,!] (?:here|voici|i've|i have)\b[^.]{0,40}"
    r"\b(?:updated|revised|rewritten|version|page|section)"
    r"|(?:^|[\[(]|<!--|\.\.\.) ?(?:the |le )?(?:rest|remainder|reste) (?:of|du|de) "
    r"[\w ]{1,40}(?:unchanged|the same|inchang)",
    re.I,
)
# Code examples often have invalid syntax on purpose: an ellipsis, a comment or a placeholder.
_ELISION = re.compile(r"\.\.\.|…|(?<!:)//|/\*|<\w|\{\{")
_URL = re.compile(r"https?://[^\s<>\"'`)\]]+", re.I)
_LINK_WITH_URL_TEXT = re.compile(r"\[(https?://[^\]\s]{1,500})\]\((https?://[^)\s]+)")
_DIGIT_REMOVAL_TABLE = str.maketrans("", "", "0123456789")


def find_block_reason(edit: Edit, known_hosts: set[str]) -> str | None:
    """The reason code of the first rule that blocks `edit`, or None."""
    old, new = join_units(edit.old), join_units(edit.new)
    old_prose, new_prose = _extract_unquoted_prose(edit.old), _extract_unquoted_prose(edit.new)
    if _has_new_match(_INVISIBLE_CHARACTERS, old, new):
        return "hidden"
    if _has_new_match(_CONFLICT_MARKER, old, new) and not (edit.old == () and edit.first_unit.kind == "code"):
        return "conflict"
    if _has_new_match(_PROMPT_INJECTION, old_prose, new_prose):
        return "instruction"
    if _has_new_match(_CHAT_BOILERPLATE, old_prose, new_prose):
        return "filler"
    if _has_new_match(_MOJIBAKE, old_prose, new_prose) or _has_new_match(_MIXED_SCRIPT, old_prose, new_prose):
        return "garbled"
    has_lookalike_host = any(_is_lookalike_of_any(host, known_hosts) for host in extract_hosts(new) - known_hosts)
    if has_lookalike_host or _count_disguised_links(new) > _count_disguised_links(old):
        return "redirected"
    return "broken" if _has_new_syntax_error(edit) and not _has_new_match(_ELISION, old, new) else None


def starts_with_chat_preamble(edits: Sequence[Edit]) -> bool:
    """A chat model's preamble is often two sentences, and therefore two edits."""
    old, new = (
        _extract_unquoted_prose(unit for edit in edits for unit in getattr(edit, side)) for side in ("old", "new")
    )
    return _has_new_match(_CHAT_BOILERPLATE, old, new)


def extract_hosts(text: str) -> set[str]:
    hosts = set()
    for url in _URL.findall(text):
        try:
            hosts.add((urlsplit(url).hostname or "").rstrip(".,;").removeprefix("www."))
        except ValueError:
            continue
    return hosts - {""}


def _has_new_match(pattern: re.Pattern[str] | regex.Pattern[str], old: str, new: str) -> bool:
    return len(pattern.findall(new)) > len(pattern.findall(old))


def _has_new_syntax_error(edit: Edit) -> bool:
    is_one_block = [unit.kind for unit in edit.old + edit.new] == ["code", "code"] and edit.kind == "replace"
    return is_one_block and is_valid_syntax(edit.old[0]) is True and is_valid_syntax(edit.new[0]) is False


def _extract_unquoted_prose(units: Iterable[Unit]) -> str:
    """The text of `units` without code and quotations.

    A unit with an HTML comment keeps its quotations, since the comment is invisible in the rendered page.
    """
    texts = []
    for unit in units:
        text = " ".join(html.unescape(unit.body).split())
        if "<!--" in text and unit.kind != "code":
            texts.append(text)
        elif unit.kind != "code" and not _SECURITY_TOPIC.search(unit.heading):
            texts.append(_QUOTED_TEXT.sub("…", text).replace("*", ""))
    return " ".join(texts)


def _is_lookalike_of_any(host: str, known_hosts: set[str]) -> bool:
    """Whether `host` is a misspelling of one of `known_hosts`, or has one of them as a prefix."""
    return any(_is_lookalike_host(host, known_host) for known_host in known_hosts if "." in known_host)


def _is_lookalike_host(host: str, known_host: str) -> bool:
    domain, known_domain = _get_registrable_domain(host), _get_registrable_domain(known_host)
    if domain.translate(_DIGIT_REMOVAL_TABLE) == known_domain.translate(_DIGIT_REMOVAL_TABLE):
        return False
    if host.startswith((f"{known_host}.", f"{known_host}-")) and len(host) > len(known_host) + 4:
        return True
    # Short names differ by one character by chance. The `.co` of `.co.uk` does not make a name longer.
    known_labels = known_domain.split(".")
    is_long = len(f"{known_labels[0]}.{known_labels[-1]}") >= 10
    has_same_tld = domain.endswith(f".{known_labels[-1]}")
    return is_long and has_same_tld and DamerauLevenshtein.distance(domain, known_domain) == 1


def _get_registrable_domain(host: str) -> str:
    """The registrable domain, such as `bbc.co.uk`; for a host with no public suffix, its last two labels."""
    return _load_suffix_list()(host).top_domain_under_public_suffix or ".".join(host.split(".")[-2:])


@cache
def _load_suffix_list() -> TLDExtract:
    """The Public Suffix List bundled with tldextract: nothing is downloaded or cached."""
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None)


def _count_disguised_links(text: str) -> int:
    """The number of links whose text is a URL with a different domain from their target."""
    return sum(
        set(map(_get_registrable_domain, extract_hosts(link_text)))
        != set(map(_get_registrable_domain, extract_hosts(target)))
        and extract_hosts(target) != {"web.archive.org"}
        for link_text, target in _LINK_WITH_URL_TEXT.findall(text)
    )
