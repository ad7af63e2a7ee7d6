"""A page directory for long-running processes, which is rescanned only when inotify reports a change."""

import os
import time
from pathlib import Path

from inotify_simple import INotify, flags

from pipeline.storage.page_tree import PageDirectory

# On any other file system, another machine can write without generating an inotify event.
_LOCAL_FILE_SYSTEMS = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")
_CHANGE_EVENTS = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
_MOVE_EVENTS = flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF | flags.DELETE_SELF
# A write through a hard link in another directory, or through a memory map, generates no event.
_MAX_SCAN_INTERVAL_SECONDS = 30


class MonitoredPageDirectory(PageDirectory):
    """The kernel queues an event before the write returns, so an empty queue means that no file changed."""

    def __init__(self, root: str | Path) -> None:
        super().__init__(root)
        self._inotify = INotify()
        self._local_devices = _find_local_devices()
        self._cached_stamps: dict[str, str] = {}
        self._cache_expiry = 0.0

    def close(self) -> None:
        self._inotify.close()

    def get_stamps(self) -> dict[str, str]:
        if self._inotify.read(timeout=0) or time.monotonic() > self._cache_expiry:
            self._cache_expiry = 0.0
            self._is_fully_monitored = True
            self._cached_stamps = super().get_stamps()
            if self._is_fully_monitored and all(self._cached_stamps.values()):
                self._cache_expiry = time.monotonic() + _MAX_SCAN_INTERVAL_SECONDS
        return self._cached_stamps

    def _list_entries(self, directory: str) -> list[os.DirEntry[str]]:
        try:
            self._inotify.add_watch(directory, _CHANGE_EVENTS | _MOVE_EVENTS)
            self._is_fully_monitored &= os.stat(directory).st_dev in self._local_devices
        except OSError:
            self._is_fully_monitored = False
        return super()._list_entries(directory)


def _find_local_devices() -> set[int]:
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    local_mounts = (mount for mount in mounts if mount[mount.index("-") + 1] in _LOCAL_FILE_SYSTEMS)
    return {os.makedev(*map(int, mount[2].split(":"))) for mount in local_mounts}
