"""`after_load`: moving or deleting a server's files once they have their verdicts."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from time import gmtime, strftime

from eltkit.engine.fetched import Fetched, FetchedFiles
from eltkit.errors import EltkitError
from eltkit.inboxes.companions import checksum_names, companion_names, without_companions
from eltkit.inboxes.inbox import SERVER_ARCHIVE, SERVER_FAIL
from eltkit.inboxes.remote import RefusedError
from eltkit.ingest.readiness import NAMED_FILES
from eltkit.ingest.server_files import ServerFiles, on_server
from eltkit.project.feeds import Feed
from eltkit.project.routing import Router
from eltkit.results import Report

# The server keeps a file that failed: it may be the only good copy.
_CLEARED = {"leave": (), "move": ("accepted", "failed"), "delete": ("accepted",)}


def clear_decided(files: ServerFiles, ledger: FetchedFiles, known: Mapping[str, Fetched], report: Report) -> None:
    """`known` is what the `ledger` holds. A file that can't be cleared is named in the report, and stays for now."""
    server, router = files.server, Router(files.inbox.feeds)
    feeds = {name: _feed_of(router, file.local) for name, file in known.items()}
    due = {
        name: feed for name, feed in feeds.items() if feed and known[name].state in _CLEARED[feed.operations.after_load]
    }
    # Listed afresh, since a file that has been sent again must stay.
    listing = files.list_again(due)
    stamp = strftime("%Y%m%dT%H%M%S", gmtime())
    ready = {name: due[name] for name in due if name in listing and listing[name].version == known[name].version}
    shared = _needed_companions(router, files.inbox.feeds, listing.keys() - ready.keys()) if ready else ()

    def clear(name: str) -> None:
        feed, top = due[name], SERVER_ARCHIVE if known[name].state == "accepted" else SERVER_FAIL
        checksums = [own for own in checksum_names(name, feed) if own not in shared]
        for own in (own for own in [name, *checksums] if listing.pop(own, None)):
            if feed.operations.after_load == "move":
                folders, _, base = f"{top}/{on_server(own)}".rpartition("/")
                server.move(on_server(own), folders, f"{stamp}_{base}")
            else:
                server.delete(on_server(own))
        for marker in companion_names(name, feed.operations.done_marker):
            if marker not in shared and listing.pop(marker, None) is not None:
                server.delete(on_server(marker))

    gone, failures = [], 0
    with files.each(clear, ready) as outcomes:
        for name, error in outcomes:
            if not error:
                gone.append(name)
                continue
            if (failures := failures + 1) <= NAMED_FILES:
                report.warn("not_cleared", f"{name} has its verdict, and for now stays in its inbox: {error}")
            if not isinstance(error, RefusedError):
                break
    # After a crash before this, the next listing shows that they have gone.
    ledger.change(gone=gone)


def _feed_of(router: Router, name: str) -> Feed | None:
    with suppress(EltkitError):
        if route := router.route(name):
            return route.feed
    return None


def _needed_companions(router: Router, feeds: list[Feed], staying: Iterable[str]) -> Collection[str]:
    """Those that the files which stay on the server may need, as `a.json` needs `a.sha256` after `a.csv`."""
    checking = {feed.operations.checksum: feed for feed in feeds if feed.operations.checksum}.values()
    names = without_companions(staying, feeds)
    needed = {own for feed in checking for name in names for own in checksum_names(name, feed)}
    # A marker that stayed for a file which no feed takes would vouch for a later one.
    for name in names if any(feed.operations.done_marker for feed in feeds) else ():
        if feed := _feed_of(router, name):
            needed.update(companion_names(name, feed.operations.done_marker))
    return needed
