"""Resolves the page paths in command-line arguments."""

import os
from pathlib import Path


def resolve_path_argument(root: Path, start_directory: str, path: str) -> str:
    """Tries `path` relative to `root`, then to `start_directory`, then to the working directory, as a shell does."""
    if path and not os.path.lexists(root / path):
        for directory in (start_directory, "."):
            candidate = os.path.abspath(os.path.join(directory, path))
            if os.path.isfile(candidate) and Path(candidate).resolve().is_relative_to(root):
                return candidate
    return path
