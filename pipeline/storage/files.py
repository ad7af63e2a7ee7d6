"""Content hashes and atomic writes."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path


def compute_hash(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def write_atomically(file: Path, content: bytes, can_replace: Callable[[], bool] = lambda: True) -> bool:
    """Calls `can_replace` immediately before the rename, and returns whether `file` was replaced."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_file.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, temporary_file)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        return can_replace() and bool(temporary_file.replace(file))
    finally:
        temporary_file.unlink(missing_ok=True)
