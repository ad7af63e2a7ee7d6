"""The state and cache directories, which are outside every base."""

import os
from pathlib import Path

import platformdirs

from pipeline.storage.files import compute_hash


def get_data_directory() -> Path:
    return Path(os.environ.get("PERIPHERAL_HOME") or platformdirs.user_data_dir("peripheral", False)).expanduser()


def get_cache_directory() -> Path:
    """The directory for data that depends only on content and can be regenerated."""
    return Path(os.environ.get("PERIPHERAL_CACHE") or platformdirs.user_cache_dir("peripheral", False)).expanduser()


def get_state_directory(root: Path) -> Path:
    return get_data_directory() / "bases" / compute_hash(os.fsencode(root))[:24]
