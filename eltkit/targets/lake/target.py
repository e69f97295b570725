"""The lake target. A change rewrites the files that hold its rows, from the engine's table."""

import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import duckdb
from duckdb import DuckDBPyRelation

from eltkit.errors import ProjectError
from eltkit.plugins import Capabilities
from eltkit.project import values
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.profiles import Output
from eltkit.results import Comparison
from eltkit.sql.text import listed, literal, quote
from eltkit.sql.types import Column
from eltkit.targets.base import Cursor, Delivery, Notes, Sent, TableRefusedError
from eltkit.targets.comparing import ODD, compare_rows, count_rows, in_engine_types, note_absent, stored
from eltkit.targets.filed.columns import parquet_limits, projection
from eltkit.targets.filed.stores import OWN_FOLDER, Bucket
from eltkit.targets.filed.target import Change, FiledTarget, State, disk_errors
from eltkit.targets.lake import glue, passing
from eltkit.targets.lake.adopted import AdoptedFiles, Outcome
from eltkit.targets.lake.layout import Layout, read_files
from eltkit.targets.lake.reading import KEY, read_rows
from eltkit.targets.spark.settings import SPARK_SETTINGS, spark_of

_DATA_FILE = re.compile(r"([^/]+=[^/]*/)*[^/._][^/]*")


class LakeNotes(Notes, total=False):
    """What the cursor of a lake's table says about it: its Glue database, and each column's name and type."""

    glue: str | None
    columns: list[list[str]]
    # The adopted files, and the key that their index is on.
    adopted: list[str]
    key: list[str]


