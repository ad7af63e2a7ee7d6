"""Judges a git range with no stored state, for pre-commit hooks and CI."""

from contextlib import closing
from pathlib import Path

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.results import PageChange, Status
from pipeline.retrieval.index import SearchIndex
from pipeline.storage import git
from pipeline.storage.page_tree import PageDirectory, PageTree, normalize_page_path
from pipeline.storage.paths import get_state_directory
from pipeline.systems.interface import System
from pipeline.trust.history import list_changes
from pipeline.trust.initialization import find_enclosing_base, trust_all_pages
from pipeline.trust.ledger import LEDGER_FILE, Ledger
from pipeline.trust.tracker import TrustTracker

APPROVAL_TRAILER = "Peripheral-Approve"


def check_revisions(directory: PageDirectory, system: System, revisions: str | None, staged: bool) -> Status:
    """The start of `revisions` is trusted. If it has no end, the working tree is judged, or the index if `staged`."""
    root = directory.root
    start_commit, end_commit = _resolve_range(root, revisions)
    if staged and end_commit:
        raise PeripheralError(f"--staged cannot be used with the range {revisions!r}, which has an end revision")
    ledger = Ledger(create=True)
    if start_commit:
        trust_all_pages(ledger, git.Revision(root, start_commit))
    tree: PageTree = git.Revision(root, end_commit) if end_commit or staged else directory
    tracker = TrustTracker(tree, ledger, SearchIndex(), system)
    changes = list_changes(ledger, tracker.refresh().scan.events)
    trailers = git.read_trailers(root, start_commit, end_commit or "HEAD", APPROVAL_TRAILER) if start_commit else []

    def is_approved(change: PageChange) -> bool:
        try:
            lines = tree.read_page(change.path).splitlines()
        except UnreadablePageError:
            return False
        object_names = [
            f"{commit}:./{change.path}" for commit, path in trailers if normalize_page_path(path) == change.path
        ]
        approved_contents = [
            *git.read_objects(root, object_names).values(),
            *_get_locally_approved_contents(root, change.path),
        ]
        return any(content.decode(errors="replace").splitlines() == lines for content in approved_contents)

    return Status(
        [change.mark_approved() if change.decision == "block" and is_approved(change) else change for change in changes]
    )


def _resolve_range(root: Path, revisions: str | None) -> tuple[str | None, str | None]:
    if revisions is None:
        has_commits = git.run_git(root, "rev-list", "-1", "--ignore-missing", "HEAD", "--")
        return git.resolve_commit(root, "HEAD") if has_commits else None, None
    separator = "..." if "..." in revisions else ".."
    start, is_range, end = revisions.partition(separator)
    start_commit = git.resolve_commit(root, start or "HEAD")
    end_commit = git.resolve_commit(root, end or "HEAD") if is_range else None
    if end_commit and separator == "...":
        start_commit = git.run_git(root, "merge-base", start_commit, end_commit).decode().strip()
    return start_commit, end_commit


def _get_locally_approved_contents(root: Path, path: str) -> list[bytes]:
    base_root = find_enclosing_base(root)
    if base_root is None:
        return []
    with closing(Ledger(get_state_directory(base_root) / LEDGER_FILE)) as ledger:
        events = ledger.get_history(normalize_page_path((root / path).relative_to(base_root).as_posix()))
        # Text that ingest verified against a source needs no approval.
        approvals = (event for event in events if event.action in ("approved", "derived") and event.decision != "block")
        versions = (event.version for event in approvals if event.version)
        return [content for version in versions if (content := ledger.get_content(version)) is not None]
