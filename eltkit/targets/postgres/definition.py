"""Creating a table, and keeping its columns, index and grants in step. Nothing is ever dropped or narrowed."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from eltkit.project.names import TableName
from eltkit.sql.text import listed, qualified, quote
from eltkit.sql.types import TEXT, Column, holds, widens
from eltkit.targets.base import Delivery, Sent
from eltkit.targets.postgres.catalog import Found, check_name
from eltkit.targets.postgres.connection import Connection, role
from eltkit.targets.postgres.types import natural

_USED_BY_A_VIEW = "0A000"
_NO_SUCH_ROLE = "42704"


def create(connection: Connection, table: TableName, columns: Sequence[Column]) -> Found:
    for column in columns:
        check_name(column.name)
    types = {name: natural(type) for name, type in columns}
    connection.execute(f"CREATE TABLE {qualified(table)} ({', '.join(f'{quote(n)} {t}' for n, t in types.items())})")
    return Found(table, types, [])


def evolve(connection: Connection, table: Found, delivery: Delivery, notes: dict[str, Any], sent: Sent) -> None:
    """`notes["types"]` has the engine type that each column was made for. One that a DBA has changed is left."""
    target, before = qualified(table.name), notes["types"]
    for name, type in delivery.columns:
        own, old = table.column(name), before.get(name.lower(), type)
        if own is None:
            check_name(name)
            connection.execute(f"ALTER TABLE {target} ADD COLUMN {quote(name)} {natural(type)}")
            table.columns[name] = natural(type)
        elif natural(old) == table.columns[own] != natural(type):
            foreign_rows = bool(delivery.after and delivery.after.adopted)
            if widens(old, type) and (not foreign_rows or holds(type, old) or type == TEXT):
                cast = f"{quote(own)}::text::{natural(type)}" if old == "FLOAT" else f"{quote(own)}::{natural(type)}"
            elif delivery.scope == "replace" and notes["own"] and not holds(old, type):
                sent.deleted += connection.execute(f"DELETE FROM {target}")
                cast = "NULL"
            else:
                continue
            alter = f"ALTER TABLE {target} ALTER COLUMN {quote(own)} TYPE {natural(type)} USING {cast}"
            # If a view stands in the way, the old type stays for as long as the values fit it.
            if not connection.attempt(partial(connection.execute, alter), _USED_BY_A_VIEW):
                continue
            table.columns[own] = natural(type)
        before[name.lower()] = type
    current = {name.lower() for name, _ in delivery.columns}
    for name in [name for name in before if name not in current]:
        del before[name]
        if table.column(name):
            sent.warnings.append(f"{table.name} keeps its column {name}, which the engine's table has lost")


def index_name(table: Found, delivery: Delivery, notes: Mapping[str, Any]) -> str | None:
    """The key index that the table should have. A DBA's table has what its DBA gave it."""
    if not (delivery.unique and notes["own"]):
        return None
    digest = hashlib.sha256(repr((table.name.name, [name.lower() for name in delivery.key])).encode()).hexdigest()
    return f"{table.name.name.encode()[:48].decode(errors='ignore')}_key_{digest[:8]}"


def drop_stale_index(connection: Connection, table: Found, wanted: str | None, notes: dict[str, Any]) -> None:
    if notes.get("index") not in (None, wanted):
        connection.execute(f"DROP INDEX IF EXISTS {quote(table.name.schema)}.{quote(notes.pop('index'))}")


def build_index(
    connection: Connection, table: Found, key: Sequence[str], wanted: str | None, notes: dict[str, Any]
) -> None:
    """After the rows: a bulk load into an indexed table takes three times as long."""
    if wanted and notes.get("index") != wanted:
        columns = listed(table.column(name) or name for name in key)
        connection.execute(f"CREATE UNIQUE INDEX IF NOT EXISTS {quote(wanted)} ON {qualified(table.name)} ({columns})")
        connection.execute(f"ANALYZE {qualified(table.name)} ({columns})")
        notes["index"] = wanted


def grant(
    connection: Connection, table: TableName, before: Mapping[str, Sequence[str]], now: Mapping[str, Sequence[str]]
) -> None:
    """Only what eltkit itself granted is ever revoked."""
    old, new = ({(right, name) for right, names in grants.items() for name in names} for grants in (before, now))
    for right, name in sorted(old - new):
        revoke = f"REVOKE {right} ON {qualified(table)} FROM {role(name)}"
        connection.attempt(partial(connection.execute, revoke), _NO_SUCH_ROLE)
    for right, name in sorted(new if old != new else ()):
        connection.execute(f"GRANT {right} ON {qualified(table)} TO {role(name)}")
