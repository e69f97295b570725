"""The lines of a ledger, and the engine's copy of them, which is committed with the rows that they tell of.

A line is one JSON object. Its last member, `sum`, is a checksum of the rest and of the line before.
"""

import hashlib
import json
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.sql.text import literal

FORMAT = 1
Entry = Mapping[str, Any]
_LINES = f"{SCHEMA}.ledger"
_SUM = ', "sum": "'


class Head(NamedTuple):
    """The end of a ledger: its count of lines, its size and CRC-32, and its last line with that line's checksum."""

    number: int = 0
    size: int = 0
    crc: int = 0
    stamp: str = ""
    line: str = ""

    def after(self, line: str) -> "Head":
        data, stamp = f"{line}\n".encode(), line.rpartition(_SUM)[2].removesuffix('"}')
        return Head(self.number + 1, self.size + len(data), zlib.crc32(data, self.crc), stamp, line)


def line_for(entry: Entry, head: Head) -> str:
    body = json.dumps(entry)[:-1]
    return f'{body}{_SUM}{_checksum(head, body)}"}}'


def follows(line: str, head: Head) -> bool:
    """Whether a line is as it was written, and was written after that one."""
    body, _, rest = line.rpartition(_SUM)
    return line.isascii() and rest == f'{_checksum(head, body)}"}}'


def _checksum(head: Head, body: str) -> str:
    return hashlib.sha256(f"{head.stamp}{body}".encode()).hexdigest()[:12]


class LedgerCopy:
    """The engine's copy of the ledger of one archive, which is named as in rules.csv."""

    def __init__(self, engine: Engine, archive: str) -> None:
        self.engine, self.archive = engine, archive
        self._own = f"{_LINES} WHERE archive = {literal(archive)}"

    @property
    def head(self) -> Head:
        return heads(self.engine).get(self.archive, Head())

    def lines(self, start: int = 0) -> list[str]:
        """Those that end after the byte `start`."""
        if (newest := self.engine.remembered.get(f"{_LINES} {self.archive}")) and newest[0] == start:
            return [head.line for head in newest[1]]
        return [
            line for (line,) in self.engine.rows(f"SELECT line FROM {self._own} AND size > {start} ORDER BY number")
        ]

    def record(self, entries: Sequence[Entry]) -> None:
        head, added = self.head, list[Head]()
        if entries and not head.number:
            entries = [{"event": "start", "format": FORMAT}, *entries]
        # The lines that the archive's ledger is about to ask for, with the byte at which they start.
        self.engine.remembered[f"{_LINES} {self.archive}"] = head.size, added
        for entry in entries:
            added.append(head := head.after(line_for(entry, head)))
        self._insert(added)

    def become(self, lines: Iterable[str], *, shared: int) -> None:
        """Take the archive's lines in place of these. The first `shared` are the same."""
        head, all_heads = Head(), []
        self.engine.remembered.pop(f"{_LINES} {self.archive}", None)
        for line in lines:
            all_heads.append(head := head.after(line))
        self.engine.execute(f"DELETE FROM {self._own} AND number > {shared}")
        self._insert(all_heads[shared:])
        heads(self.engine)[self.archive] = head

    def _insert(self, added: Sequence[Head]) -> None:
        if added:
            heads(self.engine)[self.archive] = added[-1]
            self.engine.insert(_LINES, [{"archive": self.archive, **head._asdict()} for head in added])


def heads(engine: Engine) -> dict[str, Head]:
    """The end of each ledger, by its archive."""
    if _LINES not in engine.remembered:
        last = f"SELECT archive, max(number) AS number FROM {_LINES} GROUP BY archive"
        found = engine.rows(f"FROM {_LINES} SEMI JOIN ({last}) USING (archive, number)")
        engine.remembered[_LINES] = {archive: Head(*head) for archive, *head in found}
    known: dict[str, Head] = engine.remembered[_LINES]
    return known


def stamps_of(engine: Engine, archives: Collection[str]) -> list[str]:
    """The checksums that these ledgers now end with, or else any others. A target's token has room for three."""
    known = heads(engine)
    return [known[archive].stamp for archive in sorted(known.keys() & archives or known)][:3]


def covers(engine: Engine, token: str, archive: str | None = None, since: int = 0) -> bool:
    """Whether this engine's ledgers hold all that those of the engine which published a token held at the time.

    That of `archive` must then have reached the line `since`.
    """
    own, *stamps = token.split(".")
    if not stamps:
        # It is from before there was a ledger, and the first entries list such tokens.
        listing = f"""starts_with(line, '{{"event": "published"') AND contains(line, {literal(f'"{own}"')})"""
        return not since and bool(engine.rows(f"SELECT 1 FROM {_LINES} WHERE {listing} LIMIT 1"))
    recent = f"(archive <> {literal(archive or '')} OR number >= {since})"
    found = engine.rows(f"SELECT stamp FROM {_LINES} WHERE stamp IN ({', '.join(map(literal, stamps))}) AND {recent}")
    return {stamp for (stamp,) in found} == set(stamps)
