"""Receipts for accepted files, and the places in line of failed ones. Each change to them is an entry of the ledger."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any, Literal

from eltkit.engine.engine import Engine
from eltkit.engine.ledger import LedgerCopy
from eltkit.engine.migrations import SCHEMA
from eltkit.engine.state import LoadState
from eltkit.project.addresses import displayed, scheme_of
from eltkit.project.feeds import Feed
from eltkit.project.names import TableName
from eltkit.project.project import Project
from eltkit.project.routing import packed_names
from eltkit.sql.staging import LoadStamp
from eltkit.sql.text import among, literal

_RECEIPTS, _FAILURES, _COUNTERS = (f"{SCHEMA}.{name}" for name in ("receipts", "failures", "counters"))


@dataclass(frozen=True)
class Receipt:
    """The record of one load: one file, accepted by one feed.

    `name` is the canonical name, and `file` the one that it came under. `place` numbers it among all that have come.
    `original` names the file that these rows were set aside from, whose `file_id` and `place` they share.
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
    # Its number among the table's loads, in the order of their commits.
    serial: int = 0
    # Where it stands among files whose names don't decide: at its place, or at that of the file which it corrects.
    turn: int = 0
    # Whether it goes by its turn whatever its name says, and whether it goes before the others of that turn.
    forced: bool = False
    superseded: bool = False
    # The same number for all the files of one delivery.
    delivery: int | None = None
    # In UTC. A late file's versions must start before those of later files, and `starts` is then that earlier time.
    loaded_at: str | None = None
    starts: str | None = None
    # Where the archive has the file, and the hash of that copy once rows have been erased from it.
    path: str | None = None
    rewritten: str | None = None
    # Whether that copy has been through the feed's `pre` scripts already.
    shaped: bool = False
    # The positions of the records that were set aside. None if they were only counted.
    set_aside: Sequence[int] | None = None
    # For rows that were set aside, the name that their file came under.
    came_as: str | None = None
    # Where hooks shape the rows, a fingerprint of those that they gave.
    fingerprint: str | None = None
    # Where records were set aside, the sum of the others' positions. It shows whether a script has moved them since.
    line_sum: int | None = None

    @property
    def stamp(self) -> LoadStamp:
        return LoadStamp(self.file_id, datetime.fromisoformat(self.starts or self.loaded_at or ""))

    def to_entry(self) -> dict[str, Any]:
        """Its fields as the ledger has them, without those that have their usual values."""
        return {name: value for name, value in vars(self).items() if value != _USUAL.get(name, MISSING)}


_USUAL = {field.name: field.default for field in fields(Receipt)}


@dataclass(frozen=True)
class Failure:
    """The place in line of a failed file. It is `open` until a file of this name is accepted."""

    place: int
    open: bool


def last_numbers(engine: Engine) -> tuple[int, int]:
    """The last `file_id` and the last place that were given out."""
    if _COUNTERS not in engine.remembered:
        engine.remembered[_COUNTERS] = engine.rows(f"SELECT max(file_id), max(place) FROM {_COUNTERS}")[0]
    file_id, place = engine.remembered[_COUNTERS]
    return file_id, place


def set_last_numbers(engine: Engine, file_id: int, place: int) -> None:
    def store(engine: Engine) -> None:
        if engine.has_old_snapshot:
            # An update would clash with those since. Here the numbers only rise, and the highest count.
            engine.execute(f"INSERT INTO {_COUNTERS} VALUES ({file_id}, {place})")
        else:
            engine.execute(f"UPDATE {_COUNTERS} SET file_id = {file_id}, place = {place}")
        engine.remembered[_COUNTERS] = file_id, place

    if (file_id, place) != last_numbers(engine):
        engine.in_turn(store)
        engine.remembered[_COUNTERS] = file_id, place


def compact_numbers(engine: Engine) -> None:
    """Leave one row of those that drafts have added."""
    file_id, place = last_numbers(engine)
    with engine.transaction():
        engine.execute(f"DELETE FROM {_COUNTERS}", f"INSERT INTO {_COUNTERS} VALUES ({file_id}, {place})")


def mark_archived(engine: Engine, files: Mapping[TableName, Collection[str]]) -> None:
    """Note that these files of each table have been moved to the archive."""
    moved = [f"tbl = {literal(table.id)} AND {_among_texts('file', names)}" for table, names in files.items() if names]
    if moved:
        engine.execute(f"UPDATE {_RECEIPTS} SET archived = true WHERE NOT archived AND ({' OR '.join(moved)})")
    for table, names in files.items():
        if (known := engine.remembered.get(key := f"{_RECEIPTS} {table.id}")) is not None:
            gone = set(names)
            engine.remembered[key] = [replace(own, archived=True) if own.file in gone else own for own in known]


