"""Checks pins, each of which requires a value in an external file to match a table row in the base."""

from collections.abc import Mapping
from pathlib import Path

import regex

from pipeline.errors import PeripheralError
from pipeline.markdown.tables import normalize_cell, parse_table_rows
from pipeline.markdown.tiers import get_row_name
from pipeline.settings import Pin
from pipeline.storage.page_tree import normalize_page_path


def check_pin(pin: Pin, published_pages: Mapping[str, str], root: Path) -> None:
    """Raise unless `pin.row` is published and every occurrence of the template `pin.shows` contains its value."""
    matching_rows = (
        row
        for row in parse_table_rows(published_pages.get(normalize_page_path(pin.page), ""))
        if row.is_data and get_row_name(row) == normalize_cell(pin.row)
    )
    values = {row.get_cell(pin.column).strip("*_`") for row in matching_rows} - {""}
    if len(values) != 1:
        raise PeripheralError(
            f"a pin requires exactly one published {pin.column} for row {pin.row!r} in {pin.page}; found {len(values)}"
        )
    if pin.shows.count("{}") != 1:
        raise PeripheralError(f"the pin for row {pin.row!r} requires exactly one {{}} in `shows`, got {pin.shows!r}")
    value, file = values.pop(), root / pin.file.expanduser()
    text = " ".join(file.read_bytes().decode(errors="replace").split())
    prefix, suffix = map(regex.escape, " ".join(pin.shows.split()).split("{}"))
    exact_matches = regex.findall(rf"{prefix}(?<![\w.,]\B|\d[.,]){regex.escape(value)}(?![.,]?\d|\B\w){suffix}", text)
    template_matches = (
        regex.findall(rf"{prefix}[^\s<>]*\d[^\s<>]*(?: [^\s<>]+){{{value.count(' ')}}}{suffix}", text)
        if prefix or suffix
        else ()
    )
    if not exact_matches or len(template_matches) > len(exact_matches):
        raise PeripheralError(f"{file} disagrees with {pin.page}: expected {pin.shows.replace('{}', value)!r}")
