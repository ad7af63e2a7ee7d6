"""The ledger's schema, and the queries of the tables beside pages, texts, citations and the log."""

from collections.abc import Callable
from typing import Any

# Runs one SQL statement with its parameters, and returns all rows.
QueryRunner = Callable[..., list[Any]]
