"""`partition_by`: recompute the partitions that changed input rows can reach, and store those that then differ."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import duckdb

from eltkit.build import materialize
from eltkit.build.staleness import Fingerprint, Inputs, Staleness
from eltkit.engine.build_state import BuildState
from eltkit.engine.changes import ChangeLog
from eltkit.engine.engine import Engine
from eltkit.engine.exchange import alike, exchange, key_by
from eltkit.engine.state import ConsumerOffset
from eltkit.engine.table import Table
from eltkit.errors import DataError, plural, suggest
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.results import ModelResult
from eltkit.sql.analysis.dependencies import Locality
from eltkit.sql.exact import beyond
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import listed, literal, qualified, quote

_CONSUMER = "model:"
_DIFFERING = 'temp."#differing"'
# Beyond this, a list of partitions filters no faster than the rows can be read.
_MOST_PARTITIONS = 10_000


@dataclass
class Partitions:
    """One build of a partitioned model: which partitions to recompute, and storing those that differ."""

    staleness: Staleness
    engine: Engine
    model: Model
    column: str
    inputs: Inputs
    # The partitions to recompute, as text. None for all.
    values: set[str | None] | None = None
    locality: Locality = field(default_factory=Locality)
    _before: BuildState = field(default_factory=BuildState)

    def plan(self, sql: str, *, whole: bool) -> str | None:
        """Find the partitions to recompute, outside a transaction. Returns why an input needs them all."""
        project, engine = self.staleness.project, self.engine
        state = engine.state(project.table(self.model))
        self._before = state.build
        tables = {
            id: project.table(self.staleness.tables[id]) for id in self.inputs.tokens if id not in self.inputs.views
        }
        columns = {table: [name for name, _ in engine.state(table).columns] for table in tables.values()}
        analysed = Fingerprint.of(
            sql, self.column, self.inputs.views, [engine.state(table).columns for table in columns]
        )
        self.locality = self._before.locality or Locality()
        if not analysed.matches(self.locality.fingerprint):
            # Only now, since sqlglot is slow to import.
            from eltkit.sql.analysis.locality import locality

            self.locality = replace(locality(sql, self.column, self.inputs.views, columns), fingerprint=analysed.digest)
            return None if whole else "the columns or a view behind it changed"
        if whole or self.inputs.volatile:
            return None if whole else f"it uses {self.inputs.volatile}"
        if self.inputs.outside:
            return f"it uses {next(iter(self.inputs.outside))[1:]}, which eltkit does not fill"
        type = next(type for name, type in state.columns if name.lower() == self.column.lower())
        values: set[str | None] = set()
        for id, table in tables.items():
            if self._before.inputs.get(id) != self.inputs.tokens[id]:
                if isinstance(found := self._reached(id, ChangeLog(engine, table), type), str):
                    return f"not provably local to a partition for {self.staleness.tables[id].name}: {found}"
                values |= found
        if len(values) > _MOST_PARTITIONS:
            return f"more than {_MOST_PARTITIONS:,} partitions changed"
        self.values = values
        with suppress(duckdb.Error):
            # As a CTE, a correlated subquery stops the filter on partitions from reaching the tables.
            engine.execute("SET delim_join_as_cte = false")
        return None

    def _reached(self, id: str, log: ChangeLog, type: str) -> set[str | None] | str:
        """The partitions that an input's changed rows reach, or the reason that they can't be known."""
        locality, state = self.locality, self.engine.state(log.table)
        if id not in locality.keys:
            return locality.reasons[id]
        version, offset = self._before.input_versions.get(id), state.followers.get(_CONSUMER + self.model.name)
        followed = offset and offset.version == version and state.knows(offset.version, self._before.inputs[id])
        if version is None or not followed or not (delta := log.since(version)):
            return "that table was replaced whole"
        rows = " UNION ALL ".join(f"({query})" for query in (delta.rows, delta.withdrawn) if query)
        values: set[str | None] = set()
        for key in locality.keys[id]:
            try:
                # WHERE refuses an aggregate. And values of another type may be equal without being the same.
                probe = f"(SELECT {key} FROM {qualified(log.table)} WHERE ({key}) IS NULL)"
                if self.engine.describe(probe)[0].type != type:
                    return f"{key} is not of the partition column's type"
                # A row for which the key can't be worked out was filtered away, or fails the model anyhow.
                values.update(
                    value for (value,) in self.engine.rows(f"SELECT DISTINCT try({key})::VARCHAR FROM ({rows})")
                )
            except duckdb.Error:
                return f"{key} can't be worked out from one row"
        return values

    def build(self, table: Table, sql: str, result: ModelResult, *, refresh: bool) -> None:
        engine, state = self.engine, self.engine.state(table.name)
        if self.values is not None:
            sql, result.partitions = self._within(table, f"({sql}\n)"), len(self.values)
        if engine.kind(table.name) != "TABLE" and not table.strategy.unique_key:
            self._start(table, sql, result)
        else:
            materialize.stage(table, sql)
            staged = materialize.staged_rows(table)
            materialize.check_keys(table, staged)
            if engine.kind(table.name) == "TABLE" and not self._before.sql and not refresh:
                self._protect_foreign_rows(table, staged)
            key = [name.lower() for name in staged.key or [self.column]]
            same = [list(column) for column in staged.columns] == state.columns and state.unique == bool(staged.key)
            if same and engine.kind(table.name) == "TABLE" and key == [name.lower() for name in state.key]:
                self._store_differences(table, result)
            else:
                self._start(table, f"FROM {STAGED}", result)
        names = [name for name, _ in engine.state(table.name).columns]
        if self.column.lower() not in map(str.lower, names):
            raise DataError(f'partition_by names "{self.column}", which is not a column.{suggest(self.column, names)}')

    def _within(self, table: Table, rows: str) -> str:
        """A query for the rows that are in the partitions to recompute. Under an OR, DuckDB would try each in turn."""
        if self.values is None:
            return f"SELECT * FROM {rows}"
        type = next(type for name, type in self.engine.state(table.name).columns if name.lower() == self.column.lower())
        given = ", ".join(f"{literal(value)}::{type}" for value in sorted(filter(_is_value, self.values), key=str))
        tests = [f"IN ({given or 'NULL'})", *(["IS NULL"] if None in self.values else [])]
        return " UNION ALL ".join(f"SELECT * FROM {rows} WHERE {quote(self.column)} {test}" for test in tests)

    def _protect_foreign_rows(self, table: Table, staged: Staged) -> None:
        """Refuse to take over a table, such as one of dbt's, that has rows which its query no longer gives."""
        stored = {name.lower() for name, _ in self.engine.describe(table.sql)}
        key = [name for name in staged.key or staged.names if name.lower() in stored]
        old, new = (
            f"SELECT {', '.join(f'{quote(name)}::VARCHAR' for name in key) or 1} FROM {rows}"
            for rows in (table.sql, STAGED)
        )
        if lost := self.engine.value(f"SELECT count(*) FROM ({old} EXCEPT ALL {new})"):
            raise DataError(
                f"its table was not built by eltkit, and has {plural(lost, 'row')} that its query does not give. "
                "With partition_by, the table would equal the query, and lose them.",
                advice="To keep them, remove partition_by. To let them go, run once with --full-refresh.",
            )

    def _start(self, table: Table, sql: str, result: ModelResult) -> None:
        self.engine.drop(table.name)
        materialize.replace(table, sql, result)
        if not table.strategy.unique_key:
            key_by(table, [self.column])

    def _store_differences(self, table: Table, result: ModelResult) -> None:
        engine, state = self.engine, self.engine.state(table.name)
        old, new, key = f"({self._within(table, table.sql)})", f"(FROM {STAGED})", listed(state.key)
        columns = engine.describe(table.sql)
        both_ways = f"{beyond(old, new, columns, state.key)} UNION ALL {beyond(new, old, columns, state.key)}"
        engine.execute(f"CREATE OR REPLACE TEMP TABLE {_DIFFERING} AS SELECT DISTINCT {key} FROM ({both_ways})")
        differing = f"t SEMI JOIN {_DIFFERING} s ON {alike(state.key)}"
        going = f'SELECT "#row" FROM ({self._within(table, numbered(table.sql, table.names))}) {differing}'
        result.add(exchange(table, going, f"FROM {STAGED} {differing}"))
        if state.unique and self.values is not None:
            twice = engine.rows(f"SELECT {key} FROM {table.sql} {differing} GROUP BY ALL HAVING count(*) > 1 LIMIT 1")
            if twice:
                shown = ", ".join(f"{name}={value}" for name, value in zip(state.key, twice[0], strict=True))
                raise DataError(f"a duplicate key, in two partitions: {shown}.")

    def follow_inputs(self) -> dict[str, int]:
        """Have the inputs log their changes for this model from now on. Returns their present versions, by id."""
        versions = {}
        for id in self.locality.keys.keys() & self.inputs.tokens.keys():
            table = self.staleness.project.table(self.staleness.tables[id])
            versions[id] = version = self.engine.state(table).version
            offset = ConsumerOffset(version, version, detailed=True)
            ChangeLog(self.engine, table).follow(_CONSUMER + self.model.name, offset)
        return versions


def _is_value(value: str | None) -> bool:
    return value is not None


def release_logs(project: Project, engine: Engine) -> None:
    """Stop keeping changes for a model that is gone, or no longer needs them."""
    idle = []
    for table in (project.table(node) for node in project.graph.nodes.values()):
        for name in (name for name in engine.state(table).followers if name.startswith(_CONSUMER)):
            model = project.models.get(name.removeprefix(_CONSUMER))
            if not model or table.id not in engine.state(project.table(model)).build.input_versions:
                idle.append((table, name))
    if idle:
        with engine.transaction():
            for table, name in idle:
                ChangeLog(engine, table).unfollow([name])
