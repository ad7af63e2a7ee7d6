"""Syntax checks for code blocks and front matter. The code is parsed, never executed."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable

from pipeline.markdown.units import Unit

_FENCE_LANGUAGE = re.compile(r"[`~]{3,}\s*(\w+)")
_MAX_PARSED_CHARACTERS = 50_000


def _parse_yaml(text: str) -> None:
    import yaml

    try:
        list(yaml.parse(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from error


_PARSERS: dict[str, Callable[[str], object]] = {
    "json": json.loads,
    "yaml": _parse_yaml,
    "yml": _parse_yaml,
    "toml": tomllib.loads,
    "python": ast.parse,
    "py": ast.parse,
}


def is_valid_syntax(unit: Unit) -> bool | None:
    """None if the language of `unit` has no parser, or if its text exceeds _MAX_PARSED_CHARACTERS."""
    match = _FENCE_LANGUAGE.match(unit.body)
    parser = _parse_yaml if unit.kind == "front_matter" else _PARSERS.get(match[1].lower()) if match else None
    if parser is None or len(unit.key) > _MAX_PARSED_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            parser(unit.key)
    except ValueError, SyntaxError, RecursionError, MemoryError:
        return False
    return True


def count_unbalanced_delimiters(text: str) -> int:
    """The number of unmatched brackets and double quotes in `text`."""
    bracket_count = sum(abs(text.count(left) - text.count(right)) for left, right in ("()", "[]", "{}"))
    return bracket_count + text.count('"') % 2


def has_unclosed_fence(unit: Unit) -> bool:
    fence = unit.body[:3]
    return unit.kind == "code" and fence in ("```", "~~~") and not (len(unit.body) > 6 and unit.body.endswith(fence))
