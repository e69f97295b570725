"""Reading from the archive the rows that have left the engine, a portion at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from eltkit.engine import schema
from eltkit.engine.differences import column_changes
from eltkit.engine.receipts import Receipt
from eltkit.engine.released import RECALLED, FileRows, in_portions, measure
from eltkit.engine.table import Table
from eltkit.errors import ReplayError
from eltkit.load.feed_tables import reading_digest
from eltkit.load.replay import Replay, in_one_transaction
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.profiles import ENGINE_TYPE
from eltkit.results import Difference
from eltkit.session import Session
from eltkit.sql import conversions
from eltkit.sql.text import among, qualified
from eltkit.sql.types import Column


class Recall:
    """The released files of one feed's table. Each gives the very rows that left, or ReplayError is raised."""

    def __init__(self, session: Session, feed: Feed) -> None:
        self.session, self.feed, self.engine = session, feed, session.engine
        self.replay = Replay(session, feed)
        self.table, self.released = self.replay.table, self.replay.table.released

    def copy(self, file_ids: Collection[int], name: TableName) -> None:
        """Commit a table of this name that has these files' rows."""
        in_one_transaction(self.session, [self.feed], lambda: self._read(file_ids, name))

    def take_back(self, file_ids: Collection[int], where: str | None = None) -> None:
        """Put any of these files that have left in the table again or, with `where`, those that have such a row."""

        def work(portion: Sequence[int]) -> None:
            with self.reading(portion) as rows:
                meeting = f"SELECT DISTINCT {FILE_ID} FROM {rows} WHERE ({where}\n)"
                if ids := [file_id for (file_id,) in self.engine.rows(meeting)] if where else portion:
                    self.released.take_back(ids, f"FROM {rows} WHERE {among(FILE_ID, ids)}")

        for portion in in_portions((file.file_id, file.rows) for file in self.released.files(file_ids)):
            in_one_transaction(self.session, [self.feed], partial(work, portion))

    @contextmanager
    def reading(self, file_ids: Collection[int]) -> Iterator[str]:
        """Yields a table that has these files' rows. Call it in a transaction."""
        self._read(file_ids, name := TableName(self.table.name.schema, f"{RECALLED}{self.table.name.name}"))
        yield qualified(name)
        self.engine.drop(name)

    def _read(self, file_ids: Collection[int], name: TableName) -> None:
        engine, files = self.engine, self.released.files(file_ids)
        columns = [Column(*column) for column in engine.state(self.table.name).columns]
        fresh = Table(engine, TableName(name.schema, f"{name.name}:read"), self.feed.strategy, from_files=True)
        fresh.conform([column for column in columns if column.name != FILE_ID], declared=True)
        wanted = {file.file_id for file in files}
        loads = [load for load in self.replay.receipts.live() if load.file_id in wanted]
        _fill(self.replay, fresh, loads)
        alike, read = defaultdict[str, list[FileRows]](list), engine.describe(fresh.sql)
        for file in files:
            alike[file.columns].append(file)
        parts = []
        for own in alike.values():
            then, ids = own[0].typed_columns, [file.file_id for file in own]
            source = f"FROM {fresh.sql} WHERE {among(FILE_ID, ids)}"
            rows = f"(SELECT {conversions.in_types(read, then)} {source})"
            self._require_same(own, rows, loads)
            if self.replay.reader.readings.cover_all_loads:
                parts.append(f"SELECT {conversions.in_types(read, columns)} {source}")
            else:
                # A file gives no column that has been added since it left, and keeps the values of a narrower type.
                parts.append(f"SELECT {conversions.in_types(then, columns)} FROM {rows}")
        if read == columns and all(own[0].typed_columns == columns for own in alike.values()):
            engine.rename(fresh.name, name)
        else:
            engine.create(name, "TABLE", f"AS {' UNION ALL '.join(parts)}")
        self.replay.discard(fresh)

    def _require_same(self, files: Sequence[FileRows], rows: str, loads: Sequence[Receipt]) -> None:
        """Under the same rules only the count is compared, since a hook may give each reading values of its own."""
        digest = reading_digest(self.session.project, self.feed)
        found = {file.file_id: file for file in measure(self.engine, rows, files[0].typed_columns)}
        for file in files:
            now = found.get(file.file_id)
            if not (now and now.rows == file.rows and (file.read_by == digest or file.has_same_rows(now))):
                name = next((load.file for load in loads if load.file_id == file.file_id), f"file {file.file_id}")
                raise ReplayError(
                    f"today's rules or hooks read {name} otherwise than it was stored.",
                    advice=f"Put them back or, to apply them to all files: eltkit reload --select {self.feed.name}",
                )


