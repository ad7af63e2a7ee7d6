"""Progress bars on standard error, displayed only once an operation has run for 2 seconds."""

import sys
import threading
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

_THREAD_LOCK = threading.RLock()


def create_progress_bar(description: str, total: int, unit: str) -> "tqdm[NoReturn]":
    from tqdm import tqdm

    # tqdm's default lock is a multiprocessing semaphore, which starts a resource tracker process that reports it as
    # leaked when the command exits without finalization.
    tqdm.set_lock(_THREAD_LOCK)
    return tqdm(desc=description, total=total, unit=unit, delay=2, mininterval=0.2 if sys.stderr.isatty() else 15)
