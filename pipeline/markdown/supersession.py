"""Reads whether a page is marked as superseded, and which pages it names as its replacement or predecessor."""

import re

from pipeline.markdown import fields
from pipeline.markdown.blocks import parse_blocks
from pipeline.markdown.links import find_links

_STATUSES = r"super[sc]eded|deprecated|obsolete|replaced|outdated"
_STATUS = re.compile(rf"\W*(?:{_STATUSES})\b(?:[\W_]*?by\b[:*_ ]*(.*))?", re.I)
# A decision record states its status in a `Status:` line or section.
_STATUS_LABEL = re.compile(r"[\s>#*_|-]*status[*_]*(?:\s*[:|][*_]*|[ \t]*(?:\r?\n[=-]*|$))\s*", re.I)
_MAX_STATUS_OFFSET = 1000
_REPLACEMENT_KEYS = "superseded_by", "superseded-by", "superseded by", "supersededby", "replaced_by", "replaced-by"
_PREDECESSOR_KEYS = "supersedes", "replaces"


def is_superseded(text: str) -> bool:
    return bool(_match_status(text) or _get_field_values(text, _REPLACEMENT_KEYS))


def get_replacement_targets(text: str) -> list[str]:
    """The unresolved link targets of the pages that replace `text`."""
    status = _match_status(text)
    return _parse_targets([*_get_field_values(text, _REPLACEMENT_KEYS), (status and status[1]) or ""])


def get_predecessor_targets(text: str) -> list[str]:
    """The unresolved link targets of the pages that `text` replaces."""
    return _parse_targets(_get_field_values(text, _PREDECESSOR_KEYS))


def _match_status(text: str) -> re.Match[str] | None:
    if status := fields.get_value(text, "status"):
        return _STATUS.match(status)
    introduction = fields.get_body(text)[:_MAX_STATUS_OFFSET]
    blocks = parse_blocks(introduction) if "status" in introduction.lower() else ()
    # A status under a later heading is that of one item, not of the page.
    headings = [block for block in blocks if block.kind == "heading" and block.level > 1]
    for block in blocks:
        if block.kind == "code" or (headings and block.start > headings[0].start):
            continue
        for line in re.finditer(r"(?m)^.", introduction[block.start : block.end]):
            if label := _STATUS_LABEL.match(introduction, block.start + line.start()):
                return _STATUS.match(introduction, label.end())
    return None


def _get_field_values(text: str, keys: tuple[str, ...]) -> list[str]:
    values = (value for key in keys for value in fields.get_values(text, key))
    return [value for value in values if value.casefold() not in ("null", "none", "false", "n/a", "~", "-")]


def _parse_targets(values: list[str]) -> list[str]:
    targets = (next((link.target for link in find_links(value)), value.strip(" .*_")) for value in values)
    return list(filter(None, targets))
