"""A message queue as a target: one message for each row that is written or deleted."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyRelation

from eltkit.errors import EltkitError, PassingError, TargetError
from eltkit.inboxes.broker import BROKER_KEYS, Broker
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inbox import SPOOL
from eltkit.inboxes.remote import RemoteError
from eltkit.plugins import Capabilities
from eltkit.project.addresses import login_settings
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.project.templates import read_shape
from eltkit.results import Comparison
from eltkit.sql.text import quote
from eltkit.targets.base import Cursor, Delivery, Hooks, Sent, Standing, TableRefusedError, Target
from eltkit.targets.python_rows import NATIVE, python_rows

_AS_THEY_ARE = (*NATIVE, "list", "struct")


class QueueTarget(Target):
    """A target that sends messages. A broker can keep no cursor, so a local file gets it after the broker's commit."""

    capabilities = Capabilities(matches_rows=False)

    def __init__(self, output: Output, root: Path) -> None:
        given = login_settings(output, BROKER_KEYS)
        self.output, self.root, self.schema = output, root, str(given.get("schema", "main"))
        self._destination = str(given.get("destination", "/queue/{table}"))
        self._plain = read_shape(None, root, output.place)
        self._usual = read_shape(given.get("template"), root, output.place, exact=True)
        templates = output.settings().section("templates")
        self._shapes = {
            table.lower(): read_shape(name, root, output.place, exact=True) for table, name in templates.items()
        }
        self._file = root / SPOOL / "targets" / f"{output.name}.json"

    def _saved(self) -> dict[str, Any]:
        """`cursors` by table, and in `doubts` the token of each change that the broker may or may not have taken."""
        return dict(json.loads(self._file.read_bytes())) if self._file.exists() else {"cursors": {}, "doubts": {}}

    def _save(self, saved: dict[str, Any]) -> None:
        with writing(self._file) as out:
            out.write(json.dumps(saved).encode())

    def inspect(self, table: TableName) -> Standing:
        saved = self._saved()["cursors"].get(table.id)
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
        for delivery in deliveries:
            delivery.check_names()
        if not commit:
            return [Sent() for _ in deliveries]
        outcomes, saved = [], self._saved()
        with self._broker() as broker, broker.sending() as put:
            for delivery in deliveries:
                outcomes.append(sent := Sent())
                table = delivery.table
                destination = self._destination.replace("{table}", table.name).replace("{schema}", table.schema)
                doubts = saved["doubts"].setdefault(table.id, [])
                if delivery.token not in doubts:
                    doubts.append(delivery.token)
                for id, operation, row in _identified(delivery, superseding=len(doubts) > 1):
                    put(destination, *self._message(table, id, operation, row))
                    sent.rows, sent.deleted = sent.rows + (operation == "write"), sent.deleted + (operation == "delete")
            self._save(saved)
        self._move(saved, deliveries)
        return outcomes

    def _move(self, saved: dict[str, Any], deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            cursor = {"version": delivery.version, "token": delivery.token, "grants": delivery.grants}
            saved["cursors"][delivery.table.id] = cursor
            del saved["doubts"][delivery.table.id]
        self._save(saved)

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


def _identified(delivery: Delivery, *, superseding: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A change that a crash has sent twice has the same id both times. Rows that are alike have different ones.

    If it is `superseding` one that may have been sent, that may have brought rows which are gone now.
    """
    copies, start = Counter[bytes](), delivery.after.token if delivery.after else ""
    reset = delivery.scope != "delta" and delivery.after is not None
    if superseding and (reset or delivery.unique or delivery.scope == "replace"):
        delivery, start, reset = replace(delivery, rows=delivery.everything, gone=None), delivery.token, True
    for operation, row in _changes(delivery, reset=reset):
        digest = hashlib.sha256(json.dumps([delivery.table.id, start, operation, row], default=str).encode()).digest()
        # Rows with a unique key are never alike, and counting them would take memory.
        if not delivery.unique:
            copies[digest[:16]] += 1
        yield f"{digest[:16].hex()}-{copies[digest[:16]] or 1}", operation, row


def _changes(delivery: Delivery, *, reset: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    if reset:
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
    for batch in python_rows(rows.project(", ".join(casts)), {"double": _number, "float": _number}):
        yield from batch


def _number(value: float | str) -> float | str:
    """JSON has no NaN and no infinity."""
    return number if math.isfinite(number := float(value)) else str(number)
