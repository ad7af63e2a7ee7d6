"""The git repositories from whose history cases are extracted."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field

from configs.strict_model import StrictModel
from pipeline.storage import git
from pipeline.storage.files import compute_hash
from pipeline.storage.paths import get_cache_directory
from pipeline.storage.typed_yaml import load_yaml

DEFAULT_SOURCES_FILE = Path(__file__).with_name("sources.yaml")


class Source(StrictModel):
    """`url` may be a local clone or a bundle. `licence` is an SPDX expression."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    url: str
    folder: str = ""
    commit: str
    licence: str = "NOASSERTION"
    use: Literal["train", "measure"]

    @cached_property
    def root(self) -> Path:
        """The directory of the pages. Unless `url` is a local directory, it is cloned into the cache on first use."""
        local_path = Path(self.url).expanduser().absolute()
        if local_path.is_dir():
            return local_path / self.folder
        cache_key = compute_hash(f"{self.url} {self.commit}")[:12]
        clone_path = get_cache_directory() / "sources" / f"{self.name}-{cache_key}"
        if not clone_path.exists():
            clone_path.parent.mkdir(parents=True, exist_ok=True)
            remote = str(local_path) if local_path.exists() else self.url
            git.run_git(clone_path.parent, "clone", "--quiet", "--", remote, clone_path.name)
        git.run_git(clone_path, "checkout", "--quiet", "--detach", git.resolve_commit(clone_path, self.commit))
        return clone_path / self.folder

    def read_pages(self) -> dict[str, str]:
        revision = git.Revision(self.root, git.resolve_commit(self.root, self.commit))
        return {path: revision.read_page(path) for path in revision.get_stamps()}


class _SourcesFile(StrictModel):
    sources: list[Source]


def load_sources(file: Path) -> list[Source]:
    return load_yaml(file, _SourcesFile).sources
