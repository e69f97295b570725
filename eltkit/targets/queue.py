"""A message queue as a target: one message for each row that is written or deleted."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyRelation

from eltkit.errors import EltkitError, PassingError, TargetError
from eltkit.inboxes.broker import BROKER_KEYS, Broker
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inlets import SPOOL
from eltkit.inboxes.remote import RemoteError
from eltkit.project.addresses import login_settings
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.project.templates import read_shape
from eltkit.results import Comparison
from eltkit.sql.text import quote
from eltkit.targets.base import Cursor, Delivery, Hooks, Sent, Standing, TableRefusedError

_AS_THEY_ARE = ("boolean", "tinyint", "smallint", "integer", "bigint", "double", "list", "struct")


class QueueTarget:
    """A broker can keep no cursor, so it is in a local file, which is written once the broker has committed."""

    def __init__(self, output: Output, root: Path) -> None:
        given = login_settings(output, BROKER_KEYS)
        self.output, self.root, self.schema = output, root, str(given.get("schema", "main"))
        self._destination = str(given.get("destination", "/queue/{table}"))
        self._plain = read_shape(None, root, output.place)
        self._usual = read_shape(given.get("template"), root, output.place)
        templates = output.settings().section("templates")
        self._shapes = {table.lower(): read_shape(name, root, output.place) for table, name in templates.items()}
        self._file = root / SPOOL / "targets" / f"{output.name}.json"

    def _cursors(self) -> dict[str, Any]:
        return dict(json.loads(self._file.read_bytes())) if self._file.exists() else {}

    def inspect(self, table: TableName) -> Standing:
        saved = self._cursors().get(table.id)
        return Standing(Cursor(**saved) if saved else None, exists=bool(saved), has_rows=bool(saved))

    @contextmanager
    def _broker(self) -> Iterator[Broker]:
        try:
            with closing(Broker(self.output, self.root)) as broker:
                yield broker
        except RemoteError as error:
            raise PassingError(str(error), whole_target=True) from None

    def publish(
        self,
        deliveries: Sequence[Delivery],
        *,
        commit: bool = True,
        before: Hooks | None = None,
        after: Hooks | None = None,
    ) -> list[Sent]:
        if before or after:
            raise TargetError(f"a queue runs no SQL. Remove hooks/{self.output.name}.")
        if not commit:
            return [Sent() for _ in deliveries]
        outcomes = []
        with self._broker() as broker, broker.sending() as put:
            for delivery in deliveries:
                outcomes.append(sent := Sent())
                table = delivery.table
                destination = self._destination.replace("{table}", table.name).replace("{schema}", table.schema)
                for id, operation, row in _identified(delivery):
                    put(destination, *self._message(table, id, operation, row))
                    sent.rows, sent.deleted = sent.rows + (operation == "write"), sent.deleted + (operation == "delete")
        moved = {d.table.id: {"version": d.version, "token": d.token, "grants": d.grants} for d in deliveries}
        with writing(self._file) as out:
            out.write(json.dumps(self._cursors() | moved).encode())
        return outcomes

    def _message(self, table: TableName, id: str, operation: str, row: dict[str, Any]) -> tuple[bytes, dict[str, str]]:
        """Only a row that is written goes through a template: the others lack its fields."""
        shape = self._shapes.get(table.name.lower(), self._usual) if operation == "write" else self._plain
        try:
            body = shape.render("row", row).encode(shape.charset)
        except EltkitError as error:
            refusal = TableRefusedError(str(error))
            refusal.table = table
            raise refusal from None
        headers = {"eltkit-id": id, "eltkit-table": table.name, "eltkit-operation": operation}
        return body, headers | {"content-type": shape.media_type}

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        """Messages can't be read back, so it is the cursor that is compared."""
        after, result.target_rows = delivery.after, result.engine_rows
        result.message = "a queue keeps no rows, so only what was sent is compared."
        if not after or (after.version, after.token) != (delivery.version, delivery.token):
            result.status, result.message = "different", "there are changes that have not been sent."

    def script(self, delivery: Delivery) -> list[str]:
        return []

    def check(self) -> Iterator[str]:
        with self._broker():
            yield "connect"

    def close(self) -> None:
        pass


def _identified(delivery: Delivery) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A change that a crash has sent twice has the same id both times. Rows that are alike have different ones."""
    copies, start = Counter[bytes](), delivery.after.token if delivery.after else ""
    for operation, row in _changes(delivery):
        digest = hashlib.sha256(json.dumps([delivery.table.id, start, operation, row], default=str).encode()).digest()
        copies[digest[:16]] += 1
        yield f"{digest[:16].hex()}-{copies[digest[:16]]}", operation, row


def _changes(delivery: Delivery) -> Iterator[tuple[str, dict[str, Any]]]:
    if delivery.scope != "delta" and delivery.after:
        yield "reset", {}
    if delivery.gone is not None:
        yield from (("delete", row) for row in _rows(delivery.gone))
    yield from (("write", row) for row in _rows(delivery.rows))


def _rows(rows: DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    """Decimals and times go as text, which loses nothing."""
    casts = [
        quote(name) if type.id in _AS_THEY_ARE else f"{quote(name)}::VARCHAR AS {quote(name)}"
        for name, type in zip(rows.columns, rows.types, strict=True)
    ]
    with rows.project(", ".join(casts)).to_arrow_reader(2048) as batches:
        for row in (row for batch in batches for row in batch.to_pylist()):
            yield {k: str(v) if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
