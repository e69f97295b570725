"""What downloading and clearing have in common: a server's files by the names that they have here."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from eltkit.inboxes.inbox import Inbox
from eltkit.inboxes.remote import Entry, RemoteError, RemoteInbox, connected, explained
from eltkit.inboxes.tree import Listing, Tree
from eltkit.project.text import storable

_UNUSABLE = re.compile(r"[\\\x00-\x1f\x7f-\x9f]")


class ServerFiles:
    """An open connection to a remote inbox, whose folders as last listed are in `tree`."""

    def __init__(self, inbox: Inbox, tree: Tree, server: RemoteInbox) -> None:
        self.inbox, self.tree, self.server = inbox, tree, server

    def list_again(self, names: Collection[str]) -> dict[str, Entry]:
        """A listing that is up to date for these files and their companions."""
        return usable(self.tree.again(self.inbox, self.server, map(on_server, names))) if names else {}

    @contextmanager
    def each(
        self, work: Callable[[str], None], names: Iterable[str]
    ) -> Iterator[Iterator[tuple[str, RemoteError | None]]]:
        """Each name with its fault, in order. Several are under way if the inbox allows, since most time is waiting."""
        address = self.inbox.address(self.inbox.project)

        def attempt(name: str) -> tuple[str, RemoteError | None]:
            try:
                with explained(address, self.server.faults, refusals=True):
                    work(name)
            except RemoteError as error:
                return name, error
            return name, None

        pool = ThreadPoolExecutor(at_once := getattr(self.server, "at_once", 1))
        try:
            yield (pool.map if at_once > 1 else map)(attempt, names)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def server_files(inbox: Inbox, tree: Tree) -> Iterator[ServerFiles]:
    with connected(inbox.address(inbox.project), inbox.project.root) as server:
        yield ServerFiles(inbox, tree, server)


def is_usable(name: str) -> bool:
    """A server's names must not reach outside the spool, or hold control characters."""
    return not _UNUSABLE.search(name) and not {"", ".", ".."}.intersection(name.split("/"))


def usable(listing: Listing) -> dict[str, Entry]:
    """The files, with any bytes of their names that are not UTF-8 spelt out, as they are in receipts."""
    return {storable(name): entry for name, entry in listing.files.items() if is_usable(name)}


def on_server(name: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda found: chr(0xDC00 + int(found[1], 16)), name)