def tables_with_unarchived(engine: Engine) -> set[str]:
    """The ids of the tables that have a live load whose file is not known to have been moved."""
    return {id for (id,) in engine.rows(f"SELECT DISTINCT tbl FROM {_RECEIPTS} WHERE NOT archived AND state = 'live'")}


class Receipts:
    """The receipts of one table. Of the feeds that fill it, the first is its `owner`, whose archive has the ledger."""

    def __init__(self, engine: Engine, table: TableName, owner: Feed, other_feeds: Collection[str] = ()) -> None:
        self.engine, self.table, self.owner = engine, table, owner
        self._own = f"tbl = {literal(table.id)}"
        self._other_feeds, self._others = other_feeds, _among_texts("feed", other_feeds)

    def lend_to(self, draft: Engine, numbers: tuple[int, int]) -> None:
        """Tell a draft of this table what is known, and the `last_numbers` that it is to expect at its turn."""
        id = self.table.id
        draft.remembered[_COUNTERS] = numbers
        draft.remembered[_RECEIPTS] = {id: self.last_serial} if self.last_serial else {}
        draft.remembered[_FAILURES] = failures = {id: self.failures()}

        def take_back(main: Engine) -> None:
            self._changed()
            self._last_serials.update(draft.remembered[_RECEIPTS])
            if draft.remembered.get(_FAILURES) is not failures:
                main.remembered.pop(_FAILURES, None)

        draft.in_turn(take_back)

    def record(self, event: str, *details: Mapping[str, Any]) -> None:
        """Add an entry to the ledger for each of `details`."""
        self.engine.in_turn(partial(self._record, event, details))

    def _record(self, event: str, details: Sequence[Mapping[str, Any]], engine: Engine) -> None:
        state, ledger = engine.state(self.table).load, LedgerCopy(engine, archive_of(self.owner))
        if state.borrowed or not details:
            return
        entries = [{"event": event, **table_entry(self.owner), **own} for own in details]
        if not state.archive:
            engine.state(self.table, change=True)
            state.archive, state.begun = ledger.archive, max(ledger.head.number, 1) + 1
            entries.insert(0, {"event": "begin", **table_entry(self.owner)})
        ledger.record(entries)

    def all(self) -> list[Receipt]:
        """Live or not, oldest first."""
        return sorted(self._select(self._own), key=lambda receipt: receipt.serial) if self.last_serial else []

    def live(self) -> list[Receipt]:
        """Oldest first."""
        if (key := f"{_RECEIPTS} {self.table.id}") not in self.engine.remembered:
            self.engine.remembered[key] = self._find("true")
        kept: list[Receipt] = self.engine.remembered[key]
        return kept

    def _changed(self) -> None:
        self.engine.remembered.pop(f"{_RECEIPTS} {self.table.id}", None)

    @property
    def last_serial(self) -> int:
        return self._last_serials.get(self.table.id, 0)

    def _find(self, condition: str) -> list[Receipt]:
        if self.table.id not in self._last_serials:
            return []
        return sorted(
            self._select(f"{self._own} AND state = 'live' AND {condition}"), key=lambda receipt: receipt.serial
        )

    def _select(self, condition: str) -> list[Receipt]:
        # Naming so many columns would take longer than the query does.
        found = self.engine.connection.execute(f"SELECT * EXCLUDE (tbl) FROM {_RECEIPTS} WHERE {condition}")
        names = [name for name, *_ in found.description]
        in_order = itemgetter(*(names.index(own.name) for own in fields(Receipt)))
        return [Receipt(*in_order(row)) for row in found.fetchall()]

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
        if (known := self.engine.remembered.get(f"{_RECEIPTS} {self.table.id}")) is not None:
            wanted = set(names)
            return [own for own in known if own.name in wanted and own.feed not in self._other_feeds]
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

    def is_awaited(self, rejects: str, place: int, going: Collection[Receipt]) -> bool:
        """Whether a load other than the one at `place` has rows in a file of this name, that have yet to join it."""
        owner = self.set_aside_in(rejects)
        if not owner or owner.state != "live" or owner.place == place or owner in going:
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

    def add(self, receipts: Sequence[Receipt]) -> None:
        """Their serials must follow `last_serial`."""
        self._insert(receipts)
        self.record("load", *(receipt.to_entry() for receipt in receipts))
        if (kept := self.engine.remembered.get(f"{_RECEIPTS} {self.table.id}")) is not None:
            self.engine.remembered[f"{_RECEIPTS} {self.table.id}"] = [*kept, *receipts]

    def _insert(self, receipts: Sequence[Receipt]) -> None:
        """Every change to the receipts ends here, so this is where what was worked out from them is forgotten."""
        if self.engine.state(self.table).load.newest:
            self.engine.state(self.table, change=True).load.newest = None
        if receipts:
            self._last_serials[self.table.id] = max(self.last_serial, *(receipt.serial for receipt in receipts))
            self.engine.insert(_RECEIPTS, [vars(receipt) | {"tbl": self.table.id} for receipt in receipts])

    def withdraw(self, file_ids: Collection[int], state: Literal["replaced", "unloaded"]) -> None:
        gone = self._find(among("file_id", file_ids))
        self.amend("replace" if state == "replaced" else "unload", [(receipt, {"state": state}) for receipt in gone])

    def amend(self, event: str, changes: Sequence[tuple[Receipt, Mapping[str, Any]]]) -> None:
        """Give receipts other values for some of their fields."""
        self.engine.execute(
            f"DELETE FROM {_RECEIPTS} WHERE {self._own} AND {among('serial', (own.serial for own, _ in changes))}"
        )
        self._insert([replace(receipt, **values) for receipt, values in changes])
        self._changed()
        self.record(event, *({"serial": own.serial, "file": own.file, **values} for own, values in changes))

    def become(self, receipts: Sequence[Receipt], failures: Mapping[str, Failure]) -> None:
        """Take these in place of all that the table has, with no entry in the ledger."""
        self.engine.execute(*(f"DELETE FROM {table} WHERE {self._own}" for table in (_RECEIPTS, _FAILURES)))
        self._last_serials.pop(self.table.id, None)
        self._insert(receipts)
        self._changed()
        self._store_failures(failures)

    def note_edit(self, by: str | None) -> None:
        """Record who has changed the table in a way that a replay would undo, or that no such change remains."""
        if bool(by) != bool(self.engine.state(self.table).load.edited_by):
            self.engine.state(self.table, change=True).load.edited_by = by
            self.record("edit", {"by": by})

    def failures(self) -> dict[str, Failure]:
        if _FAILURES not in self.engine.remembered:
            tables = defaultdict[str, dict[str, Failure]](dict)
            for table, name, place, open in self.engine.rows(f"SELECT tbl, name, place, open FROM {_FAILURES}"):
                tables[table][name] = Failure(place, open)
            self.engine.remembered[_FAILURES] = tables
        return dict(self.engine.remembered[_FAILURES][self.table.id])

    def set_failures(self, failures: Mapping[str, Failure | None]) -> None:
        before = self.failures()
        if changes := {name: failure for name, failure in failures.items() if failure != before.get(name)}:
            self.engine.execute(f"DELETE FROM {_FAILURES} WHERE {self._own} AND {_among_texts('name', changes)}")
            self._store_failures(changes)
            self.record("hold", *({"name": name, **(vars(own) if own else {})} for name, own in changes.items()))

    def _store_failures(self, failures: Mapping[str, Failure | None]) -> None:
        rows = [vars(kept) | {"tbl": self.table.id, "name": name} for name, kept in failures.items() if kept]
        self.engine.insert(_FAILURES, rows)
        self.engine.remembered.pop(_FAILURES, None)

    def forget_all(self) -> None:
        """The table is no more, and any that gets its name begins afresh."""
        self.become([], {})
        self.record("begin", {})
        self.engine.state(self.table, change=True).load = LoadState()


