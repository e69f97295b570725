"""Receipts for accepted files, and the places in line of failed ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Literal

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.feeds import Feed
from eltkit.project.names import TableName
from eltkit.project.project import Project
from eltkit.project.routing import packed_names
from eltkit.sql.text import among, literal

_RECEIPTS, _FAILURES, _COUNTERS = (f"{SCHEMA}.{name}" for name in ("receipts", "failures", "counters"))


@dataclass(frozen=True)
class Receipt:
    """`name` is the canonical name, and `file` the one it came under. `place` is its turn among all files.

    `original` names the file that these rows were set aside from, whose `file_id` they share.
    """

    feed: str
    name: str
    file: str
    digest: str
    file_id: int
    place: int
    rows: int
    rejected: int
    original: str | None = None
    # The name of the file that took its bad rows.
    rejects: str | None = None
    state: Literal["live", "replaced", "unloaded"] = "live"
    archived: bool = False
    serial: int = 0


@dataclass(frozen=True)
class Failure:
    """It is `open` until a file of this name is accepted."""

    place: int
    open: bool


def last_numbers(engine: Engine) -> tuple[int, int]:
    """The last `file_id` and the last place that were given out."""
    if _COUNTERS not in engine.remembered:
        engine.remembered[_COUNTERS] = engine.rows(f"SELECT file_id, place FROM {_COUNTERS}")[0]
    file_id, place = engine.remembered[_COUNTERS]
    return file_id, place


def set_last_numbers(engine: Engine, file_id: int, place: int) -> None:
    if (file_id, place) != last_numbers(engine):
        engine.execute(f"UPDATE {_COUNTERS} SET file_id = {file_id}, place = {place}")
        engine.remembered[_COUNTERS] = file_id, place


class Receipts:
    """One table's. They go by table, not by feed, so that renaming a feed can't load a file again."""

    def __init__(self, engine: Engine, table: TableName, other_feeds: Collection[str] = ()) -> None:
        self.engine, self.table = engine, table
        self._own = f"tbl = {literal(table.id)}"
        self._others = _among_texts("feed", other_feeds)

    def _find(self, condition: str) -> list[Receipt]:
        if self.table.id not in self._last_serials:
            return []
        return sorted(
            self._select(f"{self._own} AND state = 'live' AND {condition}"), key=lambda receipt: receipt.serial
        )

    def _select(self, condition: str) -> list[Receipt]:
        columns = ", ".join(field.name for field in fields(Receipt))
        return [Receipt(*row) for row in self.engine.rows(f"SELECT {columns} FROM {_RECEIPTS} WHERE {condition}")]

    @property
    def _last_serials(self) -> dict[str, int]:
        """By table, for those that have receipts."""
        if _RECEIPTS not in self.engine.remembered:
            query = f"SELECT tbl, max(serial) FROM {_RECEIPTS} GROUP BY tbl"
            self.engine.remembered[_RECEIPTS] = dict(self.engine.rows(query))
        serials: dict[str, int] = self.engine.remembered[_RECEIPTS]
        return serials

    def named(self, names: Collection[str]) -> list[Receipt]:
        """The live receipts under these canonical names, oldest first."""
        return self._find(f"{_among_texts('name', names)} AND NOT {self._others}")

    def of_file(self, name: str) -> list[Receipt]:
        """Those with this canonical name or, failing that, those that came under it, packed or not."""
        came_as = f"{_among_texts('file', packed_names(name))} AND original IS NULL AND NOT {self._others}"
        return [receipt for receipt in self.named([name]) if not receipt.original] or self._find(came_as)

    def set_aside_in(self, rejects: str) -> Receipt | None:
        """The last load to have put bad rows in a file of this name, whatever its table and state."""
        found = self._select(f"rejects = {literal(rejects)}")
        return max(found, key=lambda receipt: receipt.file_id, default=None)

    def count_set_aside(self, original: Receipt, rejects: str) -> int:
        """How many rows of a load were put in a file of this name, by all the feeds that share it."""
        written = self._select(f"place = {original.place} AND rejects = {literal(rejects)}")
        return sum(receipt.rejected for receipt in written) or original.rejected

    def with_content(self, digests: Collection[str]) -> list[Receipt]:
        return self._find(f"{_among_texts('digest', digests)} AND rows > 0 AND NOT {self._others}")

    def with_ids(self, file_ids: Iterable[int]) -> list[Receipt]:
        return self._find(f"{among('file_id', file_ids)} AND original IS NULL")

    def after(self, place: int) -> list[Receipt]:
        return self._find(f"place > {place}")

    def is_awaited(self, rejects: str, place: int) -> bool:
        """Whether a load other than the one at `place` has rows in a file of this name, that have yet to join it."""
        owner = self.set_aside_in(rejects)
        if not owner or owner.state != "live" or owner.place == place:
            return False
        return not self._select(f"place = {owner.place} AND {_among_texts('file', packed_names(rejects))}")

    def unarchived(self) -> list[Receipt]:
        return self._find("NOT archived")

    def mentioning(self, text: str) -> list[Receipt]:
        """Those of the files that have this in their names."""
        return self._find(f"contains(file, {literal(text)})")

    def has_any_from(self, feed: str) -> bool:
        own = f"{self._own} AND state = 'live' AND feed = {literal(feed)}"
        return bool(self.engine.value(f"SELECT EXISTS (FROM {_RECEIPTS} WHERE {own})"))

    def live_names(self) -> list[str]:
        return [receipt.name for receipt in self._find("original IS NULL")]

    def add(self, receipts: list[Receipt]) -> None:
        last = self._last_serials.get(self.table.id, 0)
        rows = [vars(receipt) | {"tbl": self.table.id, "serial": at} for at, receipt in enumerate(receipts, last + 1)]
        self.engine.insert(_RECEIPTS, rows)
        self._last_serials[self.table.id] = last + len(rows)

    def withdraw(self, file_ids: Collection[int], state: Literal["replaced", "unloaded"]) -> None:
        self.engine.execute(
            f"UPDATE {_RECEIPTS} SET state = '{state}' WHERE {self._own} AND {among('file_id', file_ids)}"
        )

    def mark_archived(self, files: Collection[str]) -> None:
        waiting = f"{self._own} AND NOT archived AND {_among_texts('file', files)}"
        self.engine.execute(f"UPDATE {_RECEIPTS} SET archived = true WHERE {waiting}")

    def failures(self) -> dict[str, Failure]:
        if _FAILURES not in self.engine.remembered:
            tables = defaultdict[str, dict[str, Failure]](dict)
            for table, name, place, open in self.engine.rows(f"SELECT tbl, name, place, open FROM {_FAILURES}"):
                tables[table][name] = Failure(place, open)
            self.engine.remembered[_FAILURES] = tables
        return dict(self.engine.remembered[_FAILURES][self.table.id])

    def set_failures(self, failures: dict[str, Failure | None]) -> None:
        if failures:
            self.engine.execute(f"DELETE FROM {_FAILURES} WHERE {self._own} AND {_among_texts('name', failures)}")
            rows = [vars(kept) | {"tbl": self.table.id, "name": name} for name, kept in failures.items() if kept]
            self.engine.insert(_FAILURES, rows)
            self.engine.remembered.pop(_FAILURES, None)

    def forget_all(self) -> None:
        self.engine.execute(*(f"DELETE FROM {table} WHERE {self._own}" for table in (_RECEIPTS, _FAILURES)))
        self.engine.remembered.clear()


def _among_texts(column: str, texts: Collection[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, texts))})" if texts else "false"


def receipts_of(project: Project, engine: Engine, feed: Feed) -> Receipts:
    table = project.table(feed)
    sharing = [name for name in project.scope.feeds.get(table.id, ()) if name != feed.name]
    return Receipts(engine, table, sharing)
