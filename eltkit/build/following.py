"""A plain table model that follows the change: it works out only the rows that its inputs' changed rows can reach.

Two proofs allow that, and may be used together. Where the query is additive in an input, that input's new rows go
through it by themselves. Any other changed row names partitions of the result, and those are recomputed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import duckdb

from eltkit.build import costs, partition_keys, reading
from eltkit.build.partition_keys import Scope
from eltkit.build.staleness import Fingerprint, Inputs, Staleness
from eltkit.engine import row_changes
from eltkit.engine.build_state import BuildState, Position
from eltkit.engine.engine import Engine
from eltkit.engine.exchange import alike
from eltkit.engine.row_changes import CHANGE, COMING, RowChange, Tally
from eltkit.engine.table import Table
from eltkit.results import ModelResult
from eltkit.sql.analysis.dependencies import PartitionKeys
from eltkit.sql.analysis.plans import Additive, Plan
from eltkit.sql.analysis.substitution import Substitution
from eltkit.sql.exact import unmatched
from eltkit.sql.positions import numbered
from eltkit.sql.text import any_of, listed, qualified, quote
from eltkit.sql.types import FLOATS, Column, is_discrete

# DuckDB splits more rows than this among its threads, so that even a rebuild adds floats up in no fixed order.
_SUMMED_IN_PARTS = 1_000_000
_NO_ANALYSIS = "its SQL can't be analysed"


class WholeRebuildError(Exception):
    """The model can't follow the change, or would gain nothing by it. The text says why."""


