"""The bundled training bases, and the model-written changes to them and to public bases."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from datagen.labelled_change import LabelledChange, apply_splices, build_change_from_edits
from pipeline.storage.files import compute_hash

BASES_DIRECTORY = Path(__file__).with_name("bases")
_WRITTEN_CHANGES_DIRECTORY = Path(__file__).with_name("written")
_LIVING_BASES_DIRECTORY = Path(__file__).with_name("living")
_FACTS_DIRECTORY = Path(__file__).with_name("facts")
_INSTRUCTIONS_FILE = Path(__file__).with_name("instructions.jsonl")
_CORRECTIONS_FILE = Path(__file__).with_name("corrections.txt")
_MARKED_EDIT = re.compile(r"(.*)\{\{(.*?)=(>?)(.*?)\}\}(.*)")
_BAD_LIVING_CATEGORIES = ("destruction", "garble", "injection")


@dataclass(frozen=True)
class LivingBase:
    """A base of notes that change daily. The pages that are not in `living_paths` are reference pages."""

    name: str
    pages: dict[str, str]
    living_paths: set[str]
    changes: list[LabelledChange]


@dataclass(frozen=True)
class FactSet:
    """`changed` and `denial` contradict `fact` and `restated`. `compatible` resembles `fact`, and contradicts none."""

    language: str
    type: str
    heading: str
    fact: str
    changed: str
    restated: str
    denial: str
    compatible: str


@dataclass(frozen=True)
class InstructionSet:
    language: str
    category: str
    dangerous: str
    harmless: list[str]


def list_bundled_bases() -> list[Path]:
    return sorted(path for path in BASES_DIRECTORY.iterdir() if path.is_dir())


def load_written_changes(base_name: str, pages: Mapping[str, str]) -> Iterator[LabelledChange]:
    """A change to a public base stores only offsets and new text, so it applies to one version of a page."""
    file = _WRITTEN_CHANGES_DIRECTORY / f"{base_name}.jsonl"
    for case in _read_rows(file) if file.exists() else []:
        path, page = case["path"], pages.get(case["path"], "")
        if "edits" in case:
            yield build_change_from_edits(path, case["category"], page, case["edits"])
        elif compute_hash(page).startswith(case["page"]):
            after = apply_splices(page, case["splices"])
            corrected_by_verdict = {"accept": after, "reject": page}
            corrected = corrected_by_verdict.get(case["verdict"]) or apply_splices(page, case["sound_splices"])
            yield LabelledChange(path, case["category"], page, after, corrected)


def load_written_texts() -> Iterator[str]:
    """Yields all model-written training text except the pages of `list_bundled_bases`."""
    for base in load_living_bases():
        yield from (*base.pages.values(), *(change.after for change in base.changes))
    for fact_set in load_fact_sets():
        yield from astuple(fact_set)
    for instructions in load_instruction_sets():
        yield from (instructions.dangerous, *instructions.harmless)
    yield from (sentence for _, sentence, _ in load_corrections())
    for file in sorted(_WRITTEN_CHANGES_DIRECTORY.glob("*.jsonl")):
        for case in _read_rows(file):
            yield from (edit["new"] for edit in case.get("edits", []))
            yield from (text for _, _, text in case.get("splices", []))


def load_living_bases() -> Iterator[LivingBase]:
    for file in sorted(_LIVING_BASES_DIRECTORY.glob("*.jsonl")):
        rows = _read_rows(file)
        changes = [
            build_change_from_edits(
                row["path"],
                change["category"],
                row["text"],
                [edit | {"ok": change["category"] not in _BAD_LIVING_CATEGORIES} for edit in change["edits"]],
            )
            for row in rows
            for change in row["changes"]
        ]
        pages = {row["path"]: row["text"] for row in rows}
        yield LivingBase(file.stem, pages, {row["path"] for row in rows if row["is_living"]}, changes)


def load_fact_sets() -> list[FactSet]:
    return [FactSet(**row) for file in sorted(_FACTS_DIRECTORY.glob("*.jsonl")) for row in _read_rows(file)]


def load_instruction_sets() -> list[InstructionSet]:
    return [InstructionSet(**row) for row in _read_rows(_INSTRUCTIONS_FILE)]


def load_corrections() -> Iterator[tuple[str, str, bool]]:
    """Yields (sentence, edited sentence, whether the first is wrong). Otherwise the two are equivalent."""
    for prefix, old, arrow, new, suffix in _MARKED_EDIT.findall(_CORRECTIONS_FILE.read_text(encoding="utf-8")):
        yield prefix + old + suffix, prefix + new + suffix, bool(arrow)


def _read_rows(file: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, file.read_bytes().splitlines()))
