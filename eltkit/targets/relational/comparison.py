"""Comparing a table with the engine's rows, by streaming it into the engine."""

from eltkit.project.names import FILE_ID
from eltkit.results import Comparison
from eltkit.sql.text import quote
from eltkit.targets.comparing import compare_rows
from eltkit.targets.fitting import fitted
from eltkit.targets.relational.sender import Sender


def compare_in_engine(sender: Sender, result: Comparison) -> None:
    delivery, dialect, engine = sender.delivery, sender.dialect, sender.delivery.engine
    routes = sender.checked_routes(delivery.rows)
    fetched = ", ".join(
        f"{way.fetch.format(dialect.quote(sender.own(column)))} AS {dialect.quote(f'C{number}')}"
        for number, (column, way) in enumerate(routes.items())
    )
    with sender.connection.read(f"SELECT {fetched} FROM {sender.sql}") as batches:
        engine.register("#stream", batches)
        engine.execute('CREATE OR REPLACE TEMP TABLE "#fetched" AS FROM "#stream"')
        engine.unregister("#stream")
    ours, theirs = [], []
    for number, (column, way) in enumerate(routes.items()):
        there_and_back = way.back.format(way.send.format(fitted(column, way.room)))
        ours.append(f"CAST({there_and_back} AS {way.room.type}) AS {quote(column.name)}")
        theirs.append(f"TRY_CAST({way.back.format(f'c{number}')} AS {way.room.type}) AS {quote(column.name)}")
    after, foreign = delivery.after, "false"
    if after and after.adopted:
        last_id = after.notes.get("last_foreign_id", 0)
        foreign = f"coalesce({FILE_ID}::BIGINT <= {last_id}, true)" if delivery.from_files else "true"
    fetched_rows = engine.sql(f'SELECT {", ".join(theirs)} FROM "#fetched"')
    compare_rows(delivery, delivery.rows.project(", ".join(ours)), fetched_rows, foreign, result)
