"""A file's bytes after decompression, hashed as they are read."""

import codecs
import hashlib
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO

from eltkit.errors import DataError, MachineError
from eltkit.project.decryption import Decryption
from eltkit.project.layout import Layout
from eltkit.project.routing import Route, extension
from eltkit.readers.containers import check_expansion, unpacking
from eltkit.readers.lots import Lots
from eltkit.readers.scratch import scratch_folder
from eltkit.readers.signatures import BUNDLES, COMPRESSED, SIGNATURE_SIZE, kind_of_container, refuse_unopened
from eltkit.readers.unwrapping import Unwrapped, identity_of, unwrap

BLOCK = 1 << 21
LINE_END = re.compile(r"\r\n?|\n")
LONGEST_RECORD = 64 << 20
WEB_PAGE = re.compile(
    r"\ufeff?(?:\s|<!--.*?-->|<\?xml.*?\?>)*+<(!doctype html|html|head|body|script|meta|title)[\s>]", re.I | re.DOTALL
)
_BOM = codecs.BOM_UTF8
_SWAPPED_BOM = "\ufffe".encode()
# The first byte of each, by its suffix.
_STARTS = {".gz": ("gzip", b"\x1f"), ".bz2": ("bzip2", b"B"), ".xz": ("xz", b"\xfd"), ".zst": ("zstd", b"(")}


@dataclass
class _Progress:
    """How far the reading of a file has come on disk, and what those of its members that have been read unpack to."""

    position: int = 0
    sizes: dict[str | None, int] = field(default_factory=dict)
    unpacked: int = 0


