"""Turning a queue's messages into files: each is on disk before it is acknowledged, and keeps its name if it recurs."""

import hashlib
import re
import sqlite3
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from eltkit import plugins
from eltkit.errors import MachineError
from eltkit.inboxes.folders import flush_folder, writing
from eltkit.inboxes.inbox import file_names, served_engine
from eltkit.project.addresses import Address
from eltkit.project.feeds import Feed
from eltkit.project.names import normal
from eltkit.project.routing import natural_order

if TYPE_CHECKING:
    from eltkit.inboxes.broker import Message

_LIST = ".messages.sqlite"
_QUIET = 0.5
_REMEMBERED = 30 * 86400
_NAMED, _SAFE, _ACKNOWLEDGED = range(3)
_SETUP = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, digest TEXT, file TEXT, answer_id TEXT, came REAL, state INTEGER
);
CREATE INDEX IF NOT EXISTS messages_by_digest ON messages (digest, id);
CREATE INDEX IF NOT EXISTS messages_by_file ON messages (file);
CREATE INDEX IF NOT EXISTS messages_by_age ON messages (came);
"""
_EXTENSIONS = {"excel": "xlsx", "fixed": "txt", "apache_log": "log"}


class MessageSpool:
    """A folder of a queue's messages as files, with a SQLite list of them that recognises a redelivery."""

    def __init__(self, folder: Path, feed: Feed) -> None:
        self.folder, self.feed = folder, feed
        # Feeds that share a queue say by `files` that they take the same messages.
        self._stem = normal(feed.inbox.rpartition("/")[2]) if feed.files or feed.is_default_rule else feed.name

    @contextmanager
    def _ledger(self) -> Iterator[sqlite3.Connection]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.folder / _LIST, timeout=30)) as ledger:
                ledger.executescript(_SETUP)
                yield ledger
        except sqlite3.Error as error:
            raise MachineError(f"can't use the list of messages in {self.folder}: {error}.") from None

    def collect(self, address: Address, root: Path, enough: Callable[[int], bool]) -> None:
        """Spool messages until `enough`, which is asked with the count after each batch or quiet spell."""
        with plugins.extras():
            from eltkit.inboxes.broker import Broker

        with closing(Broker(address.login, root)) as broker:
            broker.subscribe(address.path)
            while True:
                if messages := broker.receive(_QUIET):
                    self.keep(messages, broker.acknowledge)
                if enough(len(messages)):
                    return

    def keep(self, messages: Sequence["Message"], acknowledge: Callable[[Sequence["Message"]], None]) -> None:
        with self._ledger() as ledger:
            entries: list[tuple[int, str, int]] = []
            with ledger:
                ledger.execute("DELETE FROM messages WHERE came < ?", [time.time() - _REMEMBERED])
                for message in messages:
                    entries.append(self._entry(ledger, message, entries))
            for message, (_, file, state) in zip(messages, entries, strict=True):
                # If an earlier try wrote it too, and that has been loaded, this one is a duplicate by its name.
                if state == _NAMED:
                    with writing(self.folder / file) as out:
                        out.write(message.body)
            flush_folder(self.folder)
            _advance(ledger, entries, _SAFE)
            acknowledge(messages)
            _advance(ledger, entries, _ACKNOWLEDGED)

    def _entry(
        self, ledger: sqlite3.Connection, message: "Message", taken: list[tuple[int, str, int]]
    ) -> tuple[int, str, int]:
        headers, digest = message.headers, hashlib.sha256(message.body).hexdigest()
        id = headers.get("eltkit-id") or headers.get("amqp-message-id") or headers["message-id"]
        known = "SELECT number, file, state FROM messages WHERE digest = ? AND "
        if "@@session-" not in id:
            found = ledger.execute(f"{known} id = ?", (digest, id)).fetchall()
        elif headers.get("redelivered") == "true":
            # RabbitMQ gives each delivery a new id, so only the content can show which message this is.
            found = ledger.execute(f"{known} state < ?", (digest, _ACKNOWLEDGED)).fetchall()
            found = [entry for entry in found if all(entry[0] != other[0] for other in taken)]
        else:
            found = []
        if found:
            return found[0][0], found[0][1], found[0][2]
        insert = "INSERT INTO messages (id, digest, answer_id, came, state) VALUES (?, ?, ?, ?, ?)"
        number = ledger.execute(insert, (id, digest, headers.get("correlation-id", id), time.time(), _NAMED)).lastrowid
        # The random part keeps names apart if the spool is ever lost.
        file = f"{self._stem}_{number}_{uuid.uuid4().hex[:8]}.{self._extension(message)}"
        ledger.execute("UPDATE messages SET file = ? WHERE number = ?", (file, number))
        return number or 0, file, _NAMED

    def _extension(self, message: "Message") -> str:
        if format := self.feed.layout.format:
            return _EXTENSIONS.get(format, format)
        declared = message.headers.get("content-type", "")
        named = next((kind for kind in ("json", "xml", "yaml", "csv") if kind in declared), None)
        # JMS text messages have no content type.
        return named or {b"{": "json", b"[": "json", b"<": "xml"}.get(message.body[:256].lstrip()[:1], "csv")

    def left_elsewhere(self, in_use: Collection[Path], engine: Path) -> list[str]:
        """The messages that wait in the spool of a URL that the feed had before, by their paths from this spool."""
        own = re.compile(rf"{re.escape(self._stem)}_[0-9]+_[0-9a-f]{{8}}\.\w+")
        spools = sorted(self.folder.parent.glob(f"*/{_LIST}"), key=lambda path: path.stat().st_mtime)
        former = (path.parent for path in spools if path.parent not in in_use and served_engine(path.parent) == engine)
        return [
            f"../{folder.name}/{name}"
            for folder in former
            for name in sorted(filter(own.fullmatch, file_names(folder)), key=natural_order)
        ]

    def answer_ids(self, files: Sequence[str]) -> dict[str, str]:
        """The id by which the sender knows each file's message."""
        with self._ledger() as ledger:
            query = "SELECT file, answer_id FROM messages WHERE file = ?"
            return dict(row for file in files for row in ledger.execute(query, [file]))


def _advance(ledger: sqlite3.Connection, entries: list[tuple[int, str, int]], state: int) -> None:
    with ledger:
        ledger.executemany("UPDATE messages SET state = ? WHERE number = ?", [(state, entry[0]) for entry in entries])
