"""Commits the pages that ingest wrote, and no other files."""

import os
from contextlib import suppress

from pipeline.errors import PeripheralError
from pipeline.storage.git import build_pathspecs, run_git
from pipeline.trust.git_check import APPROVAL_TRAILER
from pipeline.write.writer import PageWriter

PAGES_PER_COMMIT = 5
_TIMEOUT_SECONDS = 120
# Runs git's maintenance in the foreground, so that no background process outlives the run.
_FOREGROUND_OPTIONS = "-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"
_FALLBACK_IDENTITY = "-c", "user.name=Peripheral", "-c", "user.email=peripheral@localhost"


def commit_pages(writer: PageWriter, paths: list[str]) -> list[str]:
    """Commit `paths`, and return those that were deferred because the user has staged changes to them.

    The user's git hooks run. Nothing is committed if the base is not in a git repository.
    """
    root = writer.directory.root
    try:
        run_git(root, "rev-parse", "--git-dir")
    except PeripheralError:
        return []
    pathspecs = build_pathspecs(paths)
    staged = os.fsdecode(run_git(root, "diff", "--cached", "--name-only", "--relative", "-z", "--", *pathspecs)).split(
        "\0"
    )
    status = run_git(
        root, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--", *pathspecs
    ).decode()
    deferred = [path for path in paths if path in staged]
    changed = [path for path in paths if path not in staged and (f" {path}\0" in status or f"/{path}\0" in status)]
    if not changed:
        return deferred
    records = filter(None, map(writer.ledger.get_record, changed))
    trailers = "".join(
        f"{APPROVAL_TRAILER}: {record.path}\n" for record in records if record.seen and record.seen == record.trusted
    )
    subject = f"Ingest {changed[0]}" + (f" and {len(changed) - 1} more" if changed[1:] else "")
    identity: tuple[str, ...] = _FALLBACK_IDENTITY
    with suppress(PeripheralError):
        if run_git(root, "config", "user.email") and run_git(root, "config", "user.name"):
            identity = ()
    if existing_paths := [path for path in changed if writer.directory.get_file(path).exists()]:
        run_git(root, "add", "--intent-to-add", "--", *build_pathspecs(existing_paths))
    author, message = "--author=Peripheral <peripheral@localhost>", f"{subject}\n\n{trailers}".encode()
    arguments = "commit", "--quiet", "--only", author, "--file=-", "--", *build_pathspecs(changed)
    run_git(root, *arguments, stdin=message, config_options=(*identity, *_FOREGROUND_OPTIONS), timeout=_TIMEOUT_SECONDS)
    return deferred
