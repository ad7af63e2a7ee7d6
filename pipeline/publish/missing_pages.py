"""Stops `publish` from emptying a site because the base, or a part of it, is not mounted or not synchronized."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from pipeline.errors import PeripheralError
from pipeline.trust.ledger import Ledger

_MIN_PAGES_IN_MISSING_DIRECTORY = 3


def check_missing_pages(ledger: Ledger, published_paths: Collection[str], root: Path) -> None:
    """Raise if the base, a whole directory, or most of `published_paths` was deleted, until a person approves that."""
    existing_paths = ledger.get_stamps().keys()
    missing_paths = [path for path in published_paths if _is_unapproved_deletion(ledger, path)]
    missing_counts = Counter(parent for path in missing_paths for parent in PurePosixPath(path).parents)
    existing_directories = {
        parent for path in existing_paths if missing_paths for parent in PurePosixPath(path).parents
    }
    is_directory_missing = any(
        count >= _MIN_PAGES_IN_MISSING_DIRECTORY and directory not in existing_directories
        for directory, count in missing_counts.items()
    )
    is_majority_missing = len(missing_paths) > max(1, len(published_paths) / 2)
    if is_directory_missing or is_majority_missing or (missing_paths and not existing_paths):
        raise PeripheralError(
            f"{len(missing_paths)} of {len(published_paths)} published pages, such as {min(missing_paths)}, are "
            f"missing from {root}, so the site was not changed; mount or restore them, or confirm each deletion with "
            "`peripheral approve`"
        )


def _is_unapproved_deletion(ledger: Ledger, path: str) -> bool:
    record = ledger.get_record(path)
    return record is not None and record.seen is None and ledger.get_history(path, 1)[0].action != "approved"
