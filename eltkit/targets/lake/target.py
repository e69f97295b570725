"""The lake target. A change rewrites the files that hold its rows, from the engine's table, and reads none."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import duckdb

from eltkit.engine.connection import brief
from eltkit.errors import ProjectError
from eltkit.project import values
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.profiles import Output
from eltkit.results import Comparison
from eltkit.sql.text import listed, literal, quote
from eltkit.sql.types import Column
from eltkit.targets.base import Cursor, Delivery, Notes, Sent, TableRefusedError
from eltkit.targets.comparing import compare_rows, note_absent, typed
from eltkit.targets.filed.columns import parquet_limits, projection
from eltkit.targets.filed.stores import Bucket
from eltkit.targets.filed.target import Change, FiledTarget, State, disk_errors
from eltkit.targets.lake import glue
from eltkit.targets.lake.layout import Layout, read_files, texts

_DATA_FILE = re.compile(r"([^/]+=[^/]*/)*[^/._][^/]*")


class LakeNotes(Notes, total=False):
    """What the cursor of a lake's table says about it: its Glue database, and each column's name and type."""

    glue: str | None
    columns: list[list[str]]


class LakeTarget(FiledTarget):
    def __init__(self, output: Output, root: Path) -> None:
        super().__init__(output, root, {"glue_database": values.text})
        self.database: str | None = self.settings.get("glue_database")
        if self.database and not isinstance(self.store, Bucket):
            raise ProjectError("glue_database needs a path on S3.", output.raw.place_of("glue_database"))

    def layout(self, delivery: Delivery) -> Layout:
        limits = glue.glue_limits if self.database else parquet_limits
        return Layout(delivery, f"{self.stem(delivery.table)}/", {c: limits(c.type) for c in delivery.columns})

    def present(self, table: TableName) -> set[str]:
        prefix = f"{self.stem(table)}/"
        return {key for key in self.store.keys(prefix) if _DATA_FILE.fullmatch(key.removeprefix(prefix))}

    def outdated(self, cursor: Cursor) -> bool:
        return cast(LakeNotes, cursor.notes).get("glue") != self.database

    def prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        layout, before = self.layout(delivery), {*state.files, *state.pending}
        if catalog := self._catalog(delivery):
            catalog.existing()
        notes = LakeNotes(glue=self.database, columns=[list(column) for column in delivery.columns])
        same_columns = state.cursor and cast(LakeNotes, state.cursor.notes)["columns"] == notes["columns"]
        partial = delivery.scope == "delta" and same_columns
        layout.check(delivery.rows if partial else delivery.everything)
        # A table with no rows and no partitions still shows its columns.
        files = layout.count(delivery.everything) or ({} if layout.parts else {layout.key((0,)): 0})
        if self.store.confuses(files):
            raise TableRefusedError("two partitions differ only in case, and this disk would give them one folder.")
        written = layout.count(delivery.rows) if delivery.scope == "delta" else files
        # A file that lost a row has either gained another or changed its count.
        due = [key for key in files if not partial or key in written or files[key] != state.files.get(key)]
        if delivery.adopt:
            before |= self.present(delivery.table)
            if delivery.scope != "replace":
                self._check_nothing_is_lost(delivery, layout, folder)
        sent = Sent(rows=sum(written.values()))
        if delivery.scope == "delta" and delivery.unique:
            sent.deleted = delivery.gone.count("*").fetchall()[0][0] if delivery.gone is not None else 0
        else:
            sent.deleted = max(sum(state.files.values()) + sent.rows - sum(files.values()), 0)
        return Change(files, layout.write({key: files[key] for key in due}, folder), before - files.keys(), notes, sent)

    def _check_nothing_is_lost(self, delivery: Delivery, layout: Layout, folder: Path) -> None:
        """Files are written from the engine's rows alone, so adopted rows can't stay beside them."""
        names = [name for name, _ in delivery.columns if not (delivery.from_files and name == FILE_ID)]
        compared = listed(delivery.key if delivery.unique and not delivery.identity else names)
        ours = delivery.everything.project(projection(list(layout.limits_by_column.items()))).project(compared)
        theirs = self._read(delivery, layout, folder).project(compared)
        if lost := theirs.except_(ours).count("*").fetchall()[0][0]:
            raise TableRefusedError(
                f"{self.store.url(layout.prefix)} holds {lost:,} rows that the engine lacks, and the lake keeps only "
                "the engine's. Load its files through the feed first, or move them away."
            )

    def _read(self, delivery: Delivery, layout: Layout, folder: Path) -> duckdb.DuckDBPyRelation:
        """The rows that a reader sees. A column that the files lack is NULL."""
        keys = {str(self.store.fetch(key, folder)): key for key in sorted(self.present(delivery.table))}
        files = read_files([Path(path) for path in keys], """, union_by_name = true, filename = '#path'""")
        folders = ", ".join(
            f"({literal(path)}, [{texts(layout.values(key))}]::VARCHAR[])" for path, key in keys.items()
        )
        try:
            found = {name.lower() for name in delivery.engine.sql(f"FROM {files}").columns}
        except duckdb.Error as error:
            raise TableRefusedError(f"{self.store.url(layout.prefix)} holds other files: {brief(error)}") from None
        values = {}
        for column, limits in layout.limits_by_column.items():
            value = quote(column.name) if column.name.lower() in found else f"NULL::{limits.type}"
            if column in layout.parts and column.name.lower() not in found:
                value = f'TRY_CAST("#values"[{layout.parts.index(column) + 1}] AS {limits.type})'
            values[Column(column.name, limits.type)] = value
        named = f'(VALUES {folders}) folders("#path", "#values")'
        return typed(delivery.engine.sql(f'FROM {files} JOIN {named} USING ("#path")'), values)

    def _catalog(self, delivery: Delivery) -> glue.Catalog | None:
        if not self.database:
            return None
        table, layout = delivery.table, self.layout(delivery)
        name = table.name if table.schema == self.schema else f"{table.schema}_{table.name}"
        return glue.Catalog(self.aws, self.database, glue.described(name, layout, self.store.url(layout.prefix)))

    def announce(self, delivery: Delivery, change: Change) -> None:
        if catalog := self._catalog(delivery):
            catalog.register(self.layout(delivery), change.files)

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        layout = self.layout(delivery)
        with disk_errors(), tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            if present := self.present(delivery.table):
                ours = delivery.everything.project(projection(list(layout.limits_by_column.items())))
                compare_rows(delivery, ours, self._read(delivery, layout, Path(folder)), "false", result)
                if delivery.after and (strays := sorted(present - self.state(delivery.table).files.keys())):
                    result.message = f"eltkit did not write {self.store.url(strays[0])}, and leaves it. Move it away."
            elif result.engine_rows:
                note_absent(result, "the table has no files.")

    def script(self, delivery: Delivery) -> list[str]:
        layout = self.layout(delivery)
        folders = "".join(f"{name}=<value>/" for name, _ in layout.parts)
        lines = [f"-- Parquet files in {self.store.url(layout.prefix + folders)}, with the columns:"]
        lines += [f"--   {quote(column.name)} {limits.type}" for column, limits in layout.stored]
        return lines + ([f"-- Registered in the Glue database {self.database}"] if self.database else [])

    def check(self) -> Iterator[str]:
        yield from super().check()
        if self.database:
            glue.Catalog(self.aws, self.database, {"Name": "eltkit_debug"}).existing()
            yield "read the Glue catalog"
