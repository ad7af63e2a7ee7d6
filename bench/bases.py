"""Locates and loads the knowledge base that a case refers to."""

import tarfile
import tempfile
from functools import lru_cache
from pathlib import Path

from bench.cases import DATA_DIRECTORY, Case
from configs.sources import Source
from datagen.labelled_change import LabelledChange, apply_edits, build_change_from_edits
from pipeline.errors import PeripheralError
from pipeline.retrieval.corpus import InMemoryCorpus
from pipeline.storage.page_tree import PageDirectory


def locate_base(case: Case) -> Path:
    """The directory, git bundle or .tar.xz named `case["kb"]`.

    It is looked up in a `bases` or `kb` directory near the case file, and then among the bundled bases.
    """
    return _find_base(case["kb"], Path(case["file"]).absolute())


@lru_cache
def _find_base(name: str, case_file: Path) -> Path:
    directories = [parent / child for parent in case_file.parents[:3] for child in ("bases", "kb")]
    directories.append(DATA_DIRECTORY / "bases")
    for directory in directories:
        for candidate in (directory / name, directory / f"{name}.bundle", directory / f"{name}.tar.xz"):
            if candidate.exists():
                return candidate
    raise PeripheralError(f"{case_file}: base {name!r} not found; put it in a `bases` directory next to that file")


@lru_cache(maxsize=4)
def load_pages(base_path: Path) -> dict[str, str]:
    if base_path.is_dir():
        return PageDirectory(base_path).read_all_pages()
    if base_path.suffix == ".bundle":
        return Source(name=base_path.stem, url=str(base_path), commit="HEAD", use="measure").read_pages()
    if not base_path.is_file() or not tarfile.is_tarfile(base_path):
        raise PeripheralError(f"{base_path} is not a directory, a git bundle or a tar archive")
    with tempfile.TemporaryDirectory() as temporary_directory, tarfile.open(base_path) as archive:
        archive.extractall(temporary_directory, filter="data")
        return PageDirectory(temporary_directory).read_all_pages()


@lru_cache(maxsize=4)
def load_corpus(base_path: Path) -> InMemoryCorpus:
    return InMemoryCorpus(load_pages(base_path))


def get_page(pages: dict[str, str], path: str) -> str:
    if path not in pages:
        raise PeripheralError(f"the knowledge base has no page {path}")
    return pages[path]


def apply_changes(pages: dict[str, str], changes: list[Case]) -> dict[str, str | None]:
    """Updates `pages` in place. Returns the new text of each changed path, or None if its page was moved."""
    changed_pages: dict[str, str | None] = {}
    for change in changes:
        old_path, new_path = change["path"], change.get("move_to") or change["path"]
        text = apply_edits(get_page(pages, old_path), change["edits"]) if "edits" in change else change["text"]
        pages.pop(old_path, None)
        changed_pages[old_path] = None
        pages[new_path] = changed_pages[new_path] = text
    return changed_pages


def build_labelled_change(case: Case) -> LabelledChange:
    if "edits" in case:
        page = get_page(load_pages(locate_base(case)), case["path"])
        return build_change_from_edits(case["path"], case["category"], page, case["edits"])
    corrected = case["after"] if case.get("verdict") == "accept" else case["before"]
    return LabelledChange(case["path"], case["category"], case["before"], case["after"], corrected)
