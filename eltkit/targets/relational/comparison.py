"""Comparing a table with the engine's rows, by streaming it into the engine."""

from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.results import Comparison
from eltkit.sql.text import listed, quote, same_key
from eltkit.sql.types import Column
from eltkit.targets.base import Cursor, TableRefusedError
from eltkit.targets.comparing import compare_rows, typed
from eltkit.targets.fitting import fitted
from eltkit.targets.relational.cursors import notes_of
from eltkit.targets.relational.sender import Sender, TypeMappings


def compare_table(sender: Sender, result: Comparison) -> None:
    _compare(sender, sender.delivery.rows, sender.sql, sender.delivery.after, result)


def read_back(sender: Sender, cursor: Cursor) -> None:
    """Refuse a delivery that did not leave its rows as they were sent, though the server raised no error."""
    delivery, result = sender.delivery, Comparison(target="", table="")
    rows, source, partial = delivery.rows, sender.sql, delivery.scope == "delta"
    if partial and delivery.key:
        keys = rows.select(listed(delivery.key))
        keys = (keys if delivery.gone is None else keys.union(delivery.gone)).distinct()
        rows = delivery.everything.set_alias("t").join(keys.set_alias("s"), same_key(delivery.key), "semi")
        source = f"({sender.statements.under_keys(sender.stage(keys))})"
    # Under a unique key that was just written or deleted, no adopted row may be left.
    _compare(sender, rows, source, None if partial and delivery.unique else cursor, result)
    if partial and not delivery.key:
        result.examples = [f"{result.missing:,} missing"] if result.missing else []
    if result.examples:
        raise TableRefusedError(
            f"a trigger, rule, policy or collation of the table keeps it from equalling the engine's "
            f"({'; '.join(result.examples[:3])}). Have it leave eltkit's columns and rows as they are sent, or publish "
            "a model that gives the rows that it expects."
        )


def _compare(sender: Sender, rows: DuckDBPyRelation, source: str, cursor: Cursor | None, result: Comparison) -> None:
    delivery, mappings, foreign = sender.delivery, sender.checked_mappings(rows), "false"
    if cursor and cursor.adopted:
        last_id = notes_of(cursor).get("last_foreign_id", 0)
        foreign = f"coalesce(TRY_CAST({FILE_ID} AS BIGINT) <= {last_id}, true)" if delivery.from_files else "true"
    if normalized := any(mapping.normalized for mapping in mappings.values()):
        # Only the server can say how it spells these values, so the engine's make the same trip as the table's.
        with _fetched(sender, mappings, sender.stage(rows)) as stream:
            delivery.engine.register("#stream", stream)
            delivery.engine.execute('CREATE OR REPLACE TEMP TABLE "#returned" AS FROM "#stream"')
        ours = delivery.engine.sql('FROM "#returned"')
    else:
        casts = []
        for column, mapping in mappings.items():
            returned = mapping.back.format(mapping.send.format(fitted(column, mapping.limits)))
            casts.append(f"CAST({returned} AS {mapping.limits.type}) AS {quote(column.name)}")
        ours = rows.project(", ".join(casts))
    values = {
        Column(column.name, str(type)): ("{0}" if normalized else mapping.back).format(quote(column.name))
        for (column, mapping), type in zip(mappings.items(), ours.types, strict=True)
    }
    with _fetched(sender, mappings, source) as stream:
        compare_rows(delivery, ours, typed(stream, values), foreign, result)


@contextmanager
def _fetched(sender: Sender, mappings: TypeMappings, source: str) -> Iterator[DuckDBPyRelation]:
    """The rows under the engine's names, to be read once."""
    quoted = sender.dialect.quote
    values = (
        f"{mapping.fetch.format(quoted(sender.own(c)))} AS {quoted(f'C{n}')}"
        for n, (c, mapping) in enumerate(mappings.items())
    )
    with sender.connection.read(f"SELECT {', '.join(values)} FROM {source} compared") as batches:
        names = (f"c{n} AS {quote(column.name)}" for n, column in enumerate(mappings))
        yield sender.delivery.engine.from_arrow(batches).project(", ".join(names))
