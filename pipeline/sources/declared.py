"""The directories that the user declared as sources, and the items that each includes."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from pipeline.errors import PeripheralError
from pipeline.markdown.tiers import TIERS, Tier
from pipeline.storage.files import write_atomically
from pipeline.storage.page_tree import compute_stamp, is_page_path, normalize_page_path
from pipeline.storage.paths import get_cache_directory, get_data_directory
from pipeline.storage.typed_yaml import load_yaml

FILE_NAME = "sources.yaml"
_SOURCE_NAME = re.compile(r"\w[\w.-]{1,59}")


@dataclass(frozen=True)
class Source:
    """`into` is the only directory of the base that ingest writes this source's pages to. It defaults to `name`."""

    name: str
    folder: Path
    include: tuple[str, ...]
    tier: Tier = "C"
    into: str | None = None

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    def __post_init__(self) -> None:
        if not _SOURCE_NAME.fullmatch(self.name) or self.name in ("http", "https"):
            raise PeripheralError(f"invalid source name {self.name!r}: use 2 to 60 letters, digits, dots or hyphens")
        if self.tier not in TIERS:
            raise PeripheralError(f"invalid tier {self.tier!r}: use A, B or C")
        if not self.include or any(
            not pattern or pattern[0] in "/!" or ".." in pattern.split("/") for pattern in self.include
        ):
            raise PeripheralError(
                f"source {self.name} must specify what to include, as glob patterns inside its directory "
                "such as docs/**/*.md"
            )
        if PurePosixPath(self.target).is_absolute() or not is_page_path(str(PurePosixPath(self.target, "page.md"))):
            raise PeripheralError(f"source {self.name}: the target {self.target!r} is not a directory of the base")

    @property
    def target(self) -> str:
        return self.into or self.name


@dataclass(frozen=True)
class SourceItem:
    source: Source
    name: str
    file: Path
    stamp: str

    @property
    def key(self) -> str:
        return f"{self.source.name}:{self.name}"


def load_sources(state_directory: Path) -> dict[str, Source]:
    if not (state_directory / FILE_NAME).exists():
        return {}
    document = load_yaml(state_directory / FILE_NAME, dict[str, list[Source]])
    return {source.name: source for source in document.get("sources", [])}


def add_source(state_directory: Path, source: Source, base_root: Path) -> int:
    if source.folder.is_relative_to(base_root):
        raise PeripheralError(f"{source.folder} is inside the base, whose pages are never a source")
    with FileLock(state_directory / "lock"):
        _save_sources(state_directory, load_sources(state_directory) | {source.name: source})
    return len(list_items(source, base_root))


def remove_source(state_directory: Path, name: str) -> None:
    with FileLock(state_directory / "lock"):
        sources = load_sources(state_directory)
        if not sources.pop(name, None):
            raise PeripheralError(f"no such source: {name}")
        _save_sources(state_directory, sources)


def _save_sources(state_directory: Path, sources: dict[str, Source]) -> None:
    import yaml

    rows = [
        vars(source) | {"folder": str(source.folder), "include": list(source.include)} for source in sources.values()
    ]
    content = yaml.safe_dump({"sources": rows}, allow_unicode=True, sort_keys=False)
    write_atomically(state_directory / FILE_NAME, content.encode())


def list_items(source: Source, base_root: Path) -> list[SourceItem]:
    """The files that match `source.include`, except symlinks and files under the base, data or cache directory.

    A hidden file is included only if a pattern names it explicitly.
    """
    if not source.folder.is_dir():
        raise PeripheralError(f"the directory of source {source.name} is missing: {source.folder}")
    root, files_by_name = source.folder.resolve(), {}
    excluded_directories = base_root, get_data_directory().resolve(), get_cache_directory().resolve()
    for pattern in source.include:
        for name in glob.glob(pattern, root_dir=root, recursive=True):
            file = root / name
            if file.is_file() and file.resolve() == file and not any(map(file.is_relative_to, excluded_directories)):
                files_by_name[normalize_page_path(file.relative_to(root).as_posix())] = file
    return [
        SourceItem(source, name, file, compute_stamp(os.stat(file))) for name, file in sorted(files_by_name.items())
    ]
