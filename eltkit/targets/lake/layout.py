"""Which file each of a table's rows belongs in."""

import re
from collections.abc import Collection, Iterable, Mapping
from glob import escape
from itertools import chain, count
from pathlib import Path
from urllib.parse import quote as url_quote
from urllib.parse import unquote

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql.text import all_of, literal, quote
from eltkit.sql.types import FLOATS, TEXT, Column, is_discrete, is_nested
from eltkit.targets.base import Delivery, TableRefusedError
from eltkit.targets.comparing import count_rows, uncollated
from eltkit.targets.filed.columns import check_fit, ordering, projection
from eltkit.targets.filed.stores import Folder, Store
from eltkit.targets.fitting import ColumnLimits

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
MOST_FILES = 50_000
# Appended rows are kept apart by the file that brought them, so that a new file rewrites little.
_FILES_TOGETHER = 16
_ROWS_A_PASS, _MOST_PASSES = 500_000, 100
_LONGEST_NAME = 255
_PARQUET = "FORMAT parquet, COMPRESSION snappy"


class Layout:
    """The files of one table in the lake. As in Hive, a partition's values are in its folders' names, not its files."""

    def __init__(self, delivery: Delivery, prefix: str, limits_by_column: Mapping[Column, ColumnLimits]) -> None:
        self.delivery, self.prefix = delivery, prefix
        self.parts = [delivery.column(name, "partition_by") for name in delivery.storage.partition_by]
        self.limits_by_column = {column: limits_by_column[column] for column in delivery.columns}
        self.stored = [(column, limits) for column, limits in self.limits_by_column.items() if column not in self.parts]
        for name, type in self.parts:
            if type in (*FLOATS, "BLOB") or is_nested(type):
                raise TableRefusedError(f"partition_by names {name}, and a folder can't be named after a {type}.")
        if not self.stored:
            raise TableRefusedError("partition_by names every column, which leaves none for the files.")
        appended = delivery.from_files and not delivery.unique
        file_id = f"coalesce({FILE_ID}, 0)"
        group = f"{file_id} // {_FILES_TOGETHER}" if appended else "0"
        # Rows that leave the engine can't be written again with the next file's, so each file's stay on their own.
        self.by_file = appended and delivery.passing
        values = (uncollated(f"{quote(n)}::VARCHAR") if _goes_by_text(type) else quote(n) for n, type in self.parts)
        self._values = [*values, file_id if self.by_file else group]
        self._stem, self._folders = "file" if self.by_file else "part", dict[tuple[object, ...], str]()

    def share_with(self, adopted: Collection[str], stem: str | None = None) -> None:
        """Use the folders of these files, however they are spelt, and none of their names.

        A catalog has one folder for each partition, and writers differ in which characters they escape.
        """
        self._folders = {tuple(self.values(key)): key[: key.rindex("/") + 1] for key in sorted(adopted)}
        stem, taken = stem or self._stem, {key.rpartition("/")[2].rpartition("-")[0].casefold() for key in adopted}
        self._stem = next(own for own in chain([stem], (f"{stem}{n}" for n in count(2))) if own not in taken)

    def key(self, values: tuple[object, ...]) -> str:
        folders = (
            f"{url_quote(name, safe='')}={NULL_FOLDER if value is None else url_quote(str(value), safe='')}/"
            for (name, _), value in zip(self.parts, values, strict=False)
        )
        folder = self._folders.get(values[:-1]) or f"{self.prefix}{''.join(folders)}"
        return f"{folder}{self._stem}-{values[-1]}.parquet"

    def values(self, key: str) -> list[str | None]:
        """The partition that a file is in."""
        folders = folder_values(key.removeprefix(self.prefix))
        return [folders.get(name) for name, _ in self.parts]

    def count(self, rows: DuckDBPyRelation) -> dict[str, int]:
        """The rows in each file."""
        most = MOST_FILES + (count_rows(rows.select(FILE_ID).distinct()) if self.by_file else 0)
        if len(found := self._groups(rows).limit(most + 1).fetchall()) > most:
            raise TableRefusedError(f"partition_by would make over {MOST_FILES:,} files. Use a coarser column.")
        return {self.key(tuple(values)): count for *values, count in found}

    def _groups(self, rows: DuckDBPyRelation) -> DuckDBPyRelation:
        named = ", ".join(f"{value} AS v{n}" for n, value in enumerate(self._values))
        names = [f"v{n}" for n in range(len(self._values))]
        as_text = ", ".join(f"{name}::VARCHAR" for name in names)
        return rows.project(named).aggregate(f"{as_text}, count(*)", ", ".join(names))

    def check(self, rows: DuckDBPyRelation) -> None:
        check_fit(self.delivery, rows, self.stored, "Parquet")
        self.check_partitions(rows)

    def check_names(self, store: Store, keys: Collection[str]) -> None:
        for key in keys if isinstance(store, Folder) else ():
            if len((name := max(key.split("/"), key=lambda part: len(part.encode()))).encode()) > _LONGEST_NAME:
                raise TableRefusedError(
                    f"the folder for {unquote(name)[:80]!r} would have a name of over {_LONGEST_NAME} bytes, once "
                    "escaped. Partition by a column with shorter values."
                )
        if store.confuses(keys):
            raise TableRefusedError("two partitions differ only in case, and this disk would give them one folder.")

    def check_partitions(self, rows: DuckDBPyRelation) -> None:
        for name in (name for name, _ in self.parts if name.startswith(("_", "."))):
            raise TableRefusedError(
                f"partition_by names {name}, and readers skip folders whose names start with {name[0]!r}. "
                "Rename the column, or partition by another."
            )
        # Readers take each of these for NULL.
        named = ColumnLimits(TEXT, conditions=(f"lower({{0}}) NOT IN ('', 'null', '{NULL_FOLDER.lower()}')",))
        check_fit(self.delivery, rows, [(part, named) for part in self.parts], "The name of a partition's folder")

    def write(self, counts: Mapping[str, int], folder: Path) -> dict[str, Path]:
        """Write these files. DuckDB holds an open file's rows in memory, so each pass takes only some."""
        share, passes, rows = max(_ROWS_A_PASS, sum(counts.values()) // _MOST_PASSES), list[list[str]](), 0
        for key in sorted(counts):
            if not passes or (rows := rows + counts[key]) > share:
                passes.append([])
                rows = counts[key]
            passes[-1].append(key)
        return {k: file for n, keys in enumerate(passes) for k, file in self._write(keys, folder / str(n)).items()}

    def _write(self, keys: list[str], folder: Path) -> dict[str, Path]:
        folder.mkdir()
        engine, order = self.delivery.engine, ordering(self.delivery, without=self.parts)
        engine.register("#everything", self.delivery.everything)
        groups = [[*self.values(key), key.rpartition("-")[2].removesuffix(".parquet")] for key in keys]
        types = [*(TEXT if _goes_by_text(type) else type for _, type in self.parts), "BIGINT"]
        rows = (f"{number}, {texts(group)}" for number, group in enumerate(groups))
        casts = ", ".join(f'col{n + 1}::{type} AS "#v{n}"' for n, type in enumerate(types))
        wanted = f'(SELECT col0 AS "#file", {casts} FROM (VALUES {", ".join(f"({row})" for row in rows)}))'
        same = all_of(f'{value} IS NOT DISTINCT FROM "#v{n}"' for n, value in enumerate(self._values))
        source, columns = f'"#everything" JOIN {wanted} ON {same}', projection(self.stored)
        files = {key: folder / f"{number}.part" for number, key in enumerate(keys)}
        if len(keys) == 1:
            self.copy(f"SELECT {columns} FROM {source}", order, files[keys[0]])
            return files
        split = f"""({_PARQUET}, PARTITION_BY ("#file"), FILE_EXTENSION 'part')"""
        engine.execute(f'COPY (SELECT {columns}, "#file" FROM {source}) TO {literal(folder / "split")} {split}')
        for split_folder in (folder / "split").iterdir():
            pieces, file = list(split_folder.iterdir()), files[keys[int(split_folder.name.partition("=")[2])]]
            if len(pieces) == 1 and not order:
                pieces[0].rename(file)
            else:
                self.copy(f"FROM {read_files(pieces)}", order, file)
        return files

    def copy(self, query: str, order: str, file: Path) -> None:
        ordered = f"{query} ORDER BY {order}" if order else query
        self.delivery.engine.execute(f"COPY ({ordered}) TO {literal(file)} ({_PARQUET}, USE_TMP_FILE false)")


def _goes_by_text(type: str) -> bool:
    """Whether values that are equal in SQL, like 30 days and 1 month, may have folders of different names."""
    return type == TEXT or not is_discrete(type)


def file_ids_in(key: str) -> range:
    """The ids of the loaded files whose rows may be in a file of eltkit's. Rows with no id count as those of file 0."""
    if not (found := re.search(r"/(file|part)\d*-(\d+)\.parquet$", key)):
        return range(1)
    size = 1 if found[1] == "file" else _FILES_TOGETHER
    return range(start := int(found[2]) * size, start + size)


def texts(values: Iterable[str | None]) -> str:
    return ", ".join("NULL" if value is None else literal(value) for value in values)


def folder_values(path: str) -> dict[str, str | None]:
    """The names and values in the folders of a path that starts below the table's own."""
    pairs = (part.partition("=") for part in path.split("/")[:-1])
    return {unquote(name): None if value == NULL_FOLDER else unquote(value) for name, _, value in pairs}


def listed_paths(paths: Iterable[Path | str]) -> str:
    return f"[{', '.join(literal(escape(str(path))) for path in paths)}]"


def read_files(paths: Iterable[Path | str], options: str = "") -> str:
    return f"read_parquet({listed_paths(paths)}, hive_partitioning = false{options})"
