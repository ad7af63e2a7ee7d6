"""Removes the text of a page that a reader of the rendered page does not see."""

import re
import textwrap

from pipeline.markdown.blocks import parse_blocks, replace_spans
from pipeline.markdown.comments import find_comments, find_unused_definitions
from pipeline.markdown.hidden_elements import find_hidden_elements
from pipeline.markdown.literals import Span
from pipeline.markdown.mdx import find_jsx, find_module_statements

# Unicode tag characters encode invisible ASCII. Their one visible use is in a flag emoji, which starts with U+1F3F4.
_TAG_CHARACTERS = re.compile("(\U0001f3f4[\U000e0020-\U000e007e]{4,6}\U000e007f)|[\U000e0000-\U000e007f]+")
# Every kind of hidden text contains a match. Searching for one is faster than parsing.
_MARKUP = re.compile("[<{%\U000e0000-\U000e007f]|\\]:|#\\+|port\\s")


def strip_hidden_text(body: str, path: str = "") -> str:
    """Removes comments, hidden elements and MDX syntax from `body`, a page without its front matter.

    JSX is removed only if `path` ends in `.mdx` or `body` has an `import` or `export` statement.
    """
    if not _MARKUP.search(body):
        return body
    body = _remove_spans(body, [*find_comments(body), *find_hidden_elements(body)])
    statements = list(find_module_statements(body))
    body = _remove_spans(body, statements)
    if statements or path.lower().endswith(".mdx"):
        body = _dedent_code_blocks(_remove_spans(body, list(find_jsx(body))))
    return _TAG_CHARACTERS.sub(r"\1", _remove_spans(body, list(find_unused_definitions(body))))


def _dedent_code_blocks(text: str) -> str:
    """MDX has no indented code blocks, so an indented block is the children of a removed component."""
    blocks = (block for block in parse_blocks(text) if block.kind == "code" and not block.level)
    return replace_spans(
        text, ((block.start, block.end, textwrap.dedent(text[block.start : block.end])) for block in blocks)
    )


def _remove_spans(text: str, spans: list[Span]) -> str:
    """`spans` may overlap."""
    replacements, offset = [], 0
    for start, end in sorted(spans):
        if end > offset:
            replacements.append((max(start, offset), offset := end, ""))
    return replace_spans(text, replacements)
