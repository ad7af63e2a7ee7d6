"""Finds MDX syntax: `import` and `export` statements, JSX tags and expressions."""

import re
from collections.abc import Iterator
from functools import reduce

from pipeline.markdown.literals import Span, mask_code, mask_math

_MAX_BRACE_DEPTH = 8
_BRACES = reduce(lambda inner, _: rf"\{{(?:[^{{}}]++|{inner})*+\}}", range(_MAX_BRACE_DEPTH), r"\{[^{}]*+\}")
_STATEMENT_START = re.compile(
    r"import\s+(?:(?:[\w$]+\s*,\s*)?(?:[\w$]+|\*\s+as\s+[\w$]+|\{[\w$\s,]*\})\s*from\s*)?"
    r"""["'][^"'\n]+["'];?[ \t]*\r?$"""
    r"|export\s+(?:(?:const|let|var)\s+(?:[\w$]+\s*=|[{\[])|(?:default\s+)?(?:async\s+)?function\b[\w$\s*]*\("
    r"|default\s+(?:[({]|[\w$]+(?:\(|;?\r?$))|\{|\*\s+(?:as|from)\b)",
    re.M,
)
# A statement starts a block, and ends at the first blank line outside braces.
_STATEMENT = re.compile(
    rf"(?:\A\ufeff?|(?<=\n\n)|(?<=\n\r\n)|(?<=---\n)|(?<=---\r\n))(?={_STATEMENT_START.pattern})"
    rf"(?:{_BRACES}|[^\n]|\n(?![ \t]*\r?\n))*+",
    re.M,
)
JSX_ATTRIBUTES_PATTERN = rf"""(?:"[^"]*+"|'[^']*+'|{_BRACES}|[^<>"'{{}}])*+"""
_JSX = re.compile(rf"(?<!\\)(?:</?(?:[A-Z][\w.]*(?=[\s/>]){JSX_ATTRIBUTES_PATTERN})?>|{_BRACES})")


def is_module_statement(text: str) -> bool:
    return bool(_STATEMENT_START.match(text))


def find_module_statements(text: str) -> Iterator[Span]:
    """Docusaurus compiles `.md` files as MDX too, so this applies to every page."""
    return (match.span() for match in _STATEMENT.finditer(mask_code(text) if "port " in text else ""))


def find_jsx(text: str) -> Iterator[Span]:
    """The tags of components, without their children, and expressions. Other Markdown has these as plain text."""
    return (match.span() for match in _JSX.finditer(mask_math(mask_code(text))))
