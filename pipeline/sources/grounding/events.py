"""Recognizes sentences that differ in a number or date because they report on different things or occasions."""

import re

from pipeline.markdown.dates import find_dates

_PAST_TENSE = re.compile(
    r"(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bget )(?<!\bgets )(?<!\bthe )\b(?:[a-z]{2,}(?<!e)ed|agreed|was|were|had|did"
    r"|went|ran|met|took|held|sent|paid|made|got|gave|came|left|broke|won|lost|wrote|spoke|bought|sold|began|built"
    r"|found|saw|said|told|spent|fell|rose|flew|drove|ate|slept|(?:a|ont|est|sont) \w+[éiu]e?s?)\b",
    re.I,
)
_UNIQUE_EVENT = re.compile(r"\b(?:born|died|founded|established|incorporated|first|last)\b", re.I)
_NUMBER = r"\d+(?:[.-]\d+)*"
_IDENTIFIER = re.compile(
    r"(?:\b(?:version|release|build|sprint|iteration|phase|round|run|batch|revision|draft|ticket|issue|bug|incident|pr"
    r"|request|invoice|order|case|chapter|lesson|episode|experiment|attempt|week|day|room|node|server|host|port|step)"
    rf" #?|#|\b(?:v|q|rc)|\b(?-i:[A-Z]{{2,}})-)({_NUMBER})",
    re.I,
)
_SUBJECT_PREFIX = re.compile(r"\W*(?:(?:the|le|la|in|on|for) )?(?:(?:pull|merge) )?", re.I)
# Such as "Python 3.12", but not "Allow 3.5 hours" or "Use 3.12".
_PRODUCT_VERSION = re.compile(r"\W*[A-Z][\w.+#-]* (\d+(?:\.\d+)+) (?:is|was|has|\w+ed)\b")
_LEADING_DATE_PREFIX = re.compile(r"\W*(?:(?:on|le|am) )?(?:\w+day,? )?", re.I)


def is_past_tense(sentence: str) -> bool:
    return bool(_PAST_TENSE.search(sentence))


def extract_occasion(sentence: str) -> frozenset[str]:
    """The identifiers and days that say which thing or event `sentence` is about, as opposed to what it asserts.

    "Version 3.2 passed" and "We met on 3 May" have one. "We run version 3.2" and "It is due on 3 May" have none.
    """
    is_event = is_past_tense(sentence) and not _UNIQUE_EVENT.search(sentence)
    identifiers = [
        match[1]
        for match in _IDENTIFIER.finditer(sentence)
        if is_event or _SUBJECT_PREFIX.fullmatch(sentence, 0, match.start())
    ]
    days = [
        date.terms[0]
        for date in find_dates(sentence)
        if date.day and (is_event or _LEADING_DATE_PREFIX.fullmatch(sentence, 0, date.start))
    ]
    version = _PRODUCT_VERSION.match(sentence)
    return frozenset([*identifiers, *days, *(version.groups() if version else ())])
