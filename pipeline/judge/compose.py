"""Joins units from two versions of a page, so that each block still starts on a new line."""

import re

from pipeline.markdown.blocks import detect_line_ending
from pipeline.markdown.units import Unit, join_units

_PROSE_KINDS = ("paragraph", "item", "step", "html")
_BLANK_LINE = re.compile(r"(?>\r\n?|\n)[ \t>]*[\r\n]")
_LIST_MARKER = re.compile(r"[-*+.)]")


class PageComposer:
    """Given the units of only one version, it reproduces that version byte for byte."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._last_unit: Unit | None = None
        # The versions in which the output ends with a block that directly precedes the next unit.
        self._last_versions: set[str] = set()
        # For each version, the prefix of a block whose first unit was skipped.
        self._skipped_prefixes: dict[str, str] = {}

    def skip_units(self, version: str, units: tuple[Unit, ...]) -> None:
        for unit in units:
            self._last_versions.discard(version)
            if unit.is_block_start:
                self._skipped_prefixes[version] = unit.prefix

    def add_units(self, versions: tuple[str, ...], units: tuple[Unit, ...]) -> None:
        """`versions` are the page versions that contain `units` verbatim."""
        first_unit = units[0]
        inherits_prefix = not first_unit.is_block_start and all(
            version in self._skipped_prefixes for version in versions
        )
        prefix = self._skipped_prefixes[versions[0]] if inherits_prefix else first_unit.prefix
        starts_block = first_unit.is_block_start or inherits_prefix
        needs_newline = self._last_unit and (starts_block or self._last_unit.kind not in _PROSE_KINDS)
        if needs_newline and first_unit.body and "\n" not in prefix and "\r" not in prefix:
            prefix = "\n\n" + prefix.lstrip("\ufeff ")
        elif self._last_unit and first_unit.body and starts_block:
            was_adjacent = not self._last_versions.isdisjoint(versions)
            if not was_adjacent and _would_merge(self._last_unit, prefix, first_unit):
                prefix = detect_line_ending(prefix) + prefix
        self._last_versions = set(versions) if starts_block else self._last_versions & set(versions)
        self._parts += [prefix, first_unit.body, join_units(units[1:])]
        self._last_unit, self._skipped_prefixes = units[-1], {}

    def get_text(self) -> str:
        return "".join(self._parts)


def _would_merge(previous: Unit, prefix: str, unit: Unit) -> bool:
    """Whether the block that `unit` starts needs a blank line to stay separate from the block of `previous`."""
    if _BLANK_LINE.search(prefix) or previous.kind in ("heading", "code", "front_matter"):
        return False
    if unit.kind in ("item", "step") and _LIST_MARKER.search(prefix):
        return previous.kind not in ("item", "step")
    return not (unit.kind in ("row", "other") and previous.kind in ("row", "other"))
