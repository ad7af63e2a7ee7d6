"""Access to git. Paths are relative to the base, which may be a subdirectory of a repository."""

import os
import signal
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import PIPE

from pipeline.errors import PeripheralError, UnreadablePageError
from pipeline.storage.page_tree import decode_page, is_page_path, normalize_page_path

_UNSET_VARIABLES = ("GIT_DIR", "GIT_LITERAL_PATHSPECS")
_REGULAR_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    message: str


def run_git(
    root: Path, *arguments: str, stdin: bytes = b"", config_options: Iterable[str] = (), timeout: float | None = None
) -> bytes:
    """git and its hooks have no terminal, so a prompt fails instead of waiting."""
    # The repository's configuration must not make a read-only command execute programs or modify the index.
    config_options = [*config_options, "-c", "core.fsmonitor=false", "-c", "log.showSignature=false"]
    command = ["git", "--no-optional-locks", *config_options, "-C", str(root), *arguments]
    # Inside a hook, these variables are relative to the repository's top level, which may differ from `root`.
    absolute_paths = {name: os.path.abspath(os.environ[name]) for name in ("GIT_INDEX_FILE",) if name in os.environ}
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET_VARIABLES} | absolute_paths
    try:
        # In a separate session, git also completes and releases its lock if this process's group is killed.
        process = subprocess.Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment, start_new_session=True
        )
    except FileNotFoundError:
        raise PeripheralError("git is not installed") from None
    with process:
        try:
            output, error_output = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise PeripheralError(f"git {arguments[0]} or one of its hooks did not finish in {timeout:g} s") from None
        finally:
            _terminate_process_group(process)
    if process.returncode:
        cause = error_output.decode(errors="replace").strip().partition("\n")[0]
        raise PeripheralError(f"git {arguments[0]} failed in {root}: {cause}")
    return output


def _terminate_process_group(process: subprocess.Popen[bytes]) -> None:
    """Does nothing if git has exited. git removes its lock files on SIGTERM, but cannot on SIGKILL."""
    if process.poll() is None and os.name == "posix":
        os.killpg(process.pid, signal.SIGTERM)
    else:
        process.terminate()


def build_pathspecs(paths: Iterable[str]) -> list[str]:
    """Unlike `--literal-pathspecs`, which git exports to hooks, this does not affect the patterns of a user's hook."""
    return [f":(literal){path}" for path in paths]


def resolve_commit(root: Path, revision: str) -> str:
    run_git(root, "rev-parse", "--git-dir")
    try:
        return run_git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except PeripheralError:
        raise PeripheralError(f"no such commit in {root}: {revision}") from None


def read_objects(root: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Reads the blobs `names` with one git process. Names that git cannot resolve are omitted from the result."""
    unique_names = list(dict.fromkeys(names))
    output = run_git(root, "cat-file", "--batch", stdin=os.fsencode("".join(f"{name}\n" for name in unique_names)))
    contents, position = {}, 0
    for name in unique_names:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        position = start
        if size.isdigit():
            contents[name] = output[start : start + int(size)]
            position += int(size) + 1
    return contents


def find_commit(root: Path, path: str, text: str) -> Commit | None:
    """The commit that set the page `path` to `text`, or None if `text` is uncommitted or git is unavailable."""
    try:
        committed_content = run_git(root, "cat-file", "blob", f"HEAD:./{path}")
        if committed_content.splitlines() != text.encode().splitlines():
            return None
        output = run_git(root, "log", "-1", "--format=%H%x00%an%x00%s", "--", *build_pathspecs([path]))
    except PeripheralError:
        return None
    return Commit(*output.decode(errors="replace").strip().split("\0")) if output else None


def read_trailers(root: Path, start_commit: str, end_commit: str, key: str) -> list[tuple[str, str]]:
    """(commit, value) for each trailer named `key` in the range `start_commit..end_commit`."""
    format_option = f"--format=%H%n%(trailers:key={key},valueonly,unfold)"
    output = run_git(root, "log", "-z", format_option, f"{start_commit}..{end_commit}")
    entries = (entry.splitlines() for entry in output.decode(errors="replace").split("\0"))
    return [(lines[0], value.strip()) for lines in entries for value in lines[1:] if value.strip()]


class Revision:
    """The pages of `commit`, or the staged pages if `commit` is None."""

    def __init__(self, root: Path, commit: str | None) -> None:
        self._root = root
        listing = run_git(root, "ls-tree", "-r", "-z", commit) if commit else run_git(root, "ls-files", "--stage", "-z")
        self._blob_ids = {}
        for entry in filter(None, os.fsdecode(listing).split("\0")):
            fields, path = entry.split("\t", 1)
            if is_page_path(path) and fields.startswith(_REGULAR_FILE_MODES):
                self._blob_ids[normalize_page_path(path)] = fields.split()[2 if commit else 1]

    @cached_property
    def _blob_contents(self) -> dict[str, bytes]:
        return read_objects(self._root, self._blob_ids.values())

    def get_stamps(self) -> dict[str, str]:
        return self._blob_ids

    def read_page(self, path: str) -> str:
        if path not in self._blob_ids:
            raise UnreadablePageError(f"{path} does not exist in the requested git revision")
        return decode_page(path, self._blob_contents[self._blob_ids[path]])
