"""Zips and tars: files that hold other files. No member is ever written out under its own name."""

import copy
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, ClassVar

from eltkit import plugins
from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.project.routing import extension, ignored, natural_order
from eltkit.project.text import storable
from eltkit.readers.containers import blaming, blaming_zip, check_expansion, opened_zip

MOST_MEMBERS = 10_000
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_TAR_BLOCK = 512


def check_member_names(kind: str, names: list[str]) -> None:
    if len(names) > MOST_MEMBERS:
        raise DataError(f"the {kind} holds {len(names):,} files, and the limit is {MOST_MEMBERS:,}.")
    if len(set(names)) < len(names):
        raise DataError(f"the {kind} holds two files of one name.")


class Bundle(ABC):
    """The list of a zip's or a tar's files, as their names and unpacked sizes. Making one reads it from a stream."""

    kind: ClassVar[str]
    files: list[tuple[str, int]]

    @abstractmethod
    def __init__(self, stream: IO[bytes]) -> None: ...

    @abstractmethod
    def open(self, stream: IO[bytes], name: str) -> AbstractContextManager[Any]:
        """One member's bytes, from a new stream of the same bundle."""

    @staticmethod
    @abstractmethod
    def write(members: Iterable[tuple[str, bytes]], out: IO[bytes]) -> None:
        """Write a new bundle of this kind."""

    def chosen(self, layout: Layout, packed_size: int) -> tuple[list[str], list[str]]:
        """The members to read, in natural order, and those left out. A workbook is a zip, but has none."""
        check_expansion(sum(size for _, size in self.files), packed_size, layout)
        names = [name for name, _ in self.files]
        if self.kind == "zip" and _WORKBOOK_PARTS.intersection(names):
            return [], []
        check_member_names(self.kind, names)
        names = sorted((n for n in names if not ignored(Path(n).name) and "__MACOSX" not in n), key=natural_order)
        if layout.members:
            wanted = [name for name in names if fnmatchcase(Path(name).name.lower(), layout.members.lower())]
        else:
            wanted = [name for name in names if extension(name) in plugins.available("readers")] or names
        if not wanted:
            held = f": it has {', '.join(names[:10])}" if names else ""
            raise DataError(f"the {self.kind} holds no file to read{held}.")
        return wanted, [] if layout.members else sorted(set(names) - set(wanted), key=natural_order)


class Zip(Bundle):
    """A zip that has no password, or no longer has one."""

    kind = "zip"

    def __init__(self, stream: IO[bytes]) -> None:
        with opened_zip(stream) as archive:
            self.files = [(own.filename, own.file_size) for own in archive.infolist() if not own.filename.endswith("/")]
            self._listed = copy.copy(archive)

    @contextmanager
    def open(self, stream: IO[bytes], name: str) -> Iterator[Any]:
        # A new ZipFile would read the whole list again for each member.
        archive = copy.copy(self._listed)
        archive.fp = stream
        with blaming_zip(), archive, archive.open(name) as member:
            yield member

    @staticmethod
    def write(members: Iterable[tuple[str, bytes]], out: IO[bytes]) -> None:
        import zipfile

        with zipfile.ZipFile(out, "w") as archive:
            for name, data in members:
                archive.writestr(zipfile.ZipInfo(name), data)


class Tar(Bundle):
    """A tar that is not compressed, or no longer is."""

    kind = "tar"

    def __init__(self, stream: IO[bytes]) -> None:
        import tarfile

        self.files, self._members = [], {}
        with self._opened(stream) as archive:
            for count, member in enumerate(archive, 1):
                if count > 2 * MOST_MEMBERS:
                    raise DataError(f"the tar holds over {MOST_MEMBERS:,} files, which is the limit.")
                if member.type != tarfile.DIRTYPE:
                    self.files.append((name := storable(member.name).removeprefix("./"), member.size))
                    self._members[name] = member
            # tarfile takes a header that is missing or corrupt for the end, and would leave out all that follows.
            stream.seek(archive.offset)
            if len(block := stream.read(1 << 20)) < _TAR_BLOCK:
                raise EOFError
            while block:
                if block.strip(b"\0"):
                    raise tarfile.ReadError("more follows what seems to be its end")
                block = stream.read(1 << 20)

    @contextmanager
    def _opened(self, stream: IO[bytes]) -> Iterator[Any]:
        import tarfile

        with blaming("tar", tarfile.TarError, ValueError), tarfile.open(fileobj=stream, mode="r:") as archive:
            yield archive

    @contextmanager
    def open(self, stream: IO[bytes], name: str) -> Iterator[Any]:
        if not self._members[name].isreg():
            advice = "Ask for a tar with the file itself, or set members in rules.csv to leave it out."
            raise DataError(f"{name} is a link or a device, not a file.", advice=advice)
        with self._opened(stream) as archive, archive.extractfile(self._members[name]) as member:
            yield member

    @staticmethod
    def write(members: Iterable[tuple[str, bytes]], out: IO[bytes]) -> None:
        import tarfile

        with tarfile.open(fileobj=out, mode="w") as archive:
            for name, data in members:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
