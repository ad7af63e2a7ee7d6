"""Finds credentials: vendor formats with the patterns of detect-secrets, and other values by their label."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

Span = tuple[int, int]

_PASSWORD = r"pass(?:word|wd|phrase)|(?<![a-z])(?:pass|pwd)|mot de passe"
_KEY = r"token|secret|credentials?|(?:api|access|account|auth|app|license|master|private|signing|encryption)[ _-]?key"
_LABEL = rf"(?:(?P<password>{_PASSWORD})|{_KEY})(?P<suffix>[\w-]{{0,40}}+)"
_VALUE = r"""(?:(?P<quote>["'`])(?P<value>(?:(?!(?P=quote)).){3,500})(?P=quote)|["'`]?(?P<value>[^\s"'`|]{4,}+))"""
_LABELED_SECRET = regex.compile(
    rf"(?:{_LABEL}[\"'`*]{{0,3}}[ \t]{{0,40}}(?P<sign>[:=]>?|(?<= )(?:is|est) |\|)[ \t*]{{0,40}}"
    rf"|--[\w-]{{0,30}}?{_LABEL} +|\b(?:bearer|authorization: basic) +){_VALUE}",
    regex.I,
)
_UNCONDITIONAL_SECRET = regex.compile(
    r"(-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY(?s:.*?)(?:END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-+|\Z))"
    r"|/webhooks?/([\w/-]{24,})"
)
_POSITIONAL_SECRET = regex.compile(
    r"://[^\s/:@]{0,100}:([^\s/]{1,200})@"
    r"|\bcurl\b[^\n]{0,300}? (?:-u|--user) ?[\"']?[^\s:]{1,100}:([^\s\"']+)"
    r"|\b(?:mysql\w*|mariadb)\b[^\n]{0,300}? -p[\"']?([^\s\"']+)"
    rf"|<\w{{0,30}}?(?i:{_PASSWORD}|{_KEY})>([^<>\n]{{1,500}})<"
)
_PLACEHOLDER = regex.compile(
    r"\$(?:[{(]|[A-Za-z_]+\b)|[<{%\[(*~/]|\.\.?/|https?:|[\w.:]+[(\[](?:.*[)\]]|$)|[a-z_]+(?:\.[a-z_]+)+$"
    r"|.*(?:your|example|xxx|\.\.\.|…|\*\*\*|secrets\.)"
    r"|(?:string|str|true|false|null|none|nil|required|optional|password|secret|token|hidden|empty|text)$",
    regex.I,
)
_LONG_KEY = regex.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/=]{32,}")
_EXCLUDED_DETECTORS = "IPPublicDetector", "BasicAuthDetector"
_TOKEN_CHARACTER = regex.compile(r"[\w+/=.-]")


@cache
def _load_vendor_patterns() -> list[Any]:
    """Only the patterns are used, because a detect-secrets scan would send each match to its vendor to verify it."""
    from detect_secrets import plugins
    from detect_secrets.plugins.base import RegexBasedDetector

    for module in pkgutil.iter_modules(plugins.__path__):
        importlib.import_module(f"{plugins.__name__}.{module.name}")
    detectors = (
        detector for detector in RegexBasedDetector.__subclasses__() if detector.__name__ not in _EXCLUDED_DETECTORS
    )
    return [pattern for detector in detectors for pattern in detector().denylist]


def find_secrets(text: str) -> Iterator[Span]:
    yield from (match.span(match.lastindex or 0) for match in _UNCONDITIONAL_SECRET.finditer(text))
    for match in _POSITIONAL_SECRET.finditer(text):
        if not _is_placeholder(match[group := match.lastindex or 0]):
            yield match.span(group)
    for match in _LABELED_SECRET.finditer(text):
        value = match["value"] if match["quote"] else regex.sub(r"(?:[.,;)*]+|[;&]\w+=.*|</.*)$", "", match["value"])
        is_placeholder = _is_placeholder(value) or _is_placeholder(match["value"].rstrip(".,;"))
        if not is_placeholder and (_is_random_value(value, match) or _is_password_assignment(match, text)):
            yield match.start("value"), match.start("value") + len(value)
    for match in (vendor_match for pattern in _load_vendor_patterns() for vendor_match in pattern.finditer(text)):
        start, end = match.span()
        # Several patterns match only a prefix of their token.
        while _TOKEN_CHARACTER.match(text, end) and _TOKEN_CHARACTER.match(text, end - 1):
            end += 1
        yield end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip(". \n"))


def _is_placeholder(value: str) -> bool:
    """A value that matches `_LONG_KEY` is no placeholder: it may start with a slash, or contain a word, by chance."""
    return bool(_PLACEHOLDER.match(value)) and not _LONG_KEY.fullmatch(value)


def _is_random_value(value: str, match: regex.Match[str]) -> bool:
    is_plain_label = match["sign"] and not match["suffix"]
    if " " in value or len(value) < (6 if match["password"] or is_plain_label else 12):
        return False
    is_mixed_case = len(value) >= 16 and len(regex.findall(r"\p{Ll}\p{Lu}", value)) >= len(value) / 5
    return is_mixed_case or bool(regex.search(r"\d", value) and regex.search(r"\p{L}", value))


def _is_password_assignment(match: regex.Match[str], text: str) -> bool:
    """A password can be any word, so the syntax decides: quoted, last on its line, after `=`, or a flag's value."""
    if not match["password"] or match["suffix"] or (match["sign"] or "=")[0] not in ":=":
        return False
    line_end_match = regex.compile(r"[ \t]*(?:$|#|\\|&&)", regex.M).match(text, match.end())
    return bool(match["quote"] or line_end_match or match["sign"] == "=" or not match["sign"])
