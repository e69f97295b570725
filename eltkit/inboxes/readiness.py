"""Telling a finished file from one that is still being written."""

import os
import re
import sys
import time
from collections.abc import Collection, Hashable, Iterable
from functools import cache
from pathlib import Path

# Seconds that a file must stay as it is. A server's times may have whole seconds only, and it can't say who is writing.
LOCAL_SETTLE = 0.6
REMOTE_SETTLE = 2.0
# For a file that shows a sign of being unfinished.
DOUBTFUL_SETTLE = 3.0
# Text that stops short of a line end or a closing bracket. Packed and binary files have control codes near their ends.
_CUT_SHORT = re.compile(rb"|[^\0-\x08\x0e-\x1f]*[^\0-\x08\n-\x1f}\]>]")


class Sightings:
    """How long each file of one inbox has stayed as it is."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Hashable, float]] = {}
        self._closed: dict[str, tuple[int, int]] = {}

    def quiet_for(self, name: str, version: Hashable, age: float = 0.0) -> float:
        """`age` is what the file's own time claims. It counts only at first sight."""
        now, seen = time.monotonic(), self._seen.get(name)
        if not seen or seen[0] != version:
            seen = self._seen[name] = version, now - (0 if seen else max(age, 0))
        return now - seen[1]

    def was_reopened(self, name: str, status: os.stat_result) -> bool:
        """Ask when no writer has the file open. Whether it has grown since that was first so."""
        inode, size = self._closed.get(name, (None, 0))
        if inode != status.st_ino:
            self._closed[name] = status.st_ino, status.st_size
        return inode == status.st_ino and size != status.st_size

    def keep_only(self, names: Collection[str]) -> None:
        self._closed = {name: closed for name, closed in self._closed.items() if name in names}
        self._seen = {name: seen for name, seen in self._seen.copy().items() if name in names}


def ends_mid_line(path: str | Path) -> bool:
    """An empty file counts too."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
            return bool(_CUT_SHORT.fullmatch(file.read(64)))
    except OSError:
        return False


def marker_names(name: str, suffix: str) -> Iterable[str]:
    """`a.csv.done` or `a.done` says that `a.csv` is complete."""
    plain = name.removesuffix(".gz")
    return dict.fromkeys([name + suffix, plain + suffix, (plain.rpartition(".")[0] or plain) + suffix])


if sys.platform == "linux":
    import fcntl
    import signal

    def open_for_writing(path: str) -> bool | None:
        """Linux refuses a read lease on such a file. It tells only the owner or a holder of CAP_LEASE: else None."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            # A writer that comes while the lease is held raises a signal. The usual one would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            # NFS and SMB give the same answer whenever the server has not delegated the file.
            return None if _is_shared(os.fstat(descriptor).st_dev) else True
        except OSError:
            return None
        finally:
            os.close(descriptor)
        return False

    @cache
    def _is_shared(device: int) -> bool:
        number = f"{os.major(device)}:{os.minor(device)}"
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        kinds = [line.partition(" - ")[2] for line in mounts if line.split()[2] == number]
        return any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)

else:

    def open_for_writing(path: str) -> bool | None:
        return None
