"""The API functions that need no open base: `init` and `check`."""

from pathlib import Path

from pipeline.api.reader import KnowledgeBaseReader
from pipeline.models.spec import parse_model
from pipeline.results import Initialised, Status
from pipeline.settings import Settings, load_settings, save_model
from pipeline.storage.page_tree import PageDirectory
from pipeline.storage.paths import get_state_directory
from pipeline.systems.loader import load_system
from pipeline.trust.git_check import check_revisions
from pipeline.trust.initialization import create_state_directory, find_enclosing_base


def init(folder: str | Path = ".", model: str | None = None, moved_from: str | Path | None = None) -> Initialised:
    """Trust the current pages, the first time only; then complete the index and download the default models."""
    directory, spec = PageDirectory(folder), parse_model(model) if model else None
    if spec:
        load_system(spec)  # Raises for an invalid model before any state is created.
    is_created = create_state_directory(directory, Path(moved_from).expanduser().resolve() if moved_from else None)
    state_directory = get_state_directory(directory.root)
    if spec:
        save_model(state_directory, spec)
    with KnowledgeBaseReader(directory.root) as base:
        return Initialised(str(directory.root), str(state_directory), base.prepare(), is_created and not moved_from)


def check(
    folder: str | Path = ".", revisions: str | None = None, staged: bool = False, model: str | None = None
) -> Status:
    """Judge a git range, or what differs from HEAD. Needs no `init` and stores nothing."""
    directory = PageDirectory(folder)
    root = find_enclosing_base(directory.root)
    settings = load_settings(get_state_directory(root)) if root else Settings()
    system = load_system(parse_model(model) if model else settings.model, settings.timeout)
    return check_revisions(directory, system, revisions, staged)