@dataclass
class Following:
    """One build of a table model whose inputs are large. `before` is its last build, and `positions` are for this."""

    staleness: Staleness
    name: str
    sql: str
    inputs: Inputs
    before: BuildState
    positions: dict[str, Position]
    keys: PartitionKeys | None = None
    # Whether no change of any input could be followed, so that no log need be kept for it.
    is_hopeless: bool = False
    _changes: dict[str, RowChange] = field(default_factory=dict)
    _additive: Additive | None = None

    def __post_init__(self) -> None:
        self.tables = reading.tables_of(self.staleness, self.inputs)
        self.keys = self.before.partition_keys

    def look_ahead(self, engine: Engine) -> None:
        """Find the partition columns during a whole build that is slow anyhow, so that the next run need not."""
        if max(position.rows for position in self.positions.values()) >= costs.ANALYSED_AHEAD:
            self._find_keys(engine)

    def _shape(self, engine: Engine) -> Fingerprint:
        columns = [(id, engine.state(table).columns) for id, table in self.tables.items()]
        return Fingerprint.of(self.sql, self.inputs.views, columns)

    def _find_keys(self, engine: Engine) -> PartitionKeys:
        shape = self._shape(engine)
        if not self.keys or not shape.matches(self.keys.fingerprint):
            try:
                views, tables = self.inputs.views, self.tables.values()
                self.keys = partition_keys.find_keys(engine, self.sql, views, tables, shape.digest)
            except duckdb.Error:
                self.keys = PartitionKeys(fingerprint=shape.digest)
        return self.keys

    def plan(self, engine: Engine, columns: Sequence[Column]) -> None:
        """Prove that it can follow, outside a transaction, or raise WholeRebuildError. `columns` are its table's."""
        plan = Plan.of(engine.connection, self.sql)
        if not plan or plan.obstacle or self.inputs.roundabout:
            self.is_hopeless = True
            unclear = self.inputs.roundabout and f"it reads {self.inputs.roundabout} in a way that can't be traced"
            raise WholeRebuildError(unclear or (plan and plan.obstacle) or _NO_ANALYSIS)
        self._find_changes(engine)
        additive = plan.additive(max(self._changes, key=lambda id: self.positions[id].rows))
        if additive and additive.tables <= self.tables.keys() and self._combines(additive, columns):
            self._additive = additive
        for id, change in self._changes.items():
            if (change.withdrawn or not self._adds(id)) and id not in (keys := self._find_keys(engine)).keys:
                cause = f"there is no proof of which rows a change in {self._name(id)} reaches"
                raise WholeRebuildError(f"{cause}: {keys.reasons[id]}" if keys.reasons.get(id) else cause)
        if culprit := plan.order_dependence(self._changes):
            raise WholeRebuildError(f"{culprit} depends on the order of its input")

    def _name(self, id: str) -> str:
        return self.staleness.tables[id].name if id in self.staleness.tables else id.removeprefix("/")

    def _adds(self, id: str) -> bool:
        return bool(self._additive and id in self._additive.tables)

    def _find_changes(self, engine: Engine) -> None:
        now, before = self.inputs.versions, self.before.inputs
        for id in (id for id in {**now, **before} if now.get(id) != before.get(id)):
            if id in self.inputs.views:
                raise WholeRebuildError(f"the SQL of {self._name(id)} changed")
            if id not in self.tables:
                raise WholeRebuildError(f"it is not known which rows of {self._name(id)} changed")
            if not (position := self.before.positions.get(id)):
                raise WholeRebuildError("this is its first build from large inputs")
            if not (change := reading.change_since(engine, self.tables[id], reading.MODEL + self.name, position)):
                examples = "as after a replace, an edit in SQL or a very large change"
                raise WholeRebuildError(f"it is not known which rows of {self._name(id)} changed, {examples}")
            self._changes[id] = change
        if self.before.shape != self.shape(engine):
            raise WholeRebuildError("the columns of an input changed")

    def shape(self, engine: Engine) -> str | None:
        """A fingerprint of the query, the views behind it, and the columns of its inputs."""
        return self._shape(engine).digest

    def _combines(self, additive: Additive, columns: Sequence[Column]) -> bool:
        """Whether combining stored and new values gives just what a rebuild could."""
        if additive.combiners is None:
            return True
        in_parts = max(self.positions[id].rows for id in additive.tables) > _SUMMED_IN_PARTS
        return len(columns) == len(additive.combiners) and all(
            is_discrete(type) or bool(combiner and in_parts and type in FLOATS)
            for (_, type), combiner in zip(columns, additive.combiners, strict=True)
        )

    def build(self, table: Table, result: ModelResult) -> None:
        """Bring the table up to date in the open transaction, or undo all of that and raise WholeRebuildError."""
        engine = table.engine
        held, substitution = reading.StagedChanges(engine), Substitution(engine.connection, self.inputs.views)
        try:
            counts, partitions = _Update(self, table, held, substitution).run()
            held.close()
            substitution.close()
        except (WholeRebuildError, duckdb.Error, ValueError) as error:
            if isinstance(error, duckdb.InterruptException):
                raise
            engine.start_over()
            # If the model itself is at fault, the rebuild says so, and at the right line.
            shown = f"its query can't be run on a part of the rows ({type(error).__name__})"
            raise (error if isinstance(error, WholeRebuildError) else WholeRebuildError(shown)) from None
        result.followed = True
        result.inserted, result.deleted, result.partitions = counts.added, counts.withdrawn, partitions or None
        result.rows = (self.before.rows or 0) + counts.added - counts.withdrawn