def _among_texts(column: str, texts: Collection[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, texts))})" if texts else "false"


def tables_with_receipts(engine: Engine) -> dict[str, list[str]]:
    """The names of the feeds that have live receipts in each table, by the table's id."""
    return dict(engine.rows(f"SELECT tbl, list(DISTINCT feed) FROM {_RECEIPTS} WHERE state = 'live' GROUP BY tbl"))


def archive_of(feed: Feed) -> str:
    """The one spelling of a feed's archive."""
    return displayed(feed.archive).rstrip("/") if scheme_of(feed.archive) else os.path.normpath(feed.archive)


def table_entry(feed: Feed) -> dict[str, str]:
    """A feed's table as the ledger names it. The engine's own schema is left out, since another's may differ."""
    return {"table": feed.table, **({"schema": feed.schema} if feed.schema else {})}


def feeds_of(project: Project, feed: Feed) -> list[Feed]:
    """The feeds that fill this one's table."""
    return [project.feeds[name] for name in project.scope.feeds.get(project.table(feed).id, ())] or [feed]


def receipts_of(project: Project, engine: Engine, feed: Feed) -> Receipts:
    filling = feeds_of(project, feed)
    return Receipts(engine, project.table(feed), filling[0], [own.name for own in filling if own.name != feed.name])
