"""Corrupts supported claims by replacing one number, date or name."""

import calendar
import re
from collections.abc import Iterator
from random import Random

from pipeline.sources.grounding.values import extract_names

_REPLACEMENT_NAMES = (
    "Okafor",
    "Lindqvist",
    "Moreau",
    "Tanaka",
    "Alvarez",
    "Kowalski",
    "Brennan",
    "Nairobi",
    "Lisbon",
    "Denver",
)
_MONTHS = list(calendar.month_name)[1:]
_YEAR_PATTERN = r"(?:1[5-9]|20)\d\d"


def generate_corrupted_claims(claim: str) -> Iterator[str]:
    """Yields one corrupted claim per value type in `claim`. The replacement is similar to the original value.

    It is sampled independently of the source text, so it may occur there in another context.
    """
    rng = Random(claim)
    names, _ = extract_names(claim)
    patterns = (
        rf"(?<![\w.,])(?!{_YEAR_PATTERN}\b)\d+\b",
        rf"\b(?:{_YEAR_PATTERN}|{'|'.join(_MONTHS)})\b",
        rf"\b(?:{'|'.join(map(re.escape, sorted(names)))})\b" if names else r"(?!)",
    )
    for pattern in patterns:
        if matches := list(re.finditer(pattern, claim)):
            match = rng.choice(matches)
            if match[0].isdigit():
                replacement = str(int(match[0]) + rng.randint(1, 9))
            else:
                candidates = _MONTHS if match[0] in _MONTHS else _REPLACEMENT_NAMES
                replacement = rng.choice([candidate for candidate in candidates if candidate != match[0]])
            yield claim[: match.start()] + replacement + claim[match.end() :]
