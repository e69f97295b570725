"""The interface of an inbox on another machine."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar, Protocol

from eltkit import plugins
from eltkit.errors import EltkitError
from eltkit.project.addresses import Address


class RemoteError(EltkitError):
    """The error for a server that can't be reached, or refuses. Nothing is lost, and the next run tries again."""


class RefusedError(RemoteError):
    """The error for one file or folder that a working server won't give."""


@dataclass(frozen=True)
class Entry:
    """One file in a remote listing. `version` changes with its content, and `hint` helps to find that out next time.

    `fault` says why the file can't be fetched, if the listing shows that. `modified` is its time in seconds since the
    epoch, or 0 if that is not known.
    """

    version: str
    size: int
    hint: str = ""
    fault: str = ""
    modified: float = 0.0


@dataclass(frozen=True)
class Folder:
    """One folder's files, and its subfolders. Each of those has its modification time, if the server tells it."""

    files: dict[str, Entry]
    folders: dict[str, str]


class RemoteInbox(Protocol):
    """The interface of a remote inbox: a class named, by its URL scheme, in the entry point group `eltkit.inboxes`.

    `atomic` says that a file is never listed before it is whole. `faults` are the errors that its library raises. If it
    has `at_once`, that many threads may download, move and delete through it together.

    To serve `**/` in `files`, it also has `list_folder(path) -> Folder`, where the path is empty or ends in a slash.
    The other methods are then given paths too. PermissionError and FileNotFoundError concern one file or folder, and
    the others go on. Bytes of a name that are not UTF-8 are surrogates, as in `os.fsdecode`.
    """

    atomic: ClassVar[bool]
    faults: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, address: Address, root: Path) -> None: ...

    def list(self, known: Mapping[str, Entry]) -> dict[str, Entry]:
        """The files that are there. `known` is what an earlier call gave."""

    def download(self, name: str, out: IO[bytes]) -> None: ...

    def move(self, name: str, folder: str, new_name: str) -> None:
        """Move a file into a subfolder, which is made if need be."""

    def delete(self, name: str) -> None: ...

    def close(self) -> None: ...


@contextmanager
def connected(address: Address, root: Path) -> Iterator[RemoteInbox]:
    kind: type[RemoteInbox] = plugins.load("inboxes", address.scheme)
    with explained(address, kind.faults), closing(kind(address, root)) as inbox:
        yield inbox


@contextmanager
def explained(address: Address, faults: tuple[type[Exception], ...], *, refusals: bool = False) -> Iterator[None]:
    """Turn a library's errors into RemoteError. With `refusals`, the block is about one file."""
    faults = (OSError, EOFError, UnicodeError, *faults)
    try:
        yield
    except faults as error:
        cause = " ".join(re.sub(r"\[Errno \S+\]", "", str(error)).split()).rstrip(".")
        advice = "Check the server, the address and the login. The next run tries again."
        if refusals and isinstance(error, PermissionError | FileNotFoundError):
            raise RefusedError(address.login.scrub(f"{address} refuses it: {cause}.")) from None
        message = f"can't use {address}: {cause or 'the connection was closed'}. {advice}"
        raise RemoteError(address.login.scrub(message)) from None
