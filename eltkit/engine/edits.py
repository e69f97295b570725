"""Running a user's SQL that writes to eltkit's tables, so that where possible only the changed rows are sent on."""

from collections.abc import Collection
from functools import partial

from sqlglot import TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError

from eltkit.engine.changes import ChangeLog
from eltkit.engine.connection import CATALOG
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError
from eltkit.project.names import TableName
from eltkit.sql.analysis.writes import writes
from eltkit.sql.text import all_of, any_of, listed, literal, qualified, quote

_EDITED = 'temp."#edited"'


def edit(engine: Engine, statement: str, tables: Collection[TableName]) -> bool:
    """Run a statement that may write to these tables, in the open transaction. Returns whether it changed any row."""
    if len(tables) == 1 and (tree := _plain(engine, next(iter(tables)), statement)):
        return _run_plain(ChangeLog(engine, next(iter(tables))), tree, statement)
    result = engine.connection.execute(statement)
    if result.fetchall() == [(0,)] and result.description[0][0] == "Count":
        return False
    for table in tables:
        distrust(engine, table)
    return True


def distrust(engine: Engine, table: TableName) -> None:
    """Have followers take the table whole, and check its key before the commit.

    The check waits, since a script may add a row before it deletes the old one.
    """
    ChangeLog(engine, table).begin_afresh()
    engine.pending_checks["key", table.id] = partial(_check_key, engine, table)


def _run_plain(log: ChangeLog, tree: exp.Expr, statement: str) -> bool:
    engine, state = log.engine, log.engine.state(log.table)
    returning = f'WITH "#rows" AS ({_bare(statement)} RETURNING *) FROM "#rows"'
    if not engine.value(f"CREATE OR REPLACE TEMP TABLE {_EDITED} AS {returning}"):
        return False
    if not isinstance(tree, exp.Insert):
        log.dismiss_optional()
    log.begin_version()
    if _sets_key(tree, state.key) or (isinstance(tree, exp.Insert) and _repeats_key(log)):
        distrust(engine, log.table)
    elif isinstance(tree, exp.Insert):
        log.record("written" if state.unique else "row", f"FROM {_EDITED}")
    elif state.followers and not _log_change(log, updates=isinstance(tree, exp.Update)):
        log.begin_afresh()
    engine.execute(f"DROP TABLE {_EDITED}")
    return True


def _check_key(engine: Engine, table: TableName) -> None:
    state = engine.state(table)
    for found in engine.rows(_unsound(state.key, qualified(table))) if state.unique and engine.kind(table) else ():
        shown = ", ".join(f"{name}={value}" for name, value in zip(state.key, found, strict=True))
        raise EltkitError(f"a hook leaves {table.name} with a repeated or NULL key: {shown}")


def _unsound(key: list[str], rows: str) -> str:
    spelt = ", ".join(f"coalesce({quote(name)}::VARCHAR, 'NULL')" for name in key)
    null = any_of(f"{quote(name)} IS NULL" for name in key)
    return f"SELECT {spelt} FROM {rows} GROUP BY {listed(key)} HAVING count(*) > 1 OR {null} LIMIT 1"


def _bare(statement: str) -> str:
    """Without the semicolon and comments at its end."""
    tokens = [token for token in tokenize(statement, "duckdb") if token.token_type != TokenType.SEMICOLON]
    return statement[: tokens[-1].end + 1]


def _plain(engine: Engine, table: TableName, statement: str) -> exp.Expr | None:
    """Its tree, if it surely changes that table and no other, in one way."""
    try:
        tree = parse_one(_bare(statement), read="duckdb")
    except SqlglotError:
        return None
    if not isinstance(tree, exp.Insert | exp.Update | exp.Delete) or len(list(writes(statement))) != 1:
        return None
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    if any(tree.args.get(part) for part in ("returning", "conflict", "alternative")) or not isinstance(
        target, exp.Table
    ):
        return None
    if TableName(target.db or "main", target.name).id != table.id or target.catalog.lower() not in ("", CATALOG):
        return None
    hidden = f"FROM duckdb_tables() WHERE temporary AND lower(table_name) = {literal(table.name.lower())}"
    return None if engine.rows(hidden) else tree


def _same(key: list[str]) -> str:
    return all_of(f"s.{quote(name)} IS NOT DISTINCT FROM t.{quote(name)}" for name in key)


def _repeats_key(log: ChangeLog) -> bool:
    state = log.engine.state(log.table)
    keyed = f"(FROM {qualified(log.table)} t SEMI JOIN {_EDITED} s ON {_same(state.key)})"
    return state.unique and bool(log.engine.rows(_unsound(state.key, keyed)))


def _sets_key(tree: exp.Expr, key: list[str]) -> bool:
    changes = tree.expressions if isinstance(tree, exp.Update) else []
    assigned = (change.this if isinstance(change, exp.EQ) else change for change in changes)
    names = {name.name.lower() for side in assigned for name in side.find_all(exp.Identifier, exp.Literal)}
    return any(name.lower() in names for name in key)


def _log_change(log: ChangeLog, *, updates: bool) -> bool:
    """False if it can't be logged: an UPDATE does not tell what its rows were, and a key may cover other rows too."""
    engine, state = log.engine, log.engine.state(log.table)
    if not state.key:
        return False
    rows = f"FROM {_EDITED}"
    if engine.kind(log.name):
        # Rows under these keys are to be sent anyhow, as they are by then.
        latest = max(max(follower.version, follower.offered) for follower in state.followers.values())
        due = f"""(FROM {log.log} WHERE "#version" > {latest} AND "#operation" = 'written')"""
        rows = f"FROM {_EDITED} t ANTI JOIN {due} s ON {_same(state.key)}"
    if not engine.rows(f"{rows} LIMIT 1"):
        return True
    if not state.unique or (updates and any(follower.detailed for follower in state.followers.values())):
        return False
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_EDITED} AS {rows}")
    for operation in ("gone", "written") if updates else ("gone",):
        log.record(operation, f"FROM {_EDITED}")
    return True
