"""The Postgres target: each publish is one transaction, which also moves the cursors."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eltkit.errors import PassingError
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.profiles import Output
from eltkit.results import Comparison
from eltkit.sql.text import qualified, quote
from eltkit.targets.base import Cursor, Delivery, Sent, Standing, TableRefusedError
from eltkit.targets.postgres import catalog, comparison, definition
from eltkit.targets.postgres.connection import Connection, ServerError
from eltkit.targets.postgres.sender import Sender
from eltkit.targets.postgres.writer import Writer, foreign_rows

# A bad value, a broken constraint, a value too big for an index, a trigger's objection.
_BY_ROWS = ("22", "23", "54", "P0")


class PostgresTarget:
    def __init__(self, output: Output, root: Path) -> None:
        self.schema = str(output.get("schema", "public"))
        self._connection = Connection(output)

    def close(self) -> None:
        self._connection.close()

    def inspect(self, table: TableName) -> Standing:
        connection = self._connection
        with connection.transaction(commit=False):
            if not (found := catalog.find_table(connection, table)):
                return Standing(catalog.read_cursor(connection, table), exists=False, has_rows=False)
            # Rows first: if a publish commits in between, the cursor that explains them is seen too.
            has_rows = catalog.has_rows(connection, found.name)
            return Standing(catalog.read_cursor(connection, table), True, has_rows, found.primary_key)

    def publish(self, deliveries: Sequence[Delivery], *, commit: bool = True) -> list[Sent]:
        connection, results = self._connection, []
        with connection.transaction(commit=commit):
            # In one order, so that two runs can't deadlock.
            by_name = sorted(deliveries, key=lambda delivery: delivery.table.id)
            names = {d.table: catalog.claim_cursor(connection, d.table, d.after) for d in by_name}
            connection.execute("SET CONSTRAINTS ALL DEFERRED")
            for delivery in deliveries:
                try:
                    results.append(self._apply(delivery, names[delivery.table]))
                except (ServerError, TableRefusedError) as error:
                    refusal = error if isinstance(error, TableRefusedError) else _refusal(error, names[delivery.table])
                    refusal.table = delivery.table
                    raise refusal from None
        return results

    def _apply(self, delivery: Delivery, name: TableName) -> Sent:
        connection, after = self._connection, delivery.after
        table = catalog.find_table(connection, name)
        notes: dict[str, Any] = copy.deepcopy(dict(after.notes)) if after and table else {"own": not table, "types": {}}
        has_rows = table is not None and catalog.has_rows(connection, table.name)
        if has_rows and not after and not delivery.adopt:
            raise PassingError(f"rows were added to {name} meanwhile.")
        sent = Sent(
            adopted=has_rows and delivery.scope != "replace" and bool(delivery.adopt or (after and after.adopted))
        )
        granted = after.grants if after and table else {}
        table = table or definition.create(connection, name, delivery.columns)
        definition.evolve(connection, table, delivery, notes, sent)
        index = definition.index_name(table, delivery, notes)
        definition.drop_stale_index(connection, table, index, notes)
        sender = Sender(connection, table, delivery)
        if delivery.adopt and delivery.from_files and sent.adopted:
            highest = f"SELECT coalesce(max({quote(sender.names([FILE_ID])[0])}::bigint), 0) FROM {sender.sql}"
            notes["last_foreign_id"] = connection.rows(highest)[0][0]
        indexed = index is not None and catalog.has_index(connection, TableName(name.schema, index))
        Writer(sender, sent, last_foreign_id=notes.get("last_foreign_id", 0), indexed=indexed).write(has_rows)
        definition.build_index(connection, table, delivery.key, index, notes)
        definition.grant(connection, table.name, granted, delivery.grants)
        catalog.move_cursor(
            connection, name, Cursor(delivery.version, delivery.token, sent.adopted, delivery.grants, notes)
        )
        return sent

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        connection, after = self._connection, delivery.after
        with connection.transaction(commit=False):
            table = catalog.find_table(connection, delivery.table)
            lacking = [name for name, _ in delivery.columns if not (table and table.column(name))]
            if table and not lacking:
                sender = Sender(connection, table, delivery)
                last_id = after.notes.get("last_foreign_id", 0) if after else 0
                comparison.compare(sender, foreign_rows(sender, bool(after and after.adopted), last_id), result)
            else:
                result.status, result.missing = "different", result.engine_rows
                result.message = f"the table lacks the column {lacking[0]}." if table else "the table is not there."


def _refusal(error: ServerError, table: TableName) -> TableRefusedError:
    mend = None
    if found := re.search(r'null value in column "(.*?)"', str(error)):
        mend = f"ALTER COLUMN {quote(found[1])} DROP NOT NULL"
    elif found := re.search(
        r'violates (?:check|unique|foreign key|exclusion) constraint "(.*?)"(?! on table)', str(error)
    ):
        mend = f"DROP CONSTRAINT {quote(found[1])}"
    advice = f" To allow it, run in the target: ALTER TABLE {qualified(table)} {mend};" if mend else ""
    return TableRefusedError(f"{error}{advice}", by_rows=error.state.startswith(_BY_ROWS))
