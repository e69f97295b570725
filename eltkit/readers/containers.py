"""Unpacking gzip, bzip2, zstd and zip files. They are known by their first bytes, since names mislead."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

from eltkit import plugins
from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.project.routing import Route, extension, ignored, natural_order

FREE_EXPANSION = 128 << 20
MOST_MEMBERS = 10_000
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<zstd>\(\xb5/\xfd|[P-_]\*M\x18)"
)
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


def check_expansion(unpacked: int, packed: int, layout: Layout) -> None:
    if unpacked > max(FREE_EXPANSION, packed * layout.max_expansion):
        raise DataError(
            f"it unpacks to over {FREE_EXPANSION >> 20} MB and over {layout.max_expansion} times its size, which is "
            "the limit. If you trust it, raise max_expansion in rules.csv."
        )


@contextmanager
def _blaming(kind: str, *errors: type[Exception]) -> Iterator[None]:
    blamed: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except EOFError:
        raise DataError(f"the {kind} data is cut short. Ask for the file again.") from None
    except blamed as error:
        # The disk's faults have a number. A seek to a corrupt offset has EINVAL.
        if getattr(error, "errno", None) not in (None, 22):
            raise
        raise DataError(f"the {kind} data is corrupt ({error}). Ask for the file again.") from None


def packing(start: bytes) -> str | None:
    found = _MAGIC.match(start)
    return found.lastgroup if found else None


@contextmanager
def unpacking(kind: str, stream: IO[bytes]) -> Iterator[Any]:
    unpacked: Any
    error: Any
    if kind == "gzip":
        from isal import igzip, isal_zlib

        unpacked, error = igzip.IGzipFile(fileobj=stream), isal_zlib.error
    elif kind == "bzip2":
        unpacked, error = io.BufferedReader(_Bzip2(stream)), OSError
    else:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        unpacked, error = zstd.ZstdFile(stream), zstd.ZstdError
    with _blaming(kind, error), unpacked:
        yield unpacked


class _Bzip2(io.RawIOBase):
    """A bzip2 stream that reports a corrupt second part, which BZ2File would silently take for trailing garbage."""

    def __init__(self, stream: IO[bytes]) -> None:
        from bz2 import BZ2Decompressor

        self._stream, self._decoder = stream, BZ2Decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._decoder.eof:
                if not (packed := self._decoder.unused_data or self._stream.read(1 << 16)):
                    return 0
                self._decoder = type(self._decoder)()
            elif self._decoder.needs_input and not (packed := self._stream.read(1 << 16)):
                raise EOFError
            data = self._decoder.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def opened_zip(file: Path | IO[bytes]) -> Iterator[Any]:
    import lzma
    import zipfile
    import zlib

    faults = zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError, UnicodeDecodeError
    with _blaming("zip", *faults), zipfile.ZipFile(file) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise DataError("the zip is locked with a password. Ask for one without.")
        yield archive


def named_for_content(path: Path, route: Route) -> Route:
    """`a.zip` has the canonical name of what it holds: `a.csv`, say."""
    if (route.original or route.name).lower().endswith(".zip"):
        with suppress(DataError, OSError):
            return route.holding(zip_members(path, route.feed.layout)[0])
    return route


def zip_members(path: Path, layout: Layout) -> tuple[list[str], list[str]]:
    """The files to read from a zip, in natural order, and those left out. None if it is no zip, or is a workbook."""
    with path.open("rb") as raw:
        if raw.read(4) not in ZIP_MAGIC and path.suffix.lower() != ".zip":
            return [], []
        with opened_zip(raw) as archive:
            listed = archive.infolist()
    check_expansion(sum(member.file_size for member in listed), path.stat().st_size, layout)
    names = [member.filename for member in listed if not member.filename.endswith("/")]
    if _WORKBOOK_PARTS.intersection(names):
        return [], []
    if len(names) > MOST_MEMBERS:
        raise DataError(f"the zip holds {len(names):,} files, and the limit is {MOST_MEMBERS:,}.")
    if len(set(names)) < len(names):
        raise DataError("the zip holds two files of one name.")
    names = sorted((n for n in names if not ignored(Path(n).name) and "__MACOSX" not in n), key=natural_order)
    if layout.members:
        wanted = [name for name in names if fnmatchcase(Path(name).name.lower(), layout.members.lower())]
    else:
        wanted = [name for name in names if extension(name) in plugins.available("readers")] or names
    if not wanted:
        raise DataError(f"the zip holds no file to read{': it has ' if names else ''}{', '.join(names[:10])}.")
    return wanted, [] if layout.members else [name for name in names if name not in wanted]
