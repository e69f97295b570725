"""Letting a test that judges one row at a time pass over the rows that it has already passed."""

from collections.abc import Mapping, Sequence

from eltkit.build import costs, reading
from eltkit.build.staleness import Inputs, Staleness, digest
from eltkit.engine.build_state import BuildState
from eltkit.engine.engine import Engine
from eltkit.sql.analysis.plans import Plan
from eltkit.sql.analysis.substitution import Substitution
from eltkit.sql.text import qualified


class NewRows:
    """One run of a node's tests, inside a transaction. `before` has where they last read each table.

    A test is a query for bad rows. If it found none then, and it is additive in the tables that have changed, only
    their new rows can give it one now.
    """

    def __init__(self, staleness: Staleness, engine: Engine, name: str, inputs: Inputs, before: BuildState) -> None:
        self.engine, self.follower, self.views, self.before = engine, reading.TESTS + name, inputs.views, before
        self._analyzer, self._inputs = staleness.analyzer, inputs
        self.tables = {} if inputs.roundabout else reading.tables_of(staleness, inputs)
        self.positions = reading.positions_in(engine, self.tables, costs.FEWEST_READ)
        columns = [(id, engine.state(table).columns) for id, table in self.tables.items()]
        self._context = digest(self.views, columns, staleness.conditions)
        self._held, self._substitution = reading.StagedChanges(engine), Substitution(engine.connection, self.views)
        self._added: dict[str, str | None] = {}
        self._were_clean = set(before.clean_tests)
        # A fingerprint of each query that has found no row.
        self.clean: list[str] = []

    def note_clean(self, sql: str) -> None:
        if self.positions and self._depends_only_on_tables(sql):
            self.clean.append(digest(sql, self._context))

    def _depends_only_on_tables(self, sql: str) -> bool:
        """The `inputs` are those of all the tests. If one of those reads the clock or a file, it may be another."""
        if not (self._inputs.volatile or self._inputs.outside):
            return True
        analyses = (self._analyzer.analyze(self.engine.connection, own) for own in (sql, *self.views.values()))
        return all(
            not (own.volatile or own.files)
            and all(len(path) > 1 for path in own.tables)
            and all(table.id in self._inputs.tokens for table in own.names)
            for own in analyses
        )

    def was_clean(self, sql: str) -> bool:
        return bool(self.positions) and digest(sql, self._context) in self._were_clean

    def prove_clean(self, sql: str, parts: Sequence[str]) -> bool:
        """Whether the new rows are enough to show that the query has no rows. It has one just if a part has."""
        if not all(map(self.was_clean, parts)):
            return False
        plan = Plan.of(self.engine.connection, sql)
        if not plan or plan.obstacle or not (read := plan.reads(plan.root)) <= self.tables.keys():
            return False
        if not (changed := [id for id in read if self.before.test_positions.get(id) != self.positions[id]]):
            return True
        additive = plan.additive(max(changed, key=lambda id: self.positions[id].rows))
        if not additive or additive.combiners is not None or not additive.tables.issuperset(changed):
            return False
        rows = {id: f"FROM {qualified(self.tables[id])} LIMIT 0" for id in additive.tables}
        added = {id: query for id in changed if (query := self._added_to(id))}
        return len(added) == len(changed) and self._finds_nothing(sql, rows | added)

    def _added_to(self, id: str) -> str | None:
        """A query for the table's new rows, if they are known and few."""
        if id not in self._added:
            table, then, now = self.tables[id], self.before.test_positions.get(id), self.positions[id]
            change = reading.change_since(self.engine, table, self.follower, then)
            staged = self._held.stage(table, change, now.rows - then.rows) if change and then else None
            self._added[id] = staged[0].added if staged and costs.is_small_change(staged[1], now.rows) else None
        return self._added[id]

    def _finds_nothing(self, sql: str, rows: Mapping[str, str]) -> bool:
        try:
            narrowed = self._substitution.reading(sql, rows)
        except ValueError:
            return False
        # A query that does not bind has no plan, and to run it would end the transaction.
        binds = Plan.of(self.engine.connection, narrowed)
        return bool(binds) and not self.engine.rows(f"SELECT 1 FROM ({narrowed}\n) LIMIT 1")

    def close(self) -> None:
        self._substitution.close()
        self._held.close()
