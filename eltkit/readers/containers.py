"""Unpacking gzip, bzip2, xz and zstd streams and opening zips, with the limit on what any container may unpack to."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from eltkit.errors import DataError
from eltkit.project.layout import Layout

FREE_EXPANSION = 128 << 20
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")


def check_expansion(unpacked: int, packed: int, layout: Layout) -> None:
    if unpacked > max(FREE_EXPANSION, packed * layout.max_expansion):
        raise DataError(
            f"it unpacks to over {FREE_EXPANSION >> 20} MB and over {layout.max_expansion} times its size, which is "
            "the limit. If you trust it, raise max_expansion in rules.csv."
        )


@contextmanager
def blaming(kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` into the DataError for a corrupt container of this kind."""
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


@contextmanager
def unpacking(kind: str, stream: IO[bytes]) -> Iterator[Any]:
    unpacked: Any
    error: Any
    if kind == "gzip":
        from isal import igzip, isal_zlib

        unpacked, error = igzip.IGzipFile(fileobj=stream), isal_zlib.error
    elif kind == "bzip2":
        import bz2

        unpacked, error = io.BufferedReader(_Streams(stream, bz2.BZ2Decompressor)), OSError
    elif kind == "xz":
        import lzma

        parts = _Streams(stream, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), padding=b"\0")
        unpacked, error = io.BufferedReader(parts), lzma.LZMAError
    else:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        unpacked, error = zstd.ZstdFile(stream), zstd.ZstdError
    with blaming(kind, error), unpacked:
        yield unpacked


class _Streams(io.RawIOBase):
    """Compressed streams, one after another. BZ2File and LZMAFile would take a corrupt one for trailing garbage."""

    def __init__(self, stream: IO[bytes], new_decoder: Callable[[], Any], padding: bytes = b"") -> None:
        self._stream, self._new_decoder, self._padding = stream, new_decoder, padding
        self._decoder = new_decoder()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._decoder.eof:
                if not (packed := self._start_of_next()):
                    return 0
                self._decoder = self._new_decoder()
            elif self._decoder.needs_input and not (packed := self._stream.read(1 << 16)):
                raise EOFError
            data = self._decoder.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _start_of_next(self) -> bytes:
        start: bytes = self._decoder.unused_data.lstrip(self._padding)
        while not start and (block := self._stream.read(1 << 16)):
            start = block.lstrip(self._padding)
        return start


def blaming_zip() -> AbstractContextManager[None]:
    import lzma
    import zipfile
    import zlib

    return blaming("zip", zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError, UnicodeDecodeError)


@contextmanager
def any_zip(file: Path | IO[bytes]) -> Iterator[Any]:
    import zipfile

    with blaming_zip(), zipfile.ZipFile(file) as archive:
        yield archive


def _has_password(archive: Any) -> bool:
    return any(member.flag_bits & 1 for member in archive.infolist())


def is_locked(file: IO[bytes]) -> bool:
    """Whether a zip needs a password."""
    with any_zip(file) as archive:
        return _has_password(archive)


@contextmanager
def opened_zip(file: Path | IO[bytes]) -> Iterator[Any]:
    with any_zip(file) as archive:
        if _has_password(archive):
            advice = "In rules.csv, set decrypt to a connection of type zip in profiles.yml."
            raise DataError("the zip is locked with a password.", advice=advice)
        yield archive
