"""The metadata saved with a measurement: commit, date, hardware and package versions."""

import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline.errors import PeripheralError
from pipeline.storage.git import run_git

_RECORDED_PACKAGES = ("peripheral-kma", "onnxruntime", "llama-cpp-python", "transformers", "torch")


def collect_run_metadata() -> dict[str, Any]:
    repository_root = Path(__file__).parents[1]
    revision: dict[str, Any] = {"commit": None, "dirty": None}
    if (repository_root / ".git").exists():
        with suppress(PeripheralError):
            git_status = run_git(repository_root, "status", "--porcelain", "--", "pipeline", "bench")
            revision = {
                "commit": run_git(repository_root, "rev-parse", "HEAD").decode().strip(),
                "dirty": bool(git_status),
            }
    versions = {}
    for name in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    hardware = {"processor": _get_processor_name(), "cores": os.cpu_count(), "system": platform.system()}
    return revision | {"date": f"{datetime.now(UTC):%Y-%m-%d}", "hardware": hardware, "packages": versions}


def _get_processor_name() -> str:
    with suppress(OSError, IndexError):
        return Path("/proc/cpuinfo").read_text().split("model name", 1)[1].splitlines()[0].strip(":\t ")
    return platform.processor() or platform.machine()
