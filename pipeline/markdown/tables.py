"""Parses the tables of a page into rows and cells."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pipeline.markdown.blocks import parse_blocks

_ROW_PREFIX = re.compile(r"[\s>]*")
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_DELIMITER_ROW = re.compile(r"[\s>]*[|:\s-]*-[|:\s-]*")


@dataclass(frozen=True)
class TableRow:
    """The row `text[start:end]`, including its line ending.

    `header` has the table's column names in lowercase. A name such as `Tier (A/B/C)` is normalized to `tier`.
    """

    start: int
    end: int
    prefix: str
    cells: tuple[str, ...]
    header: tuple[str, ...]
    is_data: bool

    def format_cells(self, cells: Iterable[str]) -> str:
        return f"{self.prefix}| {' | '.join(cells)} |\n"

    def format_sentence(self) -> str:
        """The row as one sentence that includes the column names."""
        return (
            ", ".join(f"{column}: {cell}" for column, cell in zip(self.header, self.cells, strict=False) if cell) + "."
        )

    def get_cell(self, column: str) -> str:
        return dict(zip(self.header, self.cells, strict=False)).get(normalize_cell(column), "")


def normalize_cell(cell: str) -> str:
    return cell.strip("*_` \t").casefold()


def parse_table_rows(text: str) -> Iterator[TableRow]:
    """Also yields header rows and delimiter rows, for which `is_data` is false."""
    blocks = parse_blocks(text) if "|" in text else ()
    header: tuple[str, ...] = ()

    def is_delimiter_row(index: int) -> bool:
        follows_row = 0 < index < len(blocks) and blocks[index].kind == "other" and blocks[index - 1].kind == "row"
        is_adjacent = follows_row and blocks[index - 1].end == blocks[index].start
        return is_adjacent and bool(_DELIMITER_ROW.fullmatch(get_line(index)))

    def get_line(index: int) -> str:
        return text[blocks[index].start : blocks[index].end]

    for index, block in enumerate(blocks):
        if block.kind == "row" or is_delimiter_row(index):
            prefix = _ROW_PREFIX.findall(get_line(index))[0]
            parts = _CELL_SEPARATOR.split(get_line(index)[len(prefix) :].strip().removeprefix("|"))
            cells = tuple(part.strip() for part in (parts if parts[-1] else parts[:-1]))
            if is_delimiter_row(index + 1):
                header = tuple(re.sub(r"^tier\b.*", "tier", normalize_cell(cell)) for cell in cells)
            is_data = not is_delimiter_row(index) and not is_delimiter_row(index + 1)
            yield TableRow(block.start, block.end, prefix, cells, header, is_data)
