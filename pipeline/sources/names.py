"""Matches personal names. They are read from the user's CSV file on each run and never stored."""

import csv
import io
from pathlib import Path

import regex

from pipeline.errors import PeripheralError
from pipeline.markdown.words import UNSPACED_SCRIPTS, fold_text, split_words

_NAME_COLUMN = regex.compile(
    r"((full|first|last|given|family|middle|display|preferred|legal|nick|sur|fore|contact|employee|customer|client"
    r"|person|staff|student|patient)[ _-]?)?names?|first|last|person|employee|(pre)?nom( complet| de famille)?"
    r"|(vor|nach)name|nombre|apellidos?|姓名|氏名|名前"
)
_MAX_HEADER_SEARCH_ROWS = 10


def read_names(file: Path) -> list[str]:
    """Read the columns with a name header or, if there are none, every cell with no digit or `@`."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PeripheralError(f"{file} is not UTF-8 text; save it as CSV UTF-8") from None
    except OSError as error:
        raise PeripheralError(f"cannot read the names file {file}: {error.strerror}") from None
    if "\0" in text:
        raise PeripheralError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
    delimiter = max(",;\t|", key=text.count)
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [[" ".join(cell.split()) for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise PeripheralError(f"{file} is not a CSV file: {error}") from None
    name_columns_by_row = [
        [column for column, cell in enumerate(row) if _is_name_header(cell)] for row in rows[:_MAX_HEADER_SEARCH_ROWS]
    ]
    # A title row above the table may match `_NAME_COLUMN` too.
    header_index = max(
        range(len(name_columns_by_row)),
        key=lambda index: (bool(name_columns_by_row[index]), len(rows[index])),
        default=0,
    )
    if name_columns_by_row and name_columns_by_row[header_index]:
        is_one_column = len(rows[header_index]) == 1
        cells = [
            cell
            for row in rows[header_index:]
            for column, cell in enumerate(row)
            if is_one_column or column in name_columns_by_row[header_index]
        ]
    else:
        cells = [cell for row in rows for cell in row if not regex.search(r"[\d@]", cell)]
    if not (names := [cell for cell in cells if split_words(cell) and not _is_name_header(cell)]):
        raise PeripheralError(f"{file} contains no names")
    return names


def _is_name_header(cell: str) -> bool:
    return bool(_NAME_COLUMN.fullmatch(fold_text(cell).strip(" :*")))


class NameMatcher:
    """A full name matches in any case and word order. A single part of a name matches only if capitalized."""

    _WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]+")

    def __init__(self, names: list[str]) -> None:
        split_names = [[fold_text(word) for word in self._WORD.findall(name)] for name in names]
        self._name_parts = {part for parts in split_names for part in parts if len(part) > 1}
        self._part_pairs = {
            (left, right) for parts in split_names for left in parts for right in parts if left != right
        }
        self._single_word_names = {parts[0] for parts in split_names if len(parts) == 1}
        unspaced_patterns = [
            r"\s?".join(split_words(name)) for name in names if regex.search(f"[{UNSPACED_SCRIPTS}]", name)
        ]
        self._unspaced_pattern = regex.compile("|".join(sorted(unspaced_patterns, key=len, reverse=True)) or r"(?!)")

    def find_spans(self, text: str) -> list[tuple[int, int]]:
        spans = [match.span() for match in self._unspaced_pattern.finditer(text)]
        words = [(fold_text(match[0]), match) for match in self._WORD.finditer(text)] if self._name_parts else []
        for index, (word, match) in enumerate(words):
            if word in self._name_parts and (not match[0].islower() or word in self._single_word_names):
                spans.append(match.span())
            if index:
                previous_word, previous_match = words[index - 1]
                if (previous_word, word) in self._part_pairs and match.start() - previous_match.end() <= 3:
                    spans.append((previous_match.start(), match.end()))
        return spans
