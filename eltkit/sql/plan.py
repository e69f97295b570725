"""What a strategy is given, and what it yields: rows gone and rows to write."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from eltkit.project.names import FILE_ID
from eltkit.project.strategy import Strategy
from eltkit.sql import conversions, positions
from eltkit.sql.deleting import DELETES, ORDER
from eltkit.sql.exact import differs, differs_from_previous
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import all_of, listed, literal, nth, quote, same_key
from eltkit.sql.types import TEXT, Column

DELTA = 'temp."#delta"'
MISSING = 'temp."#missing"'
_ASTRAY, _MET = 'temp."#astray"', 'temp."#met"'


class Stretch(NamedTuple):
    """The positions of some staged rows, and those of the stored rows among which their partners probably are."""

    staged: range
    stored: range


@dataclass(frozen=True)
class Plan:
    """The SQL that a strategy yields.

    After `steps`, `gone` selects the positions to delete and `rows` the rows to add.

    `counts` gives, for each file, the rows inserted, updated and deleted. `gone` is None if no row goes.
    Where records may delete, `unchanged` gives each file's count of those that change nothing.
    If the counts `tell_all`, no row comes that they leave out, and none goes but as updated or deleted.
    """

    steps: Sequence[str]
    counts: str
    gone: str | None
    rows: str
    unchanged: str | None = None
    tell_all: bool = False


@dataclass(frozen=True)
class Load:
    """Staged rows and the table that they meet. `stored` is that table's columns, less eltkit's own."""

    staged: Staged
    table: str
    stored: Sequence[Column]
    observations: str
    now: datetime
    next_id: int
    # Whether a column that the rows lack is NULL in them, as a key is that a JSON record lacks.
    whole: bool = False
    # In how many shares of their keys the rows meet the stored ones. A join holds one side of its share in memory.
    shares: int = 1
    # If there are any, the rows meet in these first, and only those that are left over meet in shares.
    stretches: Sequence[Stretch] = ()
    # Whether `find_met` has been run for the staged rows, so that no other stored row need be read.
    has_met: bool = False

    @property
    def strategy(self) -> Strategy:
        return self.staged.strategy

    @property
    def key(self) -> tuple[str, ...]:
        return self.staged.key

    @property
    def numbered(self) -> str:
        """The stored rows, each with its position as `#row`."""
        return positions.numbered(self.table, [name for name, _ in self.stored])

    @property
    def given(self) -> list[str]:
        """The columns that this load speaks for. A replace speaks for all, as NULL where it lacks them."""
        staged, whole = {name.lower() for name in self.staged.names}, self.whole or self.strategy.mode == "replace"
        return [name for name, _ in self.stored if whole or name.lower() in staged]

    @property
    def compared(self) -> list[Column]:
        """A model's key may have a collation, under which it matches a stored key that is spelt in another way."""
        key = {name.lower() for name in self.key}
        respelt = set() if self.staged.from_files else {name for name, type in self.stored if type == TEXT}
        return self.typed(name for name in self.telling if name.lower() not in key or name in respelt)

    @property
    def telling(self) -> list[str]:
        """The given columns, less those that only say where a row came from."""
        uncompared = {name.lower() for name in self.strategy.uncompared}
        return [name for name in self.given if name.lower() not in uncompared]

    def typed(self, names: Iterable[str]) -> list[Column]:
        """The columns of these names. Those that eltkit adds get no type, since plain comparison is exact for them."""
        types = {name.lower(): type for name, type in self.stored}
        return [Column(name, types.get(name.lower(), "")) for name in names]

    @property
    def written(self) -> list[str]:
        return [*(name for name, _ in self.stored), *([FILE_ID] if self.staged.from_files else [])]

    @property
    def rows(self) -> str:
        """The staged rows in the table's types, with the file of each as `#file`."""
        return self.rows_where(None)

    def rows_where(self, placed: str | None, *, numbered: bool = False) -> str:
        """Those of the `rows` whose position, `#row`, meets a condition. If they are `numbered`, they keep it."""
        types = {name.lower(): type for name, type in self.staged.columns}
        columns = [
            f"{conversions.between(types[name.lower()], type).value(quote(name))} AS {quote(name)}"
            if name.lower() in types
            else f"NULL::{type} AS {quote(name)}"
            for name, type in self.stored
        ]
        if list(self.stored) == list(self.staged.columns):
            # It is in most of a load's statements, and each name takes time to plan.
            columns = [listed(self.staged.names)]
        if self.staged.from_files:
            columns.append(f"{self.staged.file_id} AS {FILE_ID}")
        if self.strategy.deleted_when:
            columns += [DELETES, ORDER]
        columns += [f'{self.staged.file} AS "#file"', *(['"#row"'] if numbered else [])]
        source = f"(FROM {positions.numbered(STAGED, self.staged.names)} WHERE {placed})" if placed else STAGED
        rows = f"(SELECT {', '.join(columns)} FROM {source} WHERE {self.staged.where})"
        return f"(FROM {rows} WHERE {self.staged.only})" if self.staged.only else rows

    @property
    def merged(self) -> str:
        """The columns of staged row `s`, with those that it doesn't speak for kept from stored row `t`."""
        kept = {name for name, _ in self.stored} - set(self.given)
        return ", ".join(f"{'t' if name in kept else 's'}.{quote(name)}" for name in self.written)

    def moment(self, alias: str) -> str:
        """What orders the rows of one key, once they have the table's types."""
        return replace(self.staged, columns=tuple(self.stored)).moment(alias)

    @property
    def first_file(self) -> int:
        return min(self.staged.files or [0])

    def load_time(self, file: str) -> str:
        """The time at which the versions of the file with this number start."""
        times = [self.staged.stamps[own].time for own in self.staged.files or ()] or [self.now]
        return nth(f"{file} - {self.first_file}", map(literal, times), "TIMESTAMP")

    def overwrites(self, recency: str = ">=") -> str:
        """True if staged row `s` takes the place of stored row `t`."""
        return all_of([differs(self.compared), self._may_overwrite(recency)])

    def _may_overwrite(self, recency: str) -> str:
        if self.strategy.mode == "insert_new":
            return "false"
        # A table model equals its query, whatever it held before.
        if self.strategy.updated_at and (self.staged.from_files or self.strategy.mode != "replace"):
            return f"coalesce({self.moment('s')} {recency} {self.moment('t')}, true)"
        return "true"

    def meeting(self, rows: str, stored_rows: str) -> str:
        """A query for the positions of the stored rows that have the keys of `rows`. It reads no other column."""
        return f'SELECT t."#row" FROM {stored_rows} t SEMI JOIN {rows} s ON {same_key(self.key)}'

    def find_met(self, rows: str, stored_rows: str) -> str:
        """A statement that notes those positions for `only_met`, and gives their count."""
        return f"CREATE OR REPLACE TEMP TABLE {_MET} AS {self.meeting(rows, stored_rows)}"

    def find_changes(self, stored_rows: str, tracked: Sequence[Column] = (), carried: Sequence[str] = ()) -> list[str]:
        """Fills DELTA with the staged rows that change their key's row, each with `carried` from the stored one.

        `#row` is the stored row, `#new` marks a key's first row, `#starts` a change in `tracked`, and `#last` the
        row that remains.
        """
        columns = ", ".join(['t."#row"', 's."#file"', self.merged, *(f"t.{name}" for name in carried)])
        new, create = 't."#row" IS NULL', f"CREATE OR REPLACE TEMP TABLE {DELTA} AS"
        if not self.staged.overlap:
            marks = f'{new} AS "#new", {new} OR {differs(tracked)} AS "#starts", true AS "#last"'
            return self._meet(stored_rows, f"SELECT {columns}, {marks}", f"WHERE {new} OR {self.overwrites()}")

        # Each row that isn't outdated meets the one before it, or the stored row if it is the first.
        so_far = f'OVER (PARTITION BY {listed(self.key, "s")} ORDER BY s."#file")'
        newest = f"{self.moment('s')} >= max({self.moment('s')}) {so_far}"
        taken = f"row_number() {so_far} = 1" if self.strategy.mode == "insert_new" else newest
        statement = f"""{create}
WITH taken AS (
  SELECT {columns}, {new} OR {differs(tracked)} AS "#would_start", {new} OR {differs(self.compared)} AS "#would_change"
  {self._joined(self.rows, stored_rows)} WHERE {new} OR {self._may_overwrite(">=")} QUALIFY {taken}
), changes AS (
  SELECT *, row_number() OVER earlier = 1 AS "#first", "#first" AND "#row" IS NULL AS "#new",
    CASE WHEN "#first" THEN "#would_start" ELSE {differs_from_previous(tracked)} END AS "#starts"
  FROM taken WINDOW earlier AS (PARTITION BY {listed(self.key)} ORDER BY "#file")
  QUALIFY CASE WHEN "#first" THEN "#would_change" ELSE {differs_from_previous(self.compared)} END
)
SELECT *, "#file" = max("#file") OVER (PARTITION BY {listed(self.key)}) AS "#last" FROM changes"""
        return [statement]

    def _meet(self, stored_rows: str, select: str, where: str) -> list[str]:
        """Fill DELTA from the join of the staged and the stored rows, a part at a time."""

        def add(at: int, rows: str, stored: str) -> str:
            into = f"INSERT INTO {DELTA}" if at else f"CREATE OR REPLACE TEMP TABLE {DELTA} AS"
            return f"{into}\n{select}\n{self._joined(rows, stored)}\n{where}"

        rows, steps = self.rows, list[str]()
        for staged, stored in self.stretches:
            sides = self.rows_where(_within(staged)), f"(FROM {stored_rows} WHERE {_within(stored)})"
            steps.append(add(len(steps), *sides))
        if steps:
            rows, unmet = _ASTRAY, f'FROM {DELTA} WHERE "#new"'
            own = listed([*self.written, "#file"])
            steps += [f"CREATE OR REPLACE TEMP TABLE {_ASTRAY} AS SELECT {own} {unmet}", f"DELETE {unmet}"]
            steps.append(self.find_met(rows, stored_rows))
            stored_rows = only_met(stored_rows)
        for share in range(self.shares):
            only = f"hash({listed(self.key)}) % {self.shares} = {share}"
            parts = [f"(FROM {side} WHERE {only})" if self.shares > 1 else side for side in (rows, stored_rows)]
            steps.append(add(len(steps), *parts))
        return steps

    def _joined(self, rows: str, stored_rows: str) -> str:
        """The staged rows `s`, each with the stored row `t` that has its key."""
        return f"FROM {rows} s LEFT JOIN {stored_rows} t ON {same_key(self.key)}"

    def changes_plan(self, steps: Sequence[str], rows: str) -> Plan:
        """For steps that fill DELTA and, if the mode deletes, MISSING: the rows that they name go, and `rows` come."""
        gone = f'SELECT "#row" FROM {DELTA} WHERE "#row" IS NOT NULL AND "#last"'
        gone += f" UNION ALL FROM {MISSING}" if self.strategy.deletes else ""
        return Plan(steps, self.counts('"#new"', 'NOT "#new"'), gone, rows)

    def find_missing(self, stored_rows: str) -> str:
        """Fills MISSING with those of `stored_rows` that the load lacks, if that means they are gone."""
        found = f'SELECT t."#row" FROM {stored_rows} t'
        lacking = f"ANTI JOIN {self.rows} s ON {same_key(self.key)}" if self.strategy.deletes else "WHERE false"
        return f"CREATE OR REPLACE TEMP TABLE {MISSING} AS {found} {lacking}"

    def counts(self, inserted: str, updated: str, source: str = DELTA, *, deleted: str = "false") -> str:
        """Count each file's rows that meet the conditions. `count_if` would give NULL if all were NULL."""
        missing = f" UNION ALL SELECT {self.first_file}, 0, 0, count(*) FROM {MISSING}" if self.strategy.deletes else ""
        return (
            f'SELECT "#file", count(*) FILTER ({inserted}), count(*) FILTER ({updated}), count(*) FILTER ({deleted}) '
            f'FROM {source} GROUP BY "#file"{missing}'
        )


def only_met(stored_rows: str) -> str:
    """The engine skips the blocks before the first and after the last, and recent rows are the likeliest to change."""
    return f'(FROM {stored_rows} WHERE "#row" IN (FROM {_MET}))'


def _within(rows: range) -> str:
    return f'"#row" >= {rows.start} AND "#row" < {rows.stop}'
