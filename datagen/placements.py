"""Placement examples with known targets: model-written notes, and text extracted from any page."""

import json
from dataclasses import dataclass
from pathlib import Path
from random import Random

from pipeline.markdown.blocks import parse_blocks
from pipeline.markdown.sections import parse_sections, strip_headings
from pipeline.systems.interface import Placement, PlacementAction

_NOTES_DIRECTORY = Path(__file__).with_name("notes")
_MIN_CHARACTERS = 60
_MAX_CHARACTERS = 700


@dataclass(frozen=True)
class PlacementExample:
    """`section` is the title of a heading, without the titles of its parents."""

    text: str
    action: PlacementAction
    path: str | None = None
    section: str | None = None

    def matches_placement(self, placement: Placement) -> bool:
        """A fact may occur in several pages, so the path of a `duplicate` is not compared."""
        is_in_page = self.action in ("new_file", "duplicate") or placement.path == self.path
        is_in_section = self.action != "extend_section" or f" > {placement.section}".endswith(f" > {self.section}")
        return placement.action == self.action and is_in_page and is_in_section


def load_written_placements(base_name: str) -> list[PlacementExample]:
    file = _NOTES_DIRECTORY / f"{base_name}.jsonl"
    return [PlacementExample(**json.loads(line)) for line in (file.read_bytes().splitlines() if file.exists() else [])]


def extract_placement_example(
    path: str, page: str, action: PlacementAction, rng: Random
) -> tuple[PlacementExample, str | None] | None:
    """Returns an example extracted from `page`, and the page text for which `action` is the correct answer.

    That text is None if the page must not exist. The result is None if the sampled section is unsuitable.
    """
    sections = parse_sections(page)
    if not sections:
        return None
    section = sections[0] if action == "new_file" else rng.choice(sections)
    blocks = [block for block in parse_blocks(page) if section.heading.end <= block.start < section.direct_content_end]
    paragraphs = [block for block in blocks if block.kind == "paragraph"]
    if (
        not paragraphs
        or (action == "extend_section" and len(blocks) < 2)
        or (action == "new_section" and section is sections[0])
    ):
        return None
    start, end = (
        (section.heading.start, section.end) if action == "new_section" else (paragraphs[-1].start, paragraphs[-1].end)
    )
    text = strip_headings(page[start:end]).strip()
    if not _MIN_CHARACTERS <= len(text) <= _MAX_CHARACTERS:
        return None
    example = PlacementExample(text, action, path, section.heading.title if action == "extend_section" else None)
    return example, {"new_file": None, "duplicate": page}.get(action, page[:start] + page[end:])
