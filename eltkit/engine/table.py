"""Writing to a feed's or model's table, with each change logged for those that follow it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from eltkit.engine import checksums, schema
from eltkit.engine.changes import ChangeLog, side_table
from eltkit.engine.engine import Engine
from eltkit.engine.released import ReleasedFiles
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.strategy import Strategy
from eltkit.results import Counts
from eltkit.sql import positions, strategies
from eltkit.sql.history import OBSERVATION_COLUMNS
from eltkit.sql.plan import Load, Plan
from eltkit.sql.staging import STAGED, Staged, create_staged
from eltkit.sql.text import among, listed, qualified, quote
from eltkit.sql.types import Column

# Up to this many rows, a table's keys can be searched in less time than a merge takes to plan.
_SMALL_TABLE = 100_000
# Many rows meet a large table in shares of this size. Each share scans both sides again, so there are only a few.
_SHARE_ROWS, _MOST_SHARES = 2_000_000, 3
# A load counts as a few rows if the table has this many times as many.
_FEW_TO_MANY = 8
# With fewer values, or a smaller share of the rows in their old order, to meet those first would save nothing.
_VALUES_TO_ALIGN, _WORTH_ALIGNING = 30_000_000, 0.7


class Table:
    """A feed's or model's table. All its methods work inside the engine's open transaction."""

    def __init__(self, engine: Engine, name: TableName, strategy: Strategy, *, from_files: bool) -> None:
        self.engine, self.name, self.strategy, self.from_files = engine, name, strategy, from_files
        self.sql = qualified(name)
        self.log, self.released = ChangeLog(engine, name), ReleasedFiles(engine, name)
        self.columns: list[Column] = []
        self._declared = True

    def conform(self, columns: Sequence[Column], *, declared: bool) -> None:
        self._declared = declared
        self.columns = schema.conform(
            self.engine, self.name, columns, self.strategy, from_files=self.from_files, declared=declared
        )
        if self.strategy.mode != "replace" and self.engine.state(self.name).replaced:
            # A replace from before the mode changed must not cost an adopted table its rows.
            self.engine.state(self.name, change=True).replaced = 0

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.engine.state(self.name).columns]

    def count(self) -> int:
        return int(self.engine.value(f"SELECT count(*) FROM {self.sql}"))

    def stage_nothing(self) -> Staged | None:
        """Empty staged rows, for a file that has not even columns. None if the table has none either."""
        if not self.columns:
            return None
        self.engine.execute(create_staged(self.columns, self.strategy))
        return Staged(tuple(self.columns), self.strategy.bound_to([name for name, _ in self.columns]), self.from_files)

    def load_of(self, staged: Staged) -> Load:
        state, observations = self.engine.state(self.name), side_table("observations", self.name)
        # An upsert keeps there the tombstones of its deleted keys.
        remembers = self.strategy.updated_at and (self.strategy.mode == "scd2" or staged.strategy.deleted_when)
        if remembers and not self.engine.kind(observations):
            columns = listed([*(name for name, _ in self.columns), *([FILE_ID] if self.from_files else [])])
            shape = f"AS SELECT {columns}, {OBSERVATION_COLUMNS} FROM {self.sql} LIMIT 0"
            self.engine.create(observations, "TABLE", shape)
        whole = self.from_files and not self._declared
        return Load(staged, self.sql, self.columns, qualified(observations), self.now(), state.last_scd_id + 1, whole)

    def now(self) -> datetime:
        """The time in UTC, or just after the last load if the clock stands still or has been set back."""
        last = datetime.fromisoformat(self.engine.state(self.name).clock)
        return max(datetime.now(UTC).replace(tzinfo=None), last + timedelta(microseconds=1))

    def apply(self, staged: Staged) -> dict[int, Counts]:
        """Apply staged rows, whose repeats are settled. Returns each file's counts, which may lack `unchanged`."""
        load, state = self.load_of(staged), self.engine.state(self.name, change=True)
        stored = self.count()
        coming = self.engine.value(f"SELECT count(*) FROM {STAGED}") if stored > _SMALL_TABLE else 0
        load, meets_nothing = self._narrowed(load, stored, coming)
        plan = strategies.plan(self._in_parts(load, min(stored, coming)), into_empty=meets_nothing)
        self.engine.execute(*plan.steps)
        counts: dict[int, Counts] = defaultdict(Counts)
        for file, inserted, updated, deleted in self.engine.rows(plan.counts):
            counts[file].add(Counts(inserted=inserted, updated=updated, deleted=deleted))
        for file, unchanged in self.engine.rows(plan.unchanged) if plan.unchanged else ():
            counts[file].unchanged = unchanged
        if plan.tell_all and not any(own.updated or own.deleted for own in counts.values()):
            plan = replace(plan, gone=None)
        # The first replace counts even if it changes nothing here: a target may have adopted rows to lose.
        if not (self.strategy.mode == "replace" and not state.replaced) and not self._changes(plan, counts.values()):
            return counts
        going = plan.gone and positions.rows_at(self.sql, self.names, plan.gone)
        self.begin_version(gone=going, added=plan.rows)
        if plan.gone and going:
            self.log.record("gone", going)
            self.engine.execute(*positions.delete_at(self.sql, self.names, plan.gone))
        self.log.record("written" if state.key else "row", plan.rows)
        self.engine.execute(f"INSERT INTO {self.sql} BY NAME {plan.rows}")
        if self.strategy.mode == "replace":
            state.replaced = state.version
        if self.strategy.mode == "scd2":
            scd_id = quote(self.strategy.scd_columns.scd_id)
            state.last_scd_id = max(state.last_scd_id, self.engine.value(f"SELECT max({scd_id}) FROM {self.sql}") or 0)
            if not self.from_files:
                state.clock = str(load.now)
        return counts

    def _in_parts(self, load: Load, rows: int) -> Load:
        """The load, with the parts in which it is to meet the table, if both have so many rows."""
        if rows * len(self.columns) > _VALUES_TO_ALIGN and not load.has_met and strategies.meets_in_parts(load):
            from eltkit.engine.alignment import align

            stretches, met = align(self.engine, load, strategies.current_rows(load))
            if met >= _WORTH_ALIGNING:
                return replace(load, stretches=stretches, shares=self._shares(int(rows * (1 - met))))
        return replace(load, shares=self._shares(rows))

    def _shares(self, rows: int) -> int:
        """Under a collation, which a model's column may have, equal keys may fall into different shares."""
        if (
            rows <= _SHARE_ROWS
            or not self.from_files
            or self.engine.value("SELECT current_setting('default_collation')")
        ):
            return 1
        return min(-(-rows // _SHARE_ROWS), _MOST_SHARES)

    def _narrowed(self, load: Load, stored: int, coming: int) -> tuple[Load, bool]:
        """Look for the keys of a few rows first, which costs a fraction of a merge.

        Returns the load, and whether its rows can go in as into an empty table.
        """
        if not stored or not load.key or load.strategy.deletes or _FEW_TO_MANY * coming > stored:
            return load, not stored
        sides, adds = (load.rows, strategies.current_rows(load)), strategies.only_adds_new_keys(load)
        if stored <= _SMALL_TABLE:
            return load, adds and not self.engine.value(f"SELECT EXISTS ({load.meeting(*sides)})")
        met = self.engine.value(load.find_met(*sides))
        return replace(load, has_met=True), adds and not met

    def _changes(self, plan: Plan, counts: Iterable[Counts]) -> bool:
        if plan.tell_all:
            return any(own.inserted or own.updated or own.deleted for own in counts)
        either = f"EXISTS ({plan.rows})" + (f" OR EXISTS ({plan.gone})" if plan.gone else "")
        return bool(self.engine.value(f"SELECT {either}"))

    def begin_version(self, *, gone: str | None = None, added: str | None = None) -> None:
        """Start a version in which the rows of these queries go and come."""
        checksum = checksums.after(self.engine, self.name, gone=gone, added=added)
        self.log.begin_version()
        checksums.keep(self.engine, self.name, checksum)

    def remove_files(self, file_ids: Sequence[int]) -> int:
        rows = f"FROM {self.sql} WHERE {among(FILE_ID, file_ids)}"
        self.begin_version(gone=rows)
        self.log.record("gone", rows)
        if released := self.released.strike(file_ids):
            self.log.record("gone", f"SELECT unnest({[file.file_id for file in released]}) AS {FILE_ID}")
        return int(self.engine.value(f"DELETE {rows}")) + sum(file.rows for file in released)

    def remove_rows(self, condition: str) -> int:
        """For an appended table. Followers get again just the files that lose a row."""
        rows = f"FROM {self.sql} WHERE {condition}"
        if not (file_ids := [file_id for (file_id,) in self.engine.rows(f"SELECT DISTINCT {FILE_ID} {rows}")]):
            return 0
        self.log.dismiss_optional()
        self.begin_version(gone=rows)
        for operation in ("gone", "written"):
            self.log.record(operation, f"SELECT unnest({file_ids}) AS {FILE_ID}")
        return int(self.engine.value(f"DELETE {rows}"))

    def note_appended(self, file_ids: Sequence[int]) -> None:
        """Log rows that a scan has put straight in the table."""
        self.begin_version(added=f"FROM {self.sql} WHERE {among(FILE_ID, file_ids)}")
        self.log.record("written", f"SELECT unnest({list(file_ids)}) AS {FILE_ID}")

    def note_joined(self, scanned_id: int, file_id: int) -> None:
        """Log rows that a scan has put in the table under `scanned_id`, and that will join an earlier file."""
        rows = f"SELECT * REPLACE ({file_id} AS {FILE_ID}) FROM {self.sql} WHERE {FILE_ID} = {scanned_id}"
        self.begin_version(added=rows)
        self.log.record("row", rows)

    def note_replaced(self) -> None:
        """Record that every row has been replaced."""
        self.log.begin_afresh()
        state = self.engine.state(self.name, change=True)
        state.replaced = state.version if self.strategy.mode == "replace" else 0
