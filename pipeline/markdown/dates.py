"""Finds the dates in a text or a path, in any common notation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_MONTH_NAMES = (
    "january jan janvier januar enero",
    "february feb février fevrier februar febrero",
    "march mar mars märz marzo",
    "april apr avril abril",
    "may mai mayo",
    "june jun juin juni junio",
    "july jul juillet juli julio",
    "august aug août aout agosto",
    "september sept sep septembre septiembre",
    "october oct octobre oktober octubre",
    "november nov novembre noviembre",
    "december dec décembre decembre dezember diciembre",
)
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTH_NUMBERS)})(?![a-z])\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?(?![a-z\d])"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_GAP = r"(?:,?[ _-]|\s+(?:of|de)\s+)"
# In order of precedence.
_NOTATIONS = tuple(
    re.compile(rf"(?<!\d)(?<!\d\.){pattern}(?!\d)", re.I | re.A)
    for pattern in (
        rf"{_YEAR}(?P<separator>[-/._ ])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?:{_YEAR}年)?(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
        rf"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}",
        rf"{_DAY}{_GAP}{_MONTH}(?:{_GAP}{_YEAR})?",
        rf"{_MONTH}{_GAP}{_DAY}(?:{_GAP}{_YEAR})?",
        rf"{_MONTH}{_GAP}{_YEAR}",
    )
)
_YEAR_OR_MONTH_SIGN = re.compile(r"19\d\d|20\d\d|月")
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Date:
    """The date at `text[start:end]`. `year` or `day` is 0 if the text omits it."""

    start: int
    end: int
    year: int
    month: int
    day: int

    @property
    def terms(self) -> list[str]:
        """The search terms for the exact day, the day of any year, and the month, where those are known."""
        parts = (self.year, self.day), (0, self.day), (self.year, 0)
        return list(dict.fromkeys(f"y{year}m{self.month}d{day}" for year, day in parts if year or day))


def find_dates(text: str) -> list[Date]:
    """The dates in document order. An ambiguous date, such as 01/02/2026, has an entry for each interpretation."""
    dates: list[Date] = []
    spans_by_offset: dict[int, tuple[int, int]] = {}
    for date in _match_notations(text) if _may_have_date(text) else ():
        span, offsets = (date.start, date.end), range(date.start, date.end)
        if all(spans_by_offset.get(offset, span) == span for offset in offsets):
            dates.append(date)
            spans_by_offset |= dict.fromkeys(offsets, span)
    return sorted(dates, key=lambda date: date.start)


def _may_have_date(text: str) -> bool:
    """A necessary condition that is several times faster to test than `_NOTATIONS`."""
    return bool(_YEAR_OR_MONTH_SIGN.search(text)) or not _MONTH_NUMBERS.keys().isdisjoint(_WORD.findall(text.lower()))


def _match_notations(text: str) -> Iterator[Date]:
    for match in (match for notation in _NOTATIONS for match in notation.finditer(text)):
        month = _MONTH_NUMBERS.get(match["month"].lower()) or int(match["month"])
        day = match.groupdict().get("day")
        if 1 <= month <= 12 and 1 <= int(day or 1) <= 31:
            yield Date(*match.span(), int(match["year"] or 0), month, int(day or 0))
