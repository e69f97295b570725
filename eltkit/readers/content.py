"""A file's bytes after decompression, hashed as they are read."""

import codecs
import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.containers import check_expansion, opened_zip, packing, unpacking, zip_members

BLOCK = 1 << 21
LINE_END = re.compile(r"\r\n?|\n")
LONGEST_RECORD = 64 << 20
WEB_PAGE = re.compile(
    r"\ufeff?(?:\s|<!--.*?-->|<\?xml.*?\?>)*+<(!doctype html|html|head|body|script|meta|title)[\s>]", re.I | re.DOTALL
)
_BOM = codecs.BOM_UTF8


class Content:
    """The unpacked bytes of a file, or of one `member` of a zip."""

    def __init__(self, path: Path, layout: Layout, member: str | None = None) -> None:
        self.path, self.layout, self.member = path, layout, member
        self.name = member or path.name
        self._identity = _identity(path)
        self.size = self._identity[0] if self._identity else 0
        self.packed = False
        # Off where nobody will ask for the digest.
        self.hashing = True
        self.left_out: list[str] = []
        self._position = 0
        self._digest: str | None = None

    @property
    def changed(self) -> bool:
        """Whether the file has been written to or replaced since it was found."""
        return _identity(self.path) != self._identity

    @cached_property
    def members(self) -> "list[Content]":
        """Empty unless it is a zip."""
        names, self.left_out = ([], []) if self.member else zip_members(self.path, self.layout)
        self.packed |= bool(names)
        return [Content(self.path, self.layout, name) for name in names]

    @property
    def position(self) -> int:
        """How far the reading has come, in bytes on disk."""
        return max([self._position, *(member.position for member in self.members)])

    @property
    def digest(self) -> str:
        """The SHA-256. It costs nothing once `blocks` has been read to the end."""
        if digests := [member.digest for member in self.members]:
            return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
        if self._digest is None:
            self.hashing = True
            for _ in self.blocks():
                pass
        return self._digest or ""

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The bytes on disk, and the content: for a zip, that of its first member."""
        with ExitStack() as stack:
            raw = stream = stack.enter_context(self.path.open("rb"))
            if member := self.member or next((member.member for member in self.members), None):
                stream = stack.enter_context(stack.enter_context(opened_zip(raw)).open(member))
            start = stream.peek(16)
            kind = packing(start)
            self.packed = bool(member or kind)
            if (
                not kind
                and len(start) < 10
                and start[:1] in b"\x1fB("
                and self.name.lower().endswith((".gz", ".bz2", ".zst"))
            ):
                packed = {"gz": "gzip", "bz2": "bzip2", "zst": "zstd"}[self.name.lower().rpartition(".")[2]]
                raise DataError(f"the {packed} data is cut short. Ask for the file again.")
            yield raw, stack.enter_context(unpacking(kind, stream)) if kind else stream

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The content as a plain file, for formats that are not read from start to end."""
        with self.open():
            pass
        if not self.packed:
            yield self.path
            return
        with TemporaryDirectory(prefix="eltkit-") as folder:
            with (path := Path(folder, "unpacked")).open("wb") as copy:
                copy.writelines(self.blocks())
            yield path

    def blocks(self) -> Iterator[bytes]:
        digest, size, hashing = hashlib.sha256(), 0, self.hashing
        measured = False
        with self.open() as (raw, stream):
            while block := stream.read(BLOCK):
                digest.update(block if hashing else b"")
                self._position, size = raw.tell(), size + len(block)
                if self.packed and not measured and self._may_be_a_bomb(block, size):
                    measured = self._measure()
                check_expansion(size, self.size, self.layout)
                yield block
        if hashing:
            self._digest = digest.hexdigest()

    def _may_be_a_bomb(self, block: bytes, size: int) -> bool:
        if size == BLOCK:
            return len(zlib.compress(block[-8192:], 1)) < 160
        return size > self._position * self.layout.max_expansion

    def _measure(self) -> bool:
        """Unpacking alone reaches the limit many times sooner than parsing does."""
        size = 0
        with self.open() as (_, stream):
            while block := stream.read(BLOCK):
                check_expansion(size := size + len(block), self.size, self.layout)
        return True

    def utf8_blocks(self, encoding: str) -> Iterator[bytes]:
        """The text as UTF-8, with no byte order mark. Bytes that `encoding` forbids come out as invalid UTF-8."""
        blocks = self.blocks() if encoding == "utf-8" else _recoded(self.blocks(), encoding)
        yield next(blocks, b"").removeprefix(_BOM)
        yield from blocks


class TooLongError(DataError):
    """The error for a record that is over the size limit."""

    def __init__(self, line: int) -> None:
        limit = f"{LONGEST_RECORD >> 20} MB"
        advice = "Is a quote or a bracket left open? If the records are further in, set records in rules.csv."
        super().__init__(f"this record is over the limit of {limit}.", line, advice=advice)


class Chunks:
    """Hands out text a block at a time, cut at line ends."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._held = b""
        self._ahead = next(blocks, None)

    @property
    def final(self) -> bool:
        """Whether the chunk last taken reaches the end of the file."""
        return self._ahead is None

    def take(self, line: int) -> bytes:
        """The next chunk, which starts at `line`. Empty at the end."""
        parts, size, self._held = [self._held], len(self._held), b""
        while (block := self._ahead) is not None:
            if size > LONGEST_RECORD:
                raise TooLongError(line)
            self._ahead = next(self._blocks, None)
            if not self.final and (end := last_line_end(block)):
                self._held = block[end:]
                return b"".join([*parts, memoryview(block)[:end]])
            parts.append(block)
            size += len(block)
        return b"".join(parts)


def last_line_end(data: bytes) -> int:
    # A carriage return at the very end may be half of a CRLF.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def count_lines(data: bytes) -> int:
    """The line ends in `data`, of any of the three kinds."""
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _recoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise DataError(f"the text is not in the feed's encoding, {encoding} ({cause}).") from None


def _identity(path: Path) -> tuple[int, ...] | None:
    """A sender can put a file's modification time back, but not the time of its last change."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