def _fill(replay: Replay, table: Table, loads: Sequence[Receipt]) -> None:
    try:
        replay.fill(table, loads)
    finally:
        replay.reader.files.drop_copies()


def needs_whole_rows(table: Table) -> bool:
    """Whether a target has adopted rows, from which a file that goes may have to be told by its content."""
    return any(follower.detailed for follower in table.engine.state(table.name).followers.values())


def passes_through(replay: Replay) -> bool:
    """Whether a replay of the whole table must not keep the rows. An engine that has no target to serve keeps them."""
    project, table = replay.session.project, replay.table
    if replay.feed.keep_rows or table.engine.state(table.name).load.borrowed:
        return False
    outputs = (output for output in project.profile.outputs.values() if output.type != ENGINE_TYPE)
    served = any(project.profile.engine_of(output) is project.profile.engine for output in outputs)
    return bool(table.released) or (served and table.engine.state(table.name).load.applied is not None)


def replay_in_portions(replay: Replay, *, reshape: bool, force: bool) -> Difference:
    """Check and measure every live file, and keep none of the rows. If any differs, targets are matched with them all.

    Call it in a transaction. `reshape` and `force` are as for `Replay.rebuild`.
    """
    engine, table, digest = replay.engine, replay.table, reading_digest(replay.session.project, replay.feed)
    if not force:
        replay.refuse_if_edited()
    state, loads = engine.state(table.name), defaultdict[int, list[Receipt]](list)
    for load in replay.ordered():
        loads[load.file_id].append(load)
    candidate, new = replay.candidate(reshape=reshape, retype=True), list[FileRows]()
    for portion in in_portions((file_id, sum(load.rows for load in own)) for file_id, own in loads.items()):
        _fill(replay, candidate, [load for file_id in portion for load in loads[file_id]])
        new += measure(engine, candidate.sql, engine.state(candidate.name).columns, digest)
        engine.create(candidate.name, "TABLE", f"AS FROM {candidate.sql} LIMIT 0")
    replay.files_read = sum(map(len, loads.values()))
    if not reshape and replay.rows_stand_alone:
        replay.require_same_shaping(replay.receipts.live())
    if reshape and not force:
        replay.require_no_loss(candidate)
    exists, columns = bool(engine.kind(table.name)), engine.describe(candidate.sql)
    held = measure(engine, table.sql, state.columns) if exists and state.columns else []
    old = {file.file_id: file for file in (*table.released.files(), *held)}
    same = {file.file_id for file in new if file.has_same_rows(old.get(file.file_id))}
    found = column_changes(engine.describe(table.sql) if exists else columns, columns)
    found.rows_added = sum(file.rows for file in new if file.file_id not in same)
    found.rows_removed = sum(file.rows for file in old.values() if file.file_id not in same)
    if found != Difference() or not exists or state.load.edited_by or engine.describe(table.sql) != columns:
        engine.rename(candidate.name, table.name)
        table.log.begin_afresh()
        schema.remember(engine, table.name, columns, table.strategy, from_files=True)
        held = []
    replay.discard(candidate)
    table.released.clear()
    staying = {file.file_id for file in held}
    table.released.add([file for file in new if file.file_id not in staying])
    replay.note_whole()
    return found
