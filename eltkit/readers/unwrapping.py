"""Taking off a file's outer layers, until what is left can be read from start to end, or is a zip or tar.

A compressed text is left as it is. An encrypted file is copied to a scratch file, so that nothing is used before all
of it is known to be intact. So is a compressed tar, so that its members can be read in any order.
"""

import io
import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from eltkit.project.decryption import Decryption
from eltkit.project.layout import Layout
from eltkit.project.routing import extension
from eltkit.readers.bundles import Bundle, Tar, Zip
from eltkit.readers.containers import check_expansion, is_locked, unpacking
from eltkit.readers.scratch import ScratchFile
from eltkit.readers.signatures import BUNDLES, COMPRESSED, SIGNATURE_SIZE, kind_of_container

_MOST_LAYERS = 6
_SHORT = 1 << 19
# One load opens its file several times. The last few copies are kept for that, and any others while they are in use.
_COPIES: "WeakValueDictionary[object, Unwrapped]" = WeakValueDictionary()
_RECENT: "deque[Unwrapped]" = deque(maxlen=2)


@dataclass
class Unwrapped:
    """A file without its outer layers: its `copy`, or the file itself if it has none. `kind` is what is left."""

    path: Path
    kind: str | None
    copy: ScratchFile | None = None
    decrypted: bool = False
    # All of a short compressed text. It is kept, since a look at its first bytes takes nearly as long.
    text: bytes | None = None

    @property
    def takes_room(self) -> bool:
        return bool(self.copy or self.text)

    def open(self) -> io.BufferedReader:
        return self.copy.open() if self.copy else self.path.open("rb")

    @cached_property
    def bundle(self) -> Bundle | None:
        # One that is cut short may lack even its signature.
        kind = self.kind or (None if self.copy else self.path.suffix.lower()[1:])
        if kind not in BUNDLES:
            return None
        with self.open() as stream:
            return Zip(stream) if kind == "zip" else Tar(stream)


def identity_of(path: Path) -> tuple[int, ...] | None:
    """What differs once a file is changed. A sender can put its modification time back, but not its change time."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def unwrap(path: Path, layout: Layout) -> Unwrapped:
    """Raises DataError for a layer that is corrupt, and MachineError for one whose key is wrong or missing."""
    key = path, identity_of(path), layout.max_expansion, layout.decrypt
    if known := _COPIES.get(key):
        return known
    with path.open("rb") as raw:
        found, size = Unwrapped(path, kind_of_container(raw.read(SIGNATURE_SIZE))), os.fstat(raw.fileno()).st_size
    for _ in range(_MOST_LAYERS):
        if not (copy := _without_layer(found, layout, size)):
            break
        decrypted = found.decrypted or found.kind not in COMPRESSED
        found = Unwrapped(path, kind_of_container(copy.read_at(0, SIGNATURE_SIZE)), copy, decrypted)
    if found.takes_room:
        _COPIES[key] = found
        _RECENT.append(found)
    return found


def drop_copies() -> None:
    """Give back their room on the disk, and forget what was decrypted."""
    _RECENT.clear()
    _COPIES.clear()


def _without_layer(file: Unwrapped, layout: Layout, packed_size: int) -> ScratchFile | None:
    if layout.decrypt and file.kind in ("pgp", "zip") and file.kind == layout.decrypt.kind:
        return _decrypted(file, layout, layout.decrypt, packed_size)
    if file.kind not in COMPRESSED or not file.kind:
        return None
    with file.open() as stream, unpacking(file.kind, stream) as inner:
        block = inner.read(wanted := _SHORT if packed_size < _SHORT else SIGNATURE_SIZE)
        kind = kind_of_container(block[:SIGNATURE_SIZE])
        if kind not in (*BUNDLES, *COMPRESSED, "pgp") and extension(file.path.name) != "tar":
            file.text = block if len(block) < wanted else None
            return None
        copy, write = _limited_copy(layout, packed_size)
        while block:
            write(block)
            block = inner.read(1 << 20)
        return copy


def _decrypted(file: Unwrapped, layout: Layout, decryption: Decryption, packed_size: int) -> ScratchFile | None:
    with file.open() as stream:
        if file.kind == "pgp":
            from eltkit.readers.pgp import decrypt
        elif is_locked(stream):
            from eltkit.readers.locked_zips import unlock as decrypt  # type: ignore[assignment]
        else:
            return None
        copy, write = _limited_copy(layout, packed_size)
        decrypt(stream, write, decryption)
    return copy


def _limited_copy(layout: Layout, packed_size: int) -> tuple[ScratchFile, Callable[[bytes], int]]:
    copy = ScratchFile(secret=bool(layout.decrypt))

    def write(data: bytes) -> int:
        check_expansion(copy.size + len(data), packed_size, layout)
        copy.append(data)
        return len(data)

    return copy, write
