"""What a strategy is given, and what it yields: rows gone and rows to write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from eltkit.project.names import FILE_ID
from eltkit.project.strategy import Strategy
from eltkit.sql import conversions
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import literal, quote, same_key
from eltkit.sql.types import Column

DELTA = 'temp."#delta"'
MISSING = 'temp."#missing"'


@dataclass(frozen=True)
class Plan:
    """After `steps`, `gone` selects the rowids to delete and `rows` the rows to add.

    `counts` gives, for each file, the rows inserted, updated and deleted. `gone` is None if no row goes.
    """

    steps: Sequence[str]
    counts: str
    gone: str | None
    rows: str


@dataclass(frozen=True)
class Load:
    """Staged rows and the table that they meet. `stored` is that table's columns, less eltkit's own."""

    staged: Staged
    table: str
    stored: Sequence[Column]
    observations: str
    now: datetime
    next_id: int

    @property
    def strategy(self) -> Strategy:
        return self.staged.strategy

    @property
    def key(self) -> tuple[str, ...]:
        return self.staged.key

    @property
    def given(self) -> list[str]:
        """The columns that this load speaks for. A replace speaks for all, as NULL where it lacks them."""
        staged = {name.lower() for name in self.staged.names}
        return [name for name, _ in self.stored if name.lower() in staged or self.strategy.mode == "replace"]

    @property
    def compared(self) -> list[str]:
        return [name for name in self.given if name.lower() not in map(str.lower, self.key)]

    @property
    def written(self) -> list[str]:
        return [*(name for name, _ in self.stored), *[FILE_ID] * self.staged.from_files]

    @property
    def rows(self) -> str:
        """The staged rows in the table's types, with the file of each as `#file`."""
        types = {name.lower(): type for name, type in self.staged.columns}
        columns = [
            f"{conversions.between(types[name.lower()], type).value(quote(name))} AS {quote(name)}"
            if name.lower() in types
            else f"NULL::{type} AS {quote(name)}"
            for name, type in self.stored
        ]
        columns += [*[FILE_ID] * self.staged.from_files, f'{self.staged.file} AS "#file"']
        return f"(SELECT {', '.join(columns)} FROM {STAGED} WHERE {self.staged.where})"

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
        """Strictly later for each file."""
        return f"({literal(self.now)}::TIMESTAMP + to_microseconds({file} - {self.first_file}))"

    def find_missing(self, stored_rows: str) -> str:
        """Fills MISSING with those of `stored_rows` that the load lacks, if that means they are gone."""
        found = f'SELECT t."#row" FROM {stored_rows} t'
        lacking = f"ANTI JOIN {self.rows} s ON {same_key(self.key)}" if self.strategy.deletes else "WHERE false"
        return f"CREATE OR REPLACE TEMP TABLE {MISSING} AS {found} {lacking}"

    def counts(self, inserted: str, updated: str, source: str = DELTA) -> str:
        return (
            f'SELECT "#file", {inserted}, {updated}, 0 FROM {source} GROUP BY "#file" '
            f"UNION ALL SELECT {self.first_file}, 0, 0, count(*) FROM {MISSING}"
        )
