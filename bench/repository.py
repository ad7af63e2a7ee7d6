"""Temporary git repositories, for running the real pipeline on a copy of a base."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from pipeline.api.knowledge_base import KnowledgeBase
from pipeline.api.standalone import init
from pipeline.storage.git import run_git
from pipeline.storage.page_tree import PageDirectory
from pipeline.systems.interface import System


@contextmanager
def create_temporary_base(pages: Mapping[str, str]) -> Iterator[Path]:
    """Yields a temporary git repository with `pages` committed, and an isolated state directory."""
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        mock.patch.dict(os.environ, PERIPHERAL_HOME=f"{temporary_directory}/home"),
    ):
        root = Path(temporary_directory, "kb").resolve()
        root.mkdir()
        run_git(root, "init", "--quiet")
        commit_pages(root, pages)
        yield root


@contextmanager
def open_temporary_base(pages: Mapping[str, str], system: System, use_vectors: bool) -> Iterator[KnowledgeBase]:
    """Yields an initialized temporary base that trusts `pages` and runs `system`."""
    with create_temporary_base(pages) as root:
        init(root, "default" if use_vectors else "heuristic")
        with KnowledgeBase(root, system) as base:
            yield base


def commit_pages(root: Path, pages: Mapping[str, str | None]) -> None:
    """Writes and commits `pages`. A text of None deletes the page."""
    for path, text in pages.items():
        file = root / PageDirectory(root).resolve_page_path(path)
        if text is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
    run_git(root, "add", "--all")
    settings = (
        "user.name=Editor",
        "user.email=editor@example.com",
        "commit.gpgSign=false",
        "gc.auto=0",
        "maintenance.auto=false",
    )
    options = [argument for setting in settings for argument in ("-c", setting)]
    run_git(root, *options, "commit", "--quiet", "--no-verify", "--allow-empty", "-m", "Update pages")