class LakeTarget(FiledTarget):
    capabilities = Capabilities(runs_models=True, dialect="spark")
    keeps_adopted_rows = takes_portions = True

    def __init__(self, output: Output, root: Path) -> None:
        super().__init__(output, root, {"glue_database": values.text, **SPARK_SETTINGS})
        self.runner = None
        if spark := spark_of(output):
            # Only a lake with Spark pays for importing the translator.
            from eltkit.targets.spark.runner import SparkRunner
            from eltkit.targets.spark.session import Spark

            # `close` leaves it open, since Spark is slow to start and tables are published between its models.
            self.runner = SparkRunner(self, Spark(*spark, log=root / "target" / "spark.log"))
        self.database: str | None = self.settings.get("glue_database")
        if self.database and not isinstance(self.store, Bucket):
            raise ProjectError("glue_database needs a path on S3.", output.raw.place_of("glue_database"))

    def layout(self, delivery: Delivery) -> Layout:
        limits = glue.glue_limits if self.database else parquet_limits
        return Layout(delivery, f"{self.stem(delivery.table)}/", {c: limits(c.type) for c in delivery.columns})

    def present(self, table: TableName) -> set[str]:
        prefix = f"{self.stem(table)}/"
        return {key for key in self.store.keys(prefix) if _DATA_FILE.fullmatch(key.removeprefix(prefix))}

    def notes(self, delivery: Delivery) -> LakeNotes:
        return LakeNotes(glue=self.database, columns=[list(column) for column in delivery.columns])

    def contents(self, state: State) -> tuple[set[str], list[Column]]:
        """The files that a cursor speaks for, and their columns in the types that they are stored in."""
        notes = _notes(state)
        limits = glue.glue_limits if notes.get("glue") else parquet_limits
        columns = [Column(name, limits(type).type) for name, type in notes.get("columns", ())]
        return {*state.files, *notes.get("adopted", ())}, columns

    def outdated(self, cursor: Cursor) -> bool:
        return cast(LakeNotes, cursor.notes).get("glue") != self.database

    def prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        layout, before = self.layout(delivery), {*state.files, *state.pending}
        notes = self.notes(delivery)
        same_columns = _notes(state).get("columns") == notes["columns"]
        narrow = delivery.scope == "delta" and same_columns
        layout.check(delivery.rows if narrow else delivery.everything)
        theirs = self._theirs(delivery, state)
        if delivery.given:
            return self._take(delivery, state, theirs, folder)
        if delivery.adopt and delivery.scope != "replace":
            self._check_nothing_is_lost(layout, state, self.present(delivery.table) - theirs, folder)
        adopted = self._keep(layout, theirs, folder, indexed=narrow and _is_indexed(delivery, state))
        layout.share_with(adopted.stay)
        rows, staying = passing.divided(delivery, state, lambda: self.present(delivery.table))
        # A table with no rows and no partitions still shows its columns.
        made = layout.count(rows) or ({} if layout.parts or staying else {layout.key((0,)): 0})
        files = staying | made
        layout.check_names(self.store, [*files, *adopted.stay])
        written = layout.count(delivery.rows) if delivery.scope == "delta" else made
        # A file that lost a row has either gained another or changed its count.
        sure = narrow and not delivery.passing
        due = [key for key in made if not sure or key in written or made[key] != state.files.get(key)]
        sent = Sent(rows=sum(written.values()), warnings=adopted.warnings)
        if delivery.scope == "delta" and delivery.unique:
            sent.deleted = count_rows(delivery.gone) if delivery.gone is not None else 0
        else:
            sent.deleted = max(sum(state.files.values()) + sent.rows - sum(files.values()), 0)
        if self.database:
            sent.warnings += glue.too_fine_for_athena(layout, delivery.rows)
        prepared = layout.write({key: files[key] for key in due}, folder)
        change = Change(files, prepared, (before | theirs) - files.keys() - adopted.stay, notes, sent)
        return self._with_adopted(delivery, state, change, adopted)

    def _index(self, table: TableName) -> str:
        return f"{OWN_FOLDER}/{self.stem(table)}.keys"

    def _theirs(self, delivery: Delivery, state: State) -> set[str]:
        """The files that were adopted before, or are now."""
        if not (delivery.adopt or _notes(state).get("adopted")):
            return set()
        others = self.present(delivery.table) - {*state.files, *state.pending}
        return others if delivery.adopt else others.intersection(_notes(state)["adopted"])

    def _keep(self, layout: Layout, theirs: set[str], folder: Path, *, indexed: bool) -> Outcome:
        if not theirs or layout.delivery.scope == "replace":
            return Outcome(set())
        files = AdoptedFiles(self.store, layout, folder, self._index(layout.delivery.table))
        return (files.after_change(theirs) if indexed else None) or files.after_reading(self._fetched(theirs, folder))

    def _take(self, delivery: Delivery, state: State, theirs: set[str], folder: Path) -> Change:
        """Add rows that were adopted elsewhere, in adopted files of their own."""
        layout = self.layout(replace(delivery, everything=delivery.rows, from_files=False))
        layout.share_with(theirs, "adopted")
        counts = layout.count(delivery.rows)
        new = layout.write(counts, folder)
        unchanged = self.layout(replace(delivery, rows=delivery.rows.limit(0)))
        files = AdoptedFiles(self.store, unchanged, folder, self._index(delivery.table))
        adopted = files.after_reading(self._fetched(theirs, folder) | new)
        change = Change(state.files, new, set(), _notes(state), Sent(rows=sum(counts.values())))
        return self._with_adopted(delivery, state, change, adopted)

    def _with_adopted(self, delivery: Delivery, state: State, change: Change, adopted: Outcome) -> Change:
        change.sent.adopted, change.mended = bool(adopted.stay), adopted.prepared
        if adopted.stay:
            change.notes = {**change.notes, "adopted": sorted(adopted.stay), "key": _unique_key(delivery)}
        elif _notes(state).get("adopted"):
            change.gone.add(self._index(delivery.table))
        return change

    def _check_nothing_is_lost(self, layout: Layout, state: State, ours: set[str], folder: Path) -> None:
        """The files that another engine file wrote are written again, from this one's rows alone."""
        delivery = layout.delivery
        names = [name for name, _ in delivery.columns if not (delivery.from_files and name == FILE_ID)]
        compared = listed(delivery.key if delivery.unique and not delivery.identity else names)
        rows = delivery.everything.project(projection(list(layout.limits_by_column.items()))).project(compared)
        held = self._read(layout, ours, folder).project(compared) if ours else rows.limit(0)
        # A publish that was cut short may have left a row both in its old file and in its new one.
        if lost := count_rows((held.distinct() if state.pending else held).except_(rows)):
            raise TableRefusedError(
                f"{self.store.url(layout.prefix)} holds {lost:,} rows that eltkit wrote and the engine lacks. Load "
                f"their files again. Or, to keep them as adopted rows, delete "
                f"{self.store.url(self.state_key(delivery.table))} and adopt again."
            )

    def _fetched(self, keys: Collection[str], folder: Path) -> dict[str, Path]:
        return {key: self.store.fetch(key, folder) for key in sorted(keys)}

    def _read(self, layout: Layout, keys: Collection[str], folder: Path) -> DuckDBPyRelation:
        return read_rows(layout, self._fetched(keys, folder), self.store.url(layout.prefix))

    def last_file_ids(self, tables: Sequence[TableName], *, adopting: bool) -> Iterator[int]:
        for table in tables:
            with _scratch() as folder, duckdb.connect() as reader, suppress(duckdb.Error):
                keys = sorted(self.present(table)) if adopting or not self.state(table).cursor else []
                # Most lakes have no such column, and one file shows that.
                for some in (keys[:1], keys) if keys else ():
                    files = read_files(self._fetched(some, folder).values(), ", union_by_name = true")
                    yield reader.sql(f"SELECT max(TRY_CAST({FILE_ID} AS BIGINT)) FROM {files}").fetchall()[0][0] or 0

    def adopted_rows(self, delivery: Delivery, name: str) -> DuckDBPyRelation:
        with _scratch() as folder:
            if not (theirs := self._theirs(delivery, self.state(delivery.table))):
                return in_engine_types(delivery, delivery.rows.limit(0).project(f"*, false AS {quote(ODD)}"))
            rows = self._read(self.layout(delivery), theirs, folder)
            return stored(delivery.engine, name, in_engine_types(delivery, rows))

    def _catalog(self, delivery: Delivery) -> glue.Catalog | None:
        if not self.database:
            return None
        table, layout = delivery.table, self.layout(delivery)
        name = table.name if table.schema == self.schema else f"{table.schema}_{table.name}"
        return glue.Catalog(self.aws, self.database, glue.described(name, layout, self.store.url(layout.prefix)))

    def check_catalog(self, delivery: Delivery) -> None:
        if catalog := self._catalog(delivery):
            catalog.existing()

    def announce(self, delivery: Delivery, change: Change) -> None:
        if catalog := self._catalog(delivery):
            adopted = cast(LakeNotes, change.notes).get("adopted", ())
            catalog.register(self.layout(delivery), [*change.files, *adopted])

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        layout = self.layout(delivery)
        with _scratch() as folder:
            if present := self.present(delivery.table):
                ours = delivery.everything.project(projection(list(layout.limits_by_column.items())))
                adopted = _notes(state := self.state(delivery.table)).get("adopted", ())
                foreign = f"{quote(KEY)} IN ({', '.join(map(literal, adopted))})" if adopted else "false"
                read = partial(self._read, layout, folder=folder)
                try:
                    theirs = (
                        passing.rows_in(delivery.portion, present, state, read) if delivery.portion else read(present)
                    )
                except TableRefusedError:
                    # Only eltkit's own files can be written again, so a fault in any other stays a refusal.
                    if others := present - state.files.keys():
                        read(others)
                    note_absent(result, "a file that eltkit wrote is damaged.")
                    return
                if theirs is None:
                    theirs = ours.limit(0).project(f"*, false AS {quote(ODD)}, '' AS {quote(KEY)}")
                compare_rows(delivery, ours, theirs, foreign, result)
                if delivery.after and (strays := sorted(present - {*state.files, *adopted})):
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
        if self.runner:
            yield from self.runner.check()


def _notes(state: State) -> LakeNotes:
    return cast(LakeNotes, state.cursor.notes if state.cursor else {})


def _unique_key(delivery: Delivery) -> list[str]:
    return list(delivery.key) if delivery.unique else []


def _is_indexed(delivery: Delivery, state: State) -> bool:
    """A publish that was cut short may have left an index on another key."""
    return not state.pending and _notes(state).get("key") == _unique_key(delivery)


@contextmanager
def _scratch() -> Iterator[Path]:
    with disk_errors(), tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
        yield Path(folder)
