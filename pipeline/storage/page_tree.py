"""Lists, reads and resolves the Markdown files of a directory, and rejects paths outside it."""

import logging
import os
import posixpath
import re
import sys
import time
import unicodedata
from functools import reduce
from pathlib import Path
from typing import Protocol

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.storage.ignore_rules import IgnoreRules

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 2_000_000
_PAGE_SUFFIXES = (".md", ".markdown", ".mdx")
# A file written this recently could be rewritten with the same timestamp if the file system clock is coarse.
_TIMESTAMP_RESOLUTION_NANOSECONDS = 2_000_000_000


class PageTree(Protocol):
    """A source of current page texts: a directory or a git revision."""

    def get_stamps(self) -> dict[str, str]:
        """Maps each page path to a stamp that changes whenever the content does. An empty stamp means unknown."""

    def read_page(self, path: str) -> str: ...


def compute_stamp(file_stat: os.stat_result, now_ns: int = 0) -> str:
    """Includes ctime, which detects an edit that preserved size and mtime. Empty if the file changed too recently.

    Always empty on Windows, where ctime is the creation time.
    """
    if sys.platform == "win32":
        return ""
    is_stable = file_stat.st_ctime_ns < (now_ns or time.time_ns()) - _TIMESTAMP_RESOLUTION_NANOSECONDS
    return f"{file_stat.st_size} {file_stat.st_mtime_ns} {file_stat.st_ctime_ns}" if is_stable else ""


def read_limited_bytes(file: Path) -> bytes:
    """Reads at most `MAX_PAGE_BYTES` + 1 bytes, which is enough to detect an oversized file."""
    with file.open("rb") as stream:
        return stream.read(MAX_PAGE_BYTES + 1)


def is_scanned_name(name: str) -> bool:
    return not name.startswith(".") and name != "node_modules"


def is_page_path(path: str) -> bool:
    return path.lower().endswith(_PAGE_SUFFIXES) and all(map(is_scanned_name, path.split("/")))


def normalize_page_path(path: str) -> str:
    """The NFC form of `path`, regardless of the Unicode normalization that the file system uses."""
    return path if path.isascii() else unicodedata.normalize("NFC", os.fsencode(path).decode(errors="replace"))


def decode_page(path: str, content: bytes) -> str:
    if len(content) > MAX_PAGE_BYTES:
        raise UnreadablePageError(f"{path} is larger than the limit of {MAX_PAGE_BYTES // 10**6} MB per page")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise UnreadablePageError(
            f"{path} is not UTF-8 text at line {line_number}, as when an editor saves UTF-16 or Windows-1252; "
            "save it with the encoding UTF-8"
        ) from None


def _resolve_child(directory: Path, name: str) -> Path:
    """The entry of `directory` whose normalized name is `name`, or `directory / name` if there is none."""
    entry_names = os.listdir(directory) if directory.is_dir() else ()
    matches = (entry_name for entry_name in entry_names if normalize_page_path(entry_name) == name)
    return directory / next(matches, name)


class PageDirectory:
    """Hidden files, `node_modules`, symbolic links and what `.gitignore` lists are not scanned."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise PeripheralError(f"no such directory: {root}")
        self._stored_paths: dict[str, str] = {}

    def get_stamps(self) -> dict[str, str]:
        stamps: dict[str, str] = {}
        now_ns = time.time_ns()
        pending_directories = [("", IgnoreRules.load_outer_rules(self.root))]
        while pending_directories:
            directory, rules = pending_directories.pop()
            try:
                entries = self._list_entries(f"{self.root}/{directory}")
            except (FileNotFoundError, PermissionError):
                if not directory:
                    raise
                continue
            rules = rules.enter_directory(self.root, directory, {entry.name for entry in entries})
            for entry in entries:
                name = entry.name
                if name.lower().endswith(_PAGE_SUFFIXES) and name[0] != "." and entry.is_file(follow_symlinks=False):
                    try:
                        file_stat = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    path = directory + name
                    if rules.rule_files and rules.is_ignored(path):
                        continue
                    if not path.isascii() and not (path := self._register_path(path, stamps)):
                        continue
                    stamps[path] = compute_stamp(file_stat, now_ns)
                elif is_scanned_name(name) and entry.is_dir(follow_symlinks=False):
                    subdirectory = f"{directory}{name}/"
                    if not rules.is_ignored(subdirectory):
                        pending_directories.append((subdirectory, rules))
        return stamps

    def is_ignored(self, path: str) -> bool:
        """Whether an ignore file excludes `path`, or one of its directories, from `get_stamps`."""
        rules, prefix = IgnoreRules.load_outer_rules(self.root), ""
        for component in re.findall(r"[^/]+/?", path):
            rules = rules.enter_directory(self.root, prefix)
            if rules.is_ignored(prefix := prefix + component):
                return True
        return False

    def close(self) -> None:
        """Does nothing: an unmonitored directory has no open file descriptor."""

    def _list_entries(self, directory: str) -> list[os.DirEntry[str]]:
        return list(os.scandir(directory))

    def _register_path(self, stored_path: str, stamps: dict[str, str]) -> str:
        """The normalized path of `stored_path`, or "" if another file with that normalized path takes precedence."""
        path = normalize_page_path(stored_path)
        if path in stamps:
            log.warning("Two file paths normalize to %s but differ in encoding; rename one of the files", path)
            if self._stored_paths[path] < stored_path:
                return ""
        self._stored_paths[path] = stored_path
        return path

    def read_page(self, path: str) -> str:
        try:
            return decode_page(path, read_limited_bytes(self.get_file(path)))
        except OSError as error:
            raise UnreadablePageError(f"{path} cannot be read: {error.strerror}") from None

    def read_all_pages(self) -> dict[str, str]:
        """Maps each page path to its text, in path order."""
        pages = {path: self.read_page(path) for path in sorted(self.get_stamps())}
        if not pages:
            raise PeripheralError(f"no Markdown pages in {self.root}")
        return pages

    def get_file(self, path: str) -> Path:
        file = self.root / self._stored_paths.get(path, path)
        if not path.isascii() and not file.exists():
            file = reduce(_resolve_child, path.split("/"), self.root)
        if Path(os.path.realpath(file)) != file:
            raise UnreadablePageError(f"{path} resolves through a symbolic link, and symbolic links are not followed")
        return file

    def resolve_new_page_path(self, user_path: str) -> str:
        """Like `resolve_page_path`, but also rejects control characters and U+FFFD, since the page may be created."""
        if min(path := self.resolve_page_path(user_path)) < " " or "\ufffd" in path:
            raise PeripheralError(f"{path!r} contains a control character or U+FFFD, which is invalid in a file name")
        return path

    def resolve_page_path(self, user_path: str) -> str:
        """The normalized page path for `user_path`, which is absolute or relative to `root`."""
        path = user_path.replace(os.sep, "/")
        if os.path.isabs(user_path):
            path = os.path.relpath(os.path.realpath(user_path), self.root).replace(os.sep, "/")
        path = normalize_page_path(posixpath.normpath(path))
        if not is_page_path(path) or "\0" in path:
            raise PeripheralError(f"{normalize_page_path(user_path)} is not a Markdown page inside {self.root}")
        return path


def try_read_page(tree: PageTree, path: str) -> str | None:
    """The text of the page `path`, or None if it is unreadable."""
    try:
        return tree.read_page(path)
    except UnreadablePageError:
        return None
