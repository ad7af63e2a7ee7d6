"""Redacts secrets, e-mail addresses, phone numbers and listed names."""

from collections.abc import Iterator

import regex

from pipeline.markdown.blocks import replace_spans
from pipeline.sources.entropy_scan import find_sensitive_spans
from pipeline.sources.names import NameMatcher
from pipeline.sources.secrets import Span, find_secrets

REDACTED = "[redacted]"

_EMAIL = regex.compile(
    r"(?<![\w.%+'-])(?!git@)[\w.%+'-]{1,64}+(?:@|%40)(?:[\w-]{1,63}\.){1,8}(?!png|jpe?g|svg)\p{L}{2,24}"
)
_NON_PHONE_NUMBER = regex.compile(
    r"\d{4}[-/.]\d\d[-/.]\d\d.*|\d\d[-/.]\d\d[-/.]\d{4}.*|\d{1,3}(?:\.\d{1,3}){3}|[\d,]+|\d+\.\d+|(?:0[0-7]{3} ?)+"
)
_NATIONAL_PHONE = regex.compile(
    r"(?<![\w.+/#-])(?:(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0\d{1,4}\)?(?:[ ./-]\d{2,8}){1,4})(?![\w-]|\.\d)"
)
_LABELED_PHONE = regex.compile(
    r"\b(?:t[eé]l(?:[eé]phone)?|phone|mobile|cell|fax|call)\b\D{0,20}?(\(?\d[\d ().-]{5,18}\d)", regex.I
)


def redact_text(text: str, names: NameMatcher) -> str:
    return _redact_spans(text, [*find_secrets(text), *_find_contact_details(text), *names.find_spans(text)])


def redact_sensitive_text(text: str) -> str:
    """Redacts what would quarantine a source item, for a text that its author cannot correct and send again."""
    return _redact_spans(text, [(start, end) for start, end, _ in find_sensitive_spans(text)])


def _redact_spans(text: str, spans: list[Span]) -> str:
    merged_spans: list[Span] = []
    for start, end in sorted(spans):
        if merged_spans and not text[merged_spans[-1][1] : start].strip(" -"):
            merged_spans[-1] = merged_spans[-1][0], max(end, merged_spans[-1][1])
        else:
            merged_spans.append((start, end))
    return replace_spans(text, ((start, end, REDACTED) for start, end in merged_spans))


def _find_contact_details(text: str) -> Iterator[Span]:
    import phonenumbers

    text = text.replace("\xa0", " ").replace("\u202f", " ")
    yield from (match.span() for match in _EMAIL.finditer(text))
    if "+" in text:
        matcher = phonenumbers.PhoneNumberMatcher(text, None, phonenumbers.Leniency.POSSIBLE, max_tries=len(text))
        yield from ((match.start, match.end) for match in matcher)
    for match in _NATIONAL_PHONE.finditer(text):
        if 9 <= len(regex.findall(r"\d", match[0])) <= 12 and not _NON_PHONE_NUMBER.fullmatch(match[0]):
            yield match.span()
    for match in _LABELED_PHONE.finditer(text):
        is_unformatted = match[1].isdigit() and len(match[1]) >= 9
        if len(regex.findall(r"\d", match[1])) >= 7 and (is_unformatted or not _NON_PHONE_NUMBER.fullmatch(match[1])):
            yield (span := match.span(1))[0], span[1]