class Content:
    """The unpacked bytes of a file, or of one `member` of the zip or tar that is its `parent`."""

    def __init__(self, path: Path, layout: Layout, member: str | None = None, parent: "Content | None" = None) -> None:
        self.path, self.layout, self.member = path, layout, member
        self.name = member or path.name
        self._identity = identity_of(path)
        self.size = self._identity[0] if self._identity else 0
        # The members share it, since the limit on unpacking is on all of them together.
        self._progress: _Progress = parent._progress if parent else _Progress()
        self._uncopied: Unwrapped | None = parent._uncopied if parent else None
        self.packed = False
        # Off where nobody will ask for the digest.
        self.hashing = True
        # Where its reader may hand in a short text, if the files before it have yet to be read to their ends.
        self.lots: Lots | None = None
        self.left_out: list[str] = []
        self._digest: str | None = None

    @property
    def changed(self) -> bool:
        """Whether the file has been written to or replaced since it was found."""
        return identity_of(self.path) != self._identity

    @property
    def unwrapped(self) -> Unwrapped:
        """A scratch copy is not held here, or each file of a batch would keep one."""
        found = self._uncopied or unwrap(self.path, self.layout)
        self._uncopied = None if found.takes_room else found
        self.packed |= bool(found.copy)
        return found

    @property
    def decryption(self) -> Decryption | None:
        """What has opened it, if it is encrypted."""
        return self.layout.decrypt if self.layout.decrypt and self.unwrapped.decrypted else None

    @cached_property
    def members(self) -> "list[Content]":
        """Empty unless it is a zip or a tar."""
        if self.member or not (bundle := self.unwrapped.bundle):
            return []
        names, self.left_out = bundle.chosen(self.layout, self.size)
        self.packed |= bool(names)
        return [Content(self.path, self.layout, name, self) for name in names]

    @property
    def position(self) -> int:
        """How far the reading has come, in bytes on disk."""
        return min(self._progress.position, self.size)

    @property
    def digest(self) -> str:
        """The SHA-256. It costs nothing once `blocks` has been read to the end."""
        if self._digest is None and self.members:
            _held_while_all_are_read = self.unwrapped
            digests = [member.digest for member in self.members]
            self._digest = digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
        if self._digest is None:
            self.hashing = True
            # A pre script may be able to open what eltkit can't.
            for _ in self.blocks(whatever=True):
                pass
        return self._digest or ""

    def digest_like(self, known: str) -> str:
        """The digest, or `known` if that is of the container itself, as it is where a pre script had to open it."""
        with suppress(DataError):
            if self.digest == known:
                return known
        with suppress(DataError), self.path.open("rb") as raw, ExitStack() as stack:
            kind = kind_of_container(raw.peek(SIGNATURE_SIZE))
            stream = stack.enter_context(unpacking(kind, raw)) if kind in ("gzip", "bzip2", "zstd") else raw
            if kind and hashlib.file_digest(stream, "sha256").hexdigest() == known:
                return known
        return self.digest

    @contextmanager
    def open(self, *, whatever: bool = False) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The packed bytes, and the content: for a zip or tar, that of its first member.

        Raises DataError for a container that eltkit can't open, unless `whatever` is in it will do.
        """
        with ExitStack() as stack:
            file = self.unwrapped
            raw = stream = stack.enter_context(file.open())
            member = self.member or next((member.member for member in self.members), None)
            if member and file.bundle:
                stream = stack.enter_context(file.bundle.open(raw, member))
            kind = kind_of_container(start := stream.peek(SIGNATURE_SIZE))
            self.packed |= bool(member) or kind in COMPRESSED
            if kind and kind in COMPRESSED:
                if file.text:
                    raw.seek(0, io.SEEK_END)
                    stream = io.BufferedReader(io.BytesIO(file.text))
                else:
                    stream = stack.enter_context(unpacking(kind, stream))
                kind = kind_of_container(stream.peek(SIGNATURE_SIZE))
            elif len(start) < 10 and (named := _STARTS.get(Path(self.name).suffix.lower())) and start[:1] in named[1]:
                raise DataError(f"the {named[0]} data is cut short. Ask for the file again.")
            if not whatever and member and kind == "pgp":
                raise DataError(f"{member} is encrypted inside it.", advice="Ask for it packed first, then encrypted.")
            if not whatever:
                refuse_unopened(kind)
            yield raw, stream

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The content as a plain file, for formats that are not read from start to end."""
        with self.open():
            pass
        if not self.packed:
            yield self.path
            return
        with scratch_folder(secret=bool(self.layout.decrypt)) as folder:
            with (path := Path(folder, "unpacked")).open("wb") as copy:
                copy.writelines(self.blocks())
            yield path

    def blocks(self, *, whatever: bool = False) -> Iterator[bytes]:
        digest, size, hashing = hashlib.sha256(), 0, self.hashing
        progress, measured = self._progress, False
        others = progress.unpacked - progress.sizes.get(self.member, 0)
        with self.open(whatever=whatever) as (raw, stream):
            while block := stream.read(BLOCK):
                digest.update(block if hashing else b"")
                position, size = raw.tell(), size + len(block)
                progress.position = max(position, progress.position if self.member else 0)
                if self.packed and not measured and self._may_be_a_bomb(block, size, position):
                    measured = self._measure()
                check_expansion(others + size, self.size, self.layout)
                yield block
        progress.unpacked += size - progress.sizes.get(self.member, 0)
        progress.sizes[self.member] = size
        if hashing:
            self._digest = digest.hexdigest()

    def _may_be_a_bomb(self, block: bytes, size: int, position: int) -> bool:
        if size == BLOCK:
            return len(zlib.compress(block[-8192:], 1)) < 160
        return size > position * self.layout.max_expansion

    def _measure(self) -> bool:
        """Unpacking alone reaches the limit many times sooner than parsing does."""
        size = 0
        with self.open(whatever=True) as (_, stream):
            while block := stream.read(BLOCK):
                check_expansion(size := size + len(block), self.size, self.layout)
        return True

    def utf8_blocks(self, encoding: str) -> Iterator[bytes]:
        """The text as UTF-8, with no byte order mark. Bytes that `encoding` forbids come out as invalid UTF-8."""
        blocks = self.blocks() if encoding == "utf-8" else _recoded(self.blocks(), encoding)
        if (first := next(blocks, b"")).startswith(_SWAPPED_BOM):
            cause = f"its bytes are in the opposite order to that of {encoding}."
            raise DataError(cause, advice="In rules.csv, set encoding to utf-16, which takes either order.")
        yield first.removeprefix(_BOM)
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
    if (first := next(blocks, b"")).startswith(_BOM):
        advice = f"Save it as {encoding}, or change encoding in rules.csv."
        raise DataError(f"it has the byte order mark of utf-8, and the feed's encoding is {encoding}.", advice=advice)
    try:
        for text in codecs.iterdecode(chain([first], blocks), encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        cause = getattr(error, "reason", error)
        raise DataError(f"the text is not in the feed's encoding, {encoding} ({cause}).") from None


def named_for_content(path: Path, route: Route) -> Route:
    """`a.zip` or `a.tar.gz` has the canonical name of what it holds: `a.csv`, say."""
    if extension(route.original or route.name) in BUNDLES:
        with suppress(DataError, MachineError, OSError):
            return route.holding([member.name for member in Content(path, route.feed.layout).members])
    return route
