"""Finds and creates a base's state directory, and relocates it for a base that has moved."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.storage.files import write_atomically
from pipeline.storage.page_tree import PageDirectory, PageTree
from pipeline.storage.paths import get_data_directory, get_state_directory
from pipeline.trust.ledger import LEDGER_FILE, Ledger
from pipeline.trust.records import PageRecord

log = logging.getLogger(__name__)

_ROOT_FILE = "root"


def find_enclosing_base(directory: Path) -> Path | None:
    return next((root for root in (directory, *directory.parents) if get_state_directory(root).is_dir()), None)


def trust_all_pages(ledger: Ledger, tree: PageTree) -> None:
    with ledger.begin_transaction():
        for path, stamp in sorted(tree.get_stamps().items()):
            try:
                text_hash = ledger.store_text(tree.read_page(path))
            except UnreadablePageError as error:
                log.warning("Not trusted: %s", error)
                continue
            record = PageRecord(path, text_hash, text_hash, text_hash, stamp)
            ledger.save_record(record)
            ledger.log_event("trusted", record)


def create_state_directory(directory: PageDirectory, moved_from: Path | None) -> bool:
    """Returns False, and trusts nothing, if the state directory already exists."""
    state_directory = get_state_directory(directory.root)
    state_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(get_data_directory() / "init.lock"):
        if state_directory.exists() and moved_from:
            raise PeripheralError(f"{directory.root} already has a ledger, in {state_directory}")
        if state_directory.exists():
            return False
        for other_root in _list_base_roots():
            is_nested = other_root.is_relative_to(directory.root) or directory.root.is_relative_to(other_root)
            if other_root != moved_from and is_nested:
                raise PeripheralError(
                    f"{directory.root} overlaps the base {other_root}; use that base, "
                    f"or delete its state directory {get_state_directory(other_root)}"
                )
        staging_directory = get_state_directory(moved_from) if moved_from else state_directory.with_suffix(".draft")
        if not moved_from:
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir()
            with closing(Ledger(staging_directory / LEDGER_FILE, create=True)) as ledger:
                trust_all_pages(ledger, directory)
        elif not staging_directory.is_dir():
            raise PeripheralError(f"no base was initialised at {moved_from}")
        write_atomically(staging_directory / _ROOT_FILE, os.fsencode(directory.root))
        staging_directory.rename(state_directory)
    return True


def _list_base_roots() -> Iterator[Path]:
    for file in (get_data_directory() / "bases").glob(f"*/{_ROOT_FILE}"):
        root = Path(os.fsdecode(file.read_bytes()))
        if get_state_directory(root) == file.parent and root.is_dir():
            yield root
