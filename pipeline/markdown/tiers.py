"""Visibility tiers of pages and table rows. A is published, B only when requested by path, and C never.

The letters sort from public to private, so `max` gives the strictest.
"""

from collections.abc import Iterable
from typing import Literal

from pipeline.markdown import fields
from pipeline.markdown.tables import TableRow, normalize_cell, parse_table_rows

Tier = Literal["A", "B", "C"]
TIERS: tuple[Tier, ...] = ("A", "B", "C")


def get_page_tier(text: str) -> Tier:
    return max(map(_parse_tier, fields.get_values(text, "tier")), default="C")


def get_strictest_tier(versions: Iterable[str]) -> Tier:
    """The strictest tier among the `versions` of a page. An empty string is a version that does not exist."""
    return max(map(get_page_tier, filter(None, versions)), default="C")


def get_item_tier(text: str, source_tier: Tier) -> Tier:
    """The item's `tier` field can make it more private than `source_tier`, but never more public."""
    return max(source_tier, get_page_tier(text)) if fields.get_values(text, "tier") else source_tier


def get_row_tier(row: TableRow) -> Tier:
    """Returns "A" if the table has no tier column, so that only the tier of the page applies."""
    return _parse_tier(row.get_cell("tier")) if row.is_data and "tier" in row.header else "A"


def find_private_rows(text: str) -> dict[str, Tier]:
    """Maps the name of each tier B or C row to its tier."""
    tiers_by_name: dict[str, Tier] = {}
    for row in parse_table_rows(text):
        if (tier := get_row_tier(row)) != "A":
            tiers_by_name[get_row_name(row)] = max(tier, tiers_by_name.get(get_row_name(row), "A"))
    return tiers_by_name


def get_row_name(row: TableRow) -> str:
    cells = (cell for cell, column in zip(row.cells, row.header, strict=False) if column != "tier")
    return normalize_cell(next(filter(None, cells), ""))


def is_more_public(before: str, after: str) -> bool:
    """Whether the page, or the content of a private row, is more public in `after` than in `before`."""
    if get_page_tier(after) < get_page_tier(before):
        return True
    tiers_by_content = {
        _get_content_cells(row): tier for row in parse_table_rows(before) if (tier := get_row_tier(row)) != "A"
    }
    if not tiers_by_content:
        return False
    tiers_by_name = find_private_rows(before)
    old_rows = {(row.header, row.cells) for row in parse_table_rows(before)}
    changed_rows = (row for row in parse_table_rows(after) if row.is_data and (row.header, row.cells) not in old_rows)

    def get_previous_tier(row: TableRow) -> Tier:
        # If the tier column was renamed, the tier letter is now an additional content cell.
        content_tiers: list[Tier] = [tiers_by_content.get(_get_content_cells(row) - {letter}, "A") for letter in TIERS]
        return max(tiers_by_name.get(get_row_name(row), "A"), *content_tiers)

    return any(get_row_tier(row) < get_previous_tier(row) for row in changed_rows)


def _get_content_cells(row: TableRow) -> frozenset[str]:
    return frozenset(cell for cell, column in zip(row.cells, row.header, strict=False) if column != "tier")


def _parse_tier(value: str) -> Tier:
    return next((tier for tier in TIERS if normalize_cell(value).removeprefix("tier ") == tier.lower()), "C")
