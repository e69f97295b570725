"""Where a model or its tests have read each table, and keeping those tables' change logs for them."""

from collections.abc import Mapping

from eltkit.build.staleness import Inputs, Staleness
from eltkit.engine.build_state import Position
from eltkit.engine.changes import ChangeLog
from eltkit.engine.engine import Engine
from eltkit.engine.row_changes import RowChange, Tally, changed_rows, row_count
from eltkit.engine.state import ConsumerOffset
from eltkit.project.names import TableName
from eltkit.project.project import Project

# The prefixes of followers' names.
MODEL, TESTS = "table:", "tests:"


def tables_of(staleness: Staleness, inputs: Inputs) -> dict[str, TableName]:
    """Those of the inputs that eltkit fills, but not the views, by id."""
    return {id: staleness.project.table(staleness.tables[id]) for id in inputs.tokens if id not in inputs.views}


def positions_in(engine: Engine, tables: Mapping[str, TableName], fewest: int) -> dict[str, Position]:
    """Where these tables are now. It has none unless one of them has at least `fewest` rows."""
    rows = {id: row_count(engine, table) for id, table in tables.items()}
    if max(rows.values(), default=0) < fewest:
        return {}
    return {id: Position(engine.state(t).version, engine.state(t).token, rows[id]) for id, t in tables.items()}


def change_since(engine: Engine, table: TableName, follower: str, position: Position | None) -> RowChange | None:
    """None unless the table's log has been kept for the follower ever since."""
    state = engine.state(table)
    if not position or not (offset := state.followers.get(follower)) or offset.version > position.version:
        return None
    return changed_rows(engine, table, position.version) if state.knows(position.version, position.token) else None


class StagedChanges:
    """Holds the changed rows of tables in temporary tables, where they would be costly to find twice."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._made: list[str] = []

    def stage(self, table: TableName, change: RowChange, gained: int) -> tuple[RowChange, Tally] | None:
        """None unless the change accounts for the count of rows that the table has `gained`."""
        state = self.engine.state(table)
        added, came = self._counted(change.added, cheap=not (state.unique or change.withdrawn))
        withdrawn, went = self._counted(change.withdrawn, cheap=False) if change.withdrawn else (None, 0)
        return (RowChange(added, withdrawn if went else None), Tally(came, went)) if came - went == gained else None

    def _counted(self, query: str, *, cheap: bool) -> tuple[str, int]:
        if cheap:
            return query, self.engine.value(f"SELECT count(*) FROM ({query})")
        name, count = self.hold(query)
        return f"FROM {name}", count

    def hold(self, query: str) -> tuple[str, int]:
        """Put a query's rows in a temporary table. Returns its name and their count."""
        self._made.append(name := f'temp."#held {len(self._made)}"')
        return name, self.engine.value(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")

    def close(self) -> None:
        if self._made:
            self.engine.execute("; ".join(f"DROP TABLE {name}" for name in self._made))
            self._made = []


def keep_logs(project: Project, engine: Engine) -> None:
    """Have each table log its changes from where it was last read, and no longer for those that have stopped reading.

    It is done once a run, so that models can be built side by side. If it is lost, they are only rebuilt whole.
    """
    nodes = {project.table(node).id: node for node in project.graph.nodes.values()}
    wanted: dict[str, dict[str, Position]] = {id: {} for id in nodes}
    for node in nodes.values():
        build = engine.state(project.table(node)).build
        for prefix, read in ((MODEL, build.positions), (TESTS, build.test_positions)):
            for id in read.keys() & wanted.keys():
                if getattr(nodes[id], "keep_rows", True):
                    wanted[id][prefix + node.name] = read[id]
    tables = {project.table(node): wanted[id] for id, node in nodes.items()}
    if moves := {table: own for table, read in tables.items() if (own := _moves(engine, table, read))}:
        with engine.transaction():
            for table, own in moves.items():
                log = ChangeLog(engine, table)
                for name, version in own.items():
                    if version is not None:
                        log.follow(name, ConsumerOffset(version, version, detailed=True, optional=True))
                log.unfollow([name for name, version in own.items() if version is None])


def _moves(engine: Engine, table: TableName, wanted: Mapping[str, Position]) -> dict[str, int | None]:
    """The followers that are to move, each with its new version, or None if it is to go."""
    state = engine.state(table)
    now = {name: own.version for name, own in state.followers.items() if name.startswith((MODEL, TESTS))}
    moves: dict[str, int | None] = dict.fromkeys(now.keys() - wanted.keys())
    for name, position in wanted.items():
        # A new follower can start only at the present version, since earlier entries may lack the rows that went.
        if position.token == state.token or (name in now and now[name] < position.version <= state.version):
            moves |= {name: position.version} if now.get(name) != position.version else {}
    return moves
