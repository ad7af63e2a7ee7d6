"""The run directory of a profile under runs/, and the records that determine whether a stage is up to date."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import util
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic_core import to_json

from configs.profile import choose_profile
from configs.run_metadata import collect_run_metadata
from pipeline.cli.arguments import CommandParser
from pipeline.errors import PeripheralError, build_missing_extra_error
from pipeline.storage.files import compute_hash, write_atomically

_EXTRA_MODULES = {"train": ("trl", "peft", "llguidance"), "gguf": ("llama_cpp", "llguidance"), "ray": ("ray",)}


@dataclass(frozen=True)
class Stage:
    """A step of a run. `record.json` is written last, so a `directory` without it has incomplete output."""

    command: str
    directory: Path

    @property
    def record_file(self) -> Path:
        return self.directory / "record.json"

    def load_record(self) -> dict[str, Any]:
        if not self.record_file.exists():
            raise PeripheralError(
                f"no completed output in {self.directory}: run `make {self.command}` for this profile first"
            )
        return dict(read_json(self.record_file))

    def is_up_to_date(self, input_fingerprint: str) -> bool:
        record = self.load_record() if self.record_file.exists() else {}
        has_same_inputs = record.get("inputs") == input_fingerprint
        is_current = has_same_inputs and all((self.directory / name).exists() for name in record["files"])
        if is_current:
            print(f"{self.directory} is up to date")
        return is_current

    def begin_writing(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        self.record_file.unlink(missing_ok=True)

    def write_record(self, input_fingerprint: str, files: Iterable[Path], **results: Any) -> None:
        relative_paths = [file.relative_to(self.directory).as_posix() for file in files]
        record = {"inputs": input_fingerprint, "files": relative_paths, **results, "origin": collect_run_metadata()}
        write_json(self.record_file, record)


class Run:
    def __init__(self, profile_name_or_path: str | None) -> None:
        self.name, self.profile = choose_profile(profile_name_or_path)
        self.directory = Path("runs", self.name)
        self.data = Stage("datagen", self.directory / "data")
        self.training = Stage("train", self.directory / "training")
        self.export = Stage("export", self.directory / "export")
        self.comparison = Stage("compare", self.directory / "comparison")
        self.benchmark = Stage("bench", self.directory / "benchmark")
        self.adapter_directory = self.training.directory / "adapter"
        self.merged_directory = self.export.directory / "merged"
        self.gguf_file = self.export.directory / f"{self.profile.export.name}-{self.profile.export.quantisation}.gguf"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Prevents concurrent commands from writing to `directory`. Each rank of a distributed run has its own lock."""
        self.directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.directory / f".lock-{os.environ.get('RANK', '0')}")
        try:
            acquired_lock = lock.acquire(blocking=False)
        except Timeout:
            raise PeripheralError(f"{self.directory} is locked by another command; wait until it exits") from None
        with acquired_lock:
            yield


class StageParser(CommandParser):
    """Parses `python -m PACKAGE [COMMAND]`. COMMAND defaults to `run`, which runs the stage."""

    def __init__(self, package: str, description: str) -> None:
        super().__init__(prog=f"python -m {package}", description=description)
        self._command_parsers = self.add_subparsers(parser_class=CommandParser, metavar="COMMAND")

    def add_command(self, name: str, action: Any, *, profile: bool = True, dry_run: bool = False) -> CommandParser:
        command: CommandParser = self._command_parsers.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action)
        if profile:
            command.add_argument(
                "--profile", help="bundled profile name or YAML file (default: $PROFILE, else chosen by GPU memory)"
            )
        if dry_run:
            command.add_argument("--dry-run", action="store_true", help="print the plan; requires no GPU or server")
        return command

    def parse_args(self) -> argparse.Namespace:  # type: ignore[override]
        argv = sys.argv[1:]
        has_command = argv and (not argv[0].startswith("-") or argv[0] in ("-h", "--help"))
        return super().parse_args(argv if has_command else ["run", *argv])


def require_extras(purpose: str, *extras: str) -> None:
    for extra in extras:
        if not all(map(util.find_spec, _EXTRA_MODULES[extra])):
            raise build_missing_extra_error(extra, purpose)


def compute_fingerprint(*values: Any) -> str:
    return compute_hash(to_json(values))[:16]


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise PeripheralError(f"{file} is not valid JSON; delete it and run its stage again") from None


def write_json(file: Path, content: Any) -> None:
    write_atomically(file, to_json(content, indent=1) + b"\n")
