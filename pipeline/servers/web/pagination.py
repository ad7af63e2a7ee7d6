"""Paginates a list by the `page` query parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.requests import Request

from pipeline.errors import PeripheralError

ROWS_PER_PAGE = 50


@dataclass(frozen=True)
class Pagination[Row]:
    """`previous_url` is empty on the first page, and `next_url` on the last."""

    rows: Sequence[Row]
    page_number: int
    previous_url: str
    next_url: str


def get_row_limit(request: Request) -> int:
    """The number of rows to fetch: all up to the end of the requested page, plus one to detect a next page."""
    return _parse_page_number(request) * ROWS_PER_PAGE + 1


def paginate_rows[Row](request: Request, rows: Sequence[Row]) -> Pagination[Row]:
    page_count = max(1, -(-len(rows) // ROWS_PER_PAGE))
    page_number = min(_parse_page_number(request), page_count)

    def build_url(target_page: int) -> str:
        return f"?{urlencode({**request.query_params, 'page': target_page})}" if 1 <= target_page <= page_count else ""

    page_rows = rows[(page_number - 1) * ROWS_PER_PAGE : page_number * ROWS_PER_PAGE]
    return Pagination(page_rows, page_number, build_url(page_number - 1), build_url(page_number + 1))


def _parse_page_number(request: Request) -> int:
    value = request.query_params.get("page", "1")
    if not value.isdecimal() or len(value) > 9 or not int(value):
        raise PeripheralError(f"invalid page number {value!r}: `page` must be an integer above 0, of at most 9 digits")
    return int(value)