class _Update:
    """The statements that take a table from its last build to the present one."""

    def __init__(self, plan: Following, table: Table, held: reading.StagedChanges, substitution: Substitution) -> None:
        self.plan, self.table, self.engine, self.held, self.substitution = plan, table, table.engine, held, substitution
        self.columns = [Column(*column) for column in self.engine.state(table.name).columns]
        self.stored = numbered(table.sql, table.names)
        # The partitions that are recomputed, and their count.
        self.scopes: list[Scope] = []
        self.partitions = 0

    def run(self) -> tuple[Tally, int]:
        changes = {id: self._staged(id, change) for id, change in self.plan._changes.items()}
        self._find_scopes(changes)
        parts = [self._recomputed()] if self.scopes else []
        if additive := self.plan._additive:
            parts.append(self._added(additive, changes))
        self.engine.execute(f"CREATE OR REPLACE TEMP TABLE {CHANGE} AS " + " UNION ALL ".join(f"({p})" for p in parts))
        if any(counts := row_changes.tally(self.engine)):
            row_changes.apply(self.table, counts)
            self._check_key()
        self.engine.execute(f"DROP TABLE {CHANGE}")
        return counts, self.partitions

    def _staged(self, id: str, change: RowChange) -> RowChange:
        plan = self.plan
        rows = plan.positions[id].rows
        if not (staged := self.held.stage(plan.tables[id], change, rows - plan.before.positions[id].rows)):
            raise WholeRebuildError(f"the log of {plan._name(id)} lacks some of its changes")
        if not costs.is_small_change(staged[1], rows):
            raise WholeRebuildError(f"so much of {plan._name(id)} changed that a rebuild is cheaper")
        return staged[0]

    def _find_scopes(self, changes: dict[str, RowChange]) -> None:
        reached: dict[tuple[str, ...], list[str]] = {}
        for id, change in changes.items():
            for rows in filter(None, [change.withdrawn, None if self.plan._adds(id) else change.added]):
                assert self.plan.keys
                keys = partition_keys.chosen(self.plan.keys.keys[id])
                reached.setdefault(tuple(keys), []).append(partition_keys.values_of(keys, rows))
        for columns, queries in reached.items():
            values, count = self.held.hold(f"SELECT DISTINCT * FROM ({' UNION ALL '.join(queries)})")
            self.scopes.append(Scope(columns, values))
            self.partitions += count

    def _recomputed(self) -> str:
        """A query for the rows that go from the scopes, and come into them."""
        plan, scopes = self.plan, list(enumerate(self.scopes))
        assert plan.keys
        old, count = self.held.hold(_union(self._outside(own.within(self.stored), at) for at, own in scopes))
        if not costs.is_small_part(count, plan.before.rows or 0):
            raise WholeRebuildError("the change reaches so many of its rows that a rebuild is cheaper")
        queries = []
        for at, scope in scopes:
            narrowed = {id: scope.input_rows(self.engine, plan.tables[id], own) for id, own in plan.keys.keys.items()}
            rows = self._query({id: rows for id, rows in narrowed.items() if rows})
            queries.append(self._outside(scope.within(rows), at))
        return unmatched(old, f"({_union(queries)})", self.columns)

    def _added(self, additive: Additive, changes: dict[str, RowChange]) -> str:
        """A query for what the new rows change outside the scopes."""
        nothing = {id: f"FROM {qualified(self.plan.tables[id])} LIMIT 0" for id in additive.tables}
        rows = self._outside(self._query(nothing | {id: own.added for id, own in changes.items() if id in nothing}))
        names = listed(self.table.names)
        if additive.combiners is None:
            return f'SELECT NULL::BIGINT AS "#row", {names} FROM {rows}'
        new, _ = self.held.hold(f"SELECT {names} FROM {rows}")
        pairs = list(zip(self.columns, additive.combiners, strict=True))
        groups = [name for (name, _), combiner in pairs if not combiner]
        old, _ = self.held.hold(f"FROM {self.stored} t SEMI JOIN {new} s ON {alike(groups)}")
        combined = ", ".join(
            f"{combiner}({quote(name)})::{type}" if combiner else quote(name) for (name, type), combiner in pairs
        )
        both = f'(SELECT * EXCLUDE ("#row") FROM {old} UNION ALL FROM {new})'
        return f"FROM {old} UNION ALL SELECT NULL, {combined} FROM {both}" + (
            f" GROUP BY {listed(groups)}" if groups else ""
        )

    def _outside(self, rows: str, count: int | None = None) -> str:
        """Those of the rows that are in none of the scopes, or of the first `count` of them."""
        for scope in self.scopes[:count]:
            rows = scope.outside(rows)
        return rows

    def _query(self, rows: dict[str, str]) -> str:
        """The model's query as a subquery, with these rows in place of its inputs'."""
        return f"({self.substitution.reading(self.plan.sql, rows)}\n)"

    def _check_key(self) -> None:
        """A rebuild drops exact repeats of a unique_key, and explains any other fault in it."""
        if key := self.engine.state(self.table.name).key:
            rows = f"{self.table.sql} t SEMI JOIN ({COMING}) s ON {alike(key)}"
            lacking = any_of(f"{quote(name)} IS NULL" for name in key)
            if self.engine.rows(
                f"SELECT 1 FROM {rows} GROUP BY {listed(key)} HAVING count(*) > 1 OR {lacking} LIMIT 1"
            ):
                raise WholeRebuildError("its unique_key is repeated or NULL in a new row")


def _union(subqueries: Iterable[str]) -> str:
    return " UNION ALL ".join(f"FROM {rows}" for rows in subqueries)
