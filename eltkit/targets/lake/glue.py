"""Registering a table in the Glue catalog, where Athena and Redshift Spectrum find it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from eltkit.errors import TargetError
from eltkit.sql.types import TEXT, TIMESTAMPTZ, decimal_digits
from eltkit.targets.aws import Aws, AwsError
from eltkit.targets.base import TableRefusedError
from eltkit.targets.fitting import ColumnLimits
from eltkit.targets.lake.layout import NULL_FOLDER, Layout

_HIVE = {
    **{type: type.lower() for type in ("BOOLEAN", "SMALLINT", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP")},
    "INTEGER": "int",
    TEXT: "string",
    "BLOB": "binary",
    TIMESTAMPTZ: "timestamp",
}
_NEAREST = {
    **dict.fromkeys(("TINYINT", "UTINYINT"), "SMALLINT"),
    **dict.fromkeys(("USMALLINT", "UINTEGER"), "BIGINT"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT"), "DECIMAL(38,0)"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
}
_PARQUET = "org.apache.hadoop.hive.ql.io.parquet"
_MARK = {"classification": "parquet", "EXTERNAL": "TRUE", "written_by": "eltkit"}


def glue_limits(type: str) -> ColumnLimits:
    """Only the types that both Athena and Spectrum read."""
    return ColumnLimits(type if type in _HIVE or decimal_digits(type) else _NEAREST.get(type, TEXT))


def described(name: str, layout: Layout, location: str) -> dict[str, Any]:
    def columns(wanted: Iterable[Any]) -> list[dict[str, str]]:
        types = ((column.name, layout.limits_by_column[column].type) for column in wanted)
        return [{"Name": name.lower(), "Type": _HIVE.get(type, type.lower())} for name, type in types]

    storage = {
        "Columns": columns(column for column, _ in layout.stored),
        "Location": location,
        "InputFormat": f"{_PARQUET}.MapredParquetInputFormat",
        "OutputFormat": f"{_PARQUET}.MapredParquetOutputFormat",
        "SerdeInfo": {"SerializationLibrary": f"{_PARQUET}.serde.ParquetHiveSerDe"},
    }
    table = {"Name": name.lower(), "TableType": "EXTERNAL_TABLE", "Parameters": _MARK}
    return table | {"StorageDescriptor": storage, "PartitionKeys": columns(layout.parts)}


class Catalog:
    """One table's entry in the Glue catalog."""

    def __init__(self, aws: Aws, database: str, table: dict[str, Any]) -> None:
        self.aws, self.database, self.table = aws, database.lower(), table
        self._names = {"DatabaseName": self.database, "TableName": table["Name"]}

    @contextmanager
    def _unless(self, code: str) -> Iterator[Any]:
        try:
            with self.aws.client("glue") as glue:
                yield glue
        except AwsError as error:
            if error.code != code:
                raise

    def existing(self) -> dict[str, Any] | None:
        """Refuses to take the name of a table that points elsewhere."""
        found: dict[str, Any] | None = None
        with self._unless("EntityNotFoundException") as glue:
            found = dict(glue.get_table(DatabaseName=self.database, Name=self.table["Name"])["Table"])
        there = (found or {}).get("StorageDescriptor", {}).get("Location", "")
        if found and str(there).rstrip("/") != self.table["StorageDescriptor"]["Location"].rstrip("/"):
            raise TableRefusedError(f"Glue's table {self.database}.{found['Name']} is for {there}. Drop or rename it.")
        return found

    def register(self, layout: Layout, keys: Iterable[str]) -> None:
        found, storage = self.existing(), self.table["StorageDescriptor"]
        if not found:
            self._create()
        with self.aws.client("glue") as glue:
            pages = glue.get_paginator("get_partitions").paginate(**self._names) if found else ()
            known = {tuple(p["Values"]): p["StorageDescriptor"] for page in pages for p in page["Partitions"]}
            wanted = {
                tuple(NULL_FOLDER if value is None else value for value in layout.values(key)): storage
                | {"Location": f"{storage['Location']}{key.removeprefix(layout.prefix).rpartition('/')[0]}/"}
                for key in (keys if layout.parts else ())
            }
            right = {
                values
                for values, old in known.items()
                if values in wanted and all(old.get(part) == wanted[values][part] for part in ("Location", "Columns"))
            }
            stale = [{"Values": list(values)} for values in known if values not in right]
            self._in_batches(glue.batch_delete_partition, "PartitionsToDelete", stale, 25)
            # Each update is kept as a version, and an account has a limited number of those.
            if found and (found["StorageDescriptor"]["Columns"], found.get("PartitionKeys", [])) != (
                storage["Columns"],
                self.table["PartitionKeys"],
            ):
                glue.update_table(DatabaseName=self.database, TableInput=self._updated(found))
            new = [{"Values": list(v), "StorageDescriptor": place} for v, place in wanted.items() if v not in right]
            self._in_batches(glue.batch_create_partition, "PartitionInputList", new, 100)

    def _create(self) -> None:
        """The table first, since the right to make a database is needed only if there is none."""
        with self._unless("EntityNotFoundException") as glue:
            glue.create_table(DatabaseName=self.database, TableInput=self.table)
            return
        with self._unless("AlreadyExistsException") as glue:
            glue.create_database(DatabaseInput={"Name": self.database})
        with self.aws.client("glue") as glue:
            glue.create_table(DatabaseName=self.database, TableInput=self.table)

    def _updated(self, found: dict[str, Any]) -> dict[str, Any]:
        """An update replaces the whole entry, so what others have added to it is given again."""
        kept = {part: found[part] for part in ("Description", "Owner", "Retention") if part in found}
        return kept | self.table | {"Parameters": found.get("Parameters", {}) | _MARK}

    def _in_batches(self, call: Any, argument: str, items: list[Any], size: int) -> None:
        for start in range(0, len(items), size):
            for failure in call(**self._names, **{argument: items[start : start + size]}).get("Errors", ()):
                raise TargetError(
                    f"glue: partition {failure['PartitionValues']}: {failure['ErrorDetail']['ErrorMessage']}"
                )
