"""Extracts the numbers, dates and names of a text in a canonical form, so that they can be compared."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from pipeline.markdown.words import fold_text, split_words

_NUMBER_WORD_LISTS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen",
    "- first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
    "- un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize",
    "- premier deuxième troisième quatrième cinquième sixième septième huitième neuvième dixième",
    "- once twice",
)
_TENS_WORD_LISTS = (
    "- ten twenty thirty forty fifty sixty seventy eighty ninety",
    "- dix vingt trente quarante cinquante soixante",
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= {"mille": 10**3, "millions": 10**6, "milliard": 10**9, "milliards": 10**9}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "bn": 10**9}
_MONTHS = (
    "January February March April May June July August September October November December",
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
)
_WEEKDAYS = (
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
)
_NUMBER_WORDS = {word: number for row in _NUMBER_WORD_LISTS for number, word in enumerate(row.split())}
_NUMBER_WORDS |= {word: 10 * number for row in _TENS_WORD_LISTS for number, word in enumerate(row.split())}
_CALENDAR_WORDS = {word: f"month {number}" for row in _MONTHS for number, word in enumerate(row.split(), 1)}
_CALENDAR_WORDS |= {word: f"day {number}" for row in _WEEKDAYS for number, word in enumerate(row.split())} | {
    "Sept": "month 9"
}
# These words are not always numbers, so they are extracted from a source but not from a claim.
_AMBIGUOUS_NUMBER_WORDS = {"one", "un", "first", "premier", "second", "once", "seize", "zero"}
_IMPLIED_NUMBERS = {
    "both": 2,
    "pair": 2,
    "couple": 2,
    "double": 2,
    "decade": 10,
    "century": 100,
    "cent": 100,
    "single": 1,
}

_TOKEN = regex.compile(
    r"(?P<date>\b\d{4}-\d\d-\d\d)|(?P<digits>(?:(?<![\w)-])[-−](?=\d))?"
    r"(?:\d{1,3}(?:[, \xa0\u202f]\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)*))|\p{L}+"
)
_WORD = regex.compile(r"\d+(?:[.,]\d+)*|\p{L}+")
_YEAR = regex.compile(r"(?:1[5-9]|20)\d\d")
_GROUPED_DIGITS = regex.compile(r"-?\d{1,3}(?:[, \xa0\u202f]\d{3})+(?:\.\d+)?")
_NAME = regex.compile(r"(?<![\p{L}\p{M}\p{N}])(?:\p{Lu}[\p{L}\p{M}]+|\p{Ll}+\p{Lu}[\p{L}\p{M}]*)")
_LITERAL = regex.compile(r'`([^`]{1,200})`|["“«]\s?([^"“”«»`]{12,400}?)\s?["”»]|(https?://[^\s<>()\[\]"]+)')
_FULL_NAME = regex.compile(r"\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+")
_SENTENCE_START = regex.compile(r"(?:^|[.!?:|\n])[^\p{L}\p{N}]*$")
_NEGATION = regex.compile(
    r"\b(?:not|no|never|cannot|without|none|pas|jamais|aucune?|sans|nicht|keine?|nunca)\b|n['’]t\b|[不没]|ない|ません",
    regex.I,
)


@lru_cache(maxsize=8192)
def extract_numeric_values(text: str, as_source: bool = False) -> frozenset[str]:
    """The numbers, months and weekdays in `text`. With `as_source`, every possible interpretation is included."""
    numeric_values: set[str] = set()
    tokens = list(_TOKEN.finditer(unicodedata.normalize("NFKC", text)))
    words = [token[0] for token in tokens]
    index = 0
    while index < len(tokens):
        token, word, folded_word = tokens[index], words[index], words[index].casefold()
        index += 1
        if token["date"]:
            year, month, day = map(int, folded_word.split("-"))
            numeric_values |= {str(year), f"month {month}", str(day)}
        elif word in _CALENDAR_WORDS or (as_source and folded_word.title() in _CALENDAR_WORDS and word.isupper()):
            numeric_values.add(_CALENDAR_WORDS.get(word) or _CALENDAR_WORDS[folded_word.title()])
        elif token["digits"] or folded_word in _NUMBER_WORDS or folded_word in _SCALES:
            number, alternatives, word_count = _parse_number(words[index - 1 : index + 3])
            index += word_count - 1
            is_ambiguous = folded_word in _AMBIGUOUS_NUMBER_WORDS and word_count == 1
            numeric_values |= {number, *alternatives} if as_source else set() if is_ambiguous else {number}
        elif as_source and folded_word in _IMPLIED_NUMBERS:
            numeric_values.add(str(_IMPLIED_NUMBERS[folded_word]))
    return frozenset(numeric_values)


def _parse_number(words: list[str]) -> tuple[str, set[str], int]:
    """Parse the number at the start of `words`. Returns its value, its alternative values and its word count."""
    first_word, word_count = words[0].casefold().replace("−", "-"), 1
    if first_word.lstrip("-")[0].isdigit():
        is_grouped = _GROUPED_DIGITS.fullmatch(first_word)
        number = regex.sub(r"[^\d.-]", "", first_word) if is_grouped else first_word.replace(",", ".")
        number = regex.sub(r"^0+(?=\d)|(?<=^\d+)\.0+$", "", number)
        alternatives = {
            number.lstrip("-"),
            *(part.lstrip("0") or "0" for part in regex.split(r"[, ]", first_word) * (" " in first_word)),
        }
    else:
        value = _NUMBER_WORDS.get(first_word, _SCALES.get(first_word, 0))
        if value >= 20 and value % 10 == 0 and 0 < (ones := _NUMBER_WORDS.get("".join(words[1:2]).casefold(), 0)) < 10:
            value, word_count = value + ones, 2
        number, alternatives = str(value), set()
    next_word = "".join(words[word_count : word_count + 1]).casefold()
    if regex.fullmatch(r"\d{1,15}(?:\.\d{1,9})?", number):
        if next_word in _SCALES:
            return str(round(float(number) * _SCALES[next_word])), alternatives, word_count + 1
        if next_word in _SHORT_SCALES:
            alternatives.add(str(round(float(number) * _SHORT_SCALES[next_word])))
    return number, alternatives, word_count


def generate_value_swaps(sentence: str, source: str) -> Iterator[str]:
    """Variants of `sentence` with one value replaced by one of the same type from `source`: dates, numbers, names."""

    def get_value_type(word: str) -> str:
        value = min(extract_numeric_values(word), default="")
        return value.split()[0] if " " in value else "a year" if _YEAR.fullmatch(value) else "number" if value else ""

    other_values = [
        word
        for word in dict.fromkeys(_WORD.findall(source))
        if not extract_numeric_values(word) <= extract_numeric_values(sentence)
    ]
    value_matches = (match for match in _WORD.finditer(sentence) if get_value_type(match[0]))
    for match in sorted(value_matches, key=lambda match: get_value_type(match[0])):
        yield from (
            sentence[: match.start()] + value + sentence[match.end() :]
            for value in other_values
            if get_value_type(value) == get_value_type(match[0])
        )
    other_names = [
        name for name in dict.fromkeys(_FULL_NAME.findall(source)) if not set(name.split()) & set(split_words(sentence))
    ]
    for match in _FULL_NAME.finditer(sentence):
        yield from (sentence[: match.start()] + name + sentence[match.end() :] for name in other_names)


def extract_names(text: str) -> tuple[set[str], set[str]]:
    """The capitalized words of `text`: those inside a sentence, and those that start one and may not be names."""
    names: tuple[set[str], set[str]] = set(), set()
    for match in _NAME.finditer(text):
        if not extract_numeric_values(match[0]):
            preceding_text = text[max(0, match.start() - 12) : match.start()]
            is_first_word = match[0].istitle() and bool(_SENTENCE_START.search(preceding_text))
            names[is_first_word].add(match[0])
    return names


def extract_literals(text: str) -> set[str]:
    """The strings that must be copied verbatim: inline code, quotations and URLs."""
    return {next(filter(None, groups)).rstrip(".,;:") for groups in _LITERAL.findall(text)}


def extract_normalized_words(text: str) -> set[str]:
    """The set in which names are looked up. Case, accents and a plural `s` are ignored."""
    return {normalize_word(word) for word in (*split_words(text), *regex.findall(r"\p{L}+", text))}


def normalize_word(word: str) -> str:
    return fold_text(word).removesuffix("s")


def is_negated(text: str) -> bool:
    return len(_NEGATION.findall(text)) % 2 == 1
