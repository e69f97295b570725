"""What an inbox is."""

from pathlib import Path
from typing import Protocol

from eltkit import plugins


class Inbox(Protocol):
    """A class named, by its URL scheme, in the entry point group `eltkit.inboxes`."""

    def __init__(self, address: str, root: Path) -> None: ...

    def names(self) -> list[str]:
        """The files that are there."""

    def fetch(self, name: str) -> Path:
        """A local file with that content. The flow moves it away once it has a verdict."""

    def claim(self, engine: Path, *, keep: bool) -> None:
        """Raise ProjectError if the inbox serves another engine file. With `keep`, it serves this one from now on."""


def open_inbox(address: str, root: Path) -> Inbox:
    scheme, is_url, _ = address.partition("://")
    inbox: Inbox = plugins.load("inboxes", scheme.lower() if is_url else "file")(address, root)
    return inbox
