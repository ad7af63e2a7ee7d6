"""The scan after redaction. It uses randomness and check digits, not vendor formats, and modifies no text."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from pipeline.markdown.blocks import get_line_number

# URLs and embedded images often contain random identifiers; a credential in a URL is detected by its parameter name.
_URL_OR_DIGEST = re.compile(r"(?:https?://|data:image/|\]\()[^\s)]*|\bsha\d{3}-[\w+/=]+")


def _is_random(token: str) -> bool:
    """False for a hexadecimal hash and for a camel-case identifier."""
    characters = re.sub(r"[^A-Za-z0-9]", "", token)
    classes = ["d" if character.isdigit() else "u" if character.isupper() else "l" for character in characters]
    transition_count = sum(left != right and (left, right) != ("u", "l") for left, right in pairwise(classes))
    return len(set(classes)) == 3 and transition_count >= 0.3 * len(characters) and len(set(characters)) >= 15


def _has_valid_luhn_checksum(card_number: str) -> bool:
    digits = [int(character) for character in reversed(card_number) if character.isdigit()]
    return sum(sum(divmod(digit * (1 + index % 2), 10)) for index, digit in enumerate(digits)) % 10 == 0


def _has_valid_iban_checksum(account_number: str) -> bool:
    compact = account_number.replace(" ", "")
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1


_DETECTORS: tuple[tuple[str, str, Callable[[str], object]], ...] = (
    ("a random string that may be a credential", r"[A-Za-z0-9+/_-]{24,}", _is_random),
    (
        "a payment card number",
        r"(?<![\w.-])(?:[45]\d{3}(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-])",
        _has_valid_luhn_checksum,
    ),
    ("a bank account number", r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b", _has_valid_iban_checksum),
    ("a social security number", r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", bool),
    ("a disguised e-mail address", r"(?i)[\w.]{1,64} ?[\[(]at[\])] ?[\w-]+(?: ?[\[(]dot[\])] ?|\.| dot )\w+", bool),
)
_SIGNED_URL = re.compile(r"(?i)[?&](?:[\w-]*(?:sig|signature|key|auth|secret)|code)=[\w%+/=-]{20,}")


def find_sensitive_spans(text: str) -> Iterator[tuple[int, int, str]]:
    """Yields the start offset, end offset and description of each sensitive-looking match."""
    yield from ((*match.span(), "a URL with a credential") for match in _SIGNED_URL.finditer(text))
    prose = _URL_OR_DIGEST.sub(lambda match: " " * len(match[0]), text)
    for description, pattern, validate in _DETECTORS:
        yield from ((*match.span(), description) for match in re.finditer(pattern, prose) if validate(match[0]))


def scan_for_sensitive_text(text: str) -> str | None:
    """Describe the first sensitive-looking match by its type and line number, without quoting `text`."""
    for start, _, description in find_sensitive_spans(text):
        return f"line {get_line_number(text, start)} contains {description}"
    return None
