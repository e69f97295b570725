"""The file target. Each change writes the table's whole file again, under another name, and then renames it."""

import hashlib
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

from eltkit.project import values
from eltkit.project.layout import LAYOUT_SETTINGS
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.results import Comparison
from eltkit.targets.base import Cursor, Delivery, Sent
from eltkit.targets.comparing import note_absent
from eltkit.targets.file.export import Export, notes_of_file
from eltkit.targets.filed.columns import ordering
from eltkit.targets.filed.target import Change, FiledTarget, State, disk_errors

# The module that writes each format.
_FORMATS = {name: name for name in ("json", "parquet", "xlsx", "xml", "yaml", "fixed")}
_FORMATS |= {"csv": "delimited", "tsv": "delimited", "jsonl": "json"}
_SETTINGS: dict[str, values.Parser] = {
    "format": values.one_of(*sorted(_FORMATS)),
    "delimiter": lambda value: LAYOUT_SETTINGS["delimiter"](values.text(value)),
    **dict.fromkeys(("header", "escape_formulas"), values.flag),
    **dict.fromkeys(("root_tag", "record_tag"), values.text),
}


class FileTarget(FiledTarget):
    def __init__(self, output: Output, root: Path) -> None:
        super().__init__(output, root, _SETTINGS)
        self.options = {"format": "csv"} | {key: self.settings[key] for key in _SETTINGS if key in self.settings}

    def key(self, table: TableName) -> str:
        return f"{self.stem(table)}.{self.options['format'].replace('fixed', 'txt')}"

    def state_key(self, table: TableName) -> str:
        """Targets of several formats may share a folder."""
        return super().state_key(TableName(table.schema, f"{table.name}.{self.options['format']}"))

    def present(self, table: TableName) -> set[str]:
        return self.store.keys(self.key(table))

    def _template(self, name: str | None) -> list[str] | None:
        return [name, _digest(path) if (path := self.root / name).is_file() else ""] if name else None

    def outdated(self, cursor: Cursor) -> bool:
        notes = notes_of_file(cursor)
        template = notes["template"]
        return notes["options"] != self.options or template != self._template(template[0] if template else None)

    def _format(self) -> ModuleType:
        return import_module(f"{__package__}.{_FORMATS[self.options['format']]}")

    def check(self) -> Iterator[str]:
        # It fails if the format needs an extra that is missing.
        self._format()
        yield from super().check()

    def prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        rows = delivery.everything.order(order) if (order := ordering(delivery)) else delivery.everything
        notes = notes_of_file(state.cursor)
        export = Export(delivery, rows, folder / "export.part", self.options, self.root, notes)
        key = self.key(delivery.table)
        self._format().write(export)
        notes |= {"options": self.options, "template": self._template(delivery.storage.record_template)}
        notes["sha256"] = _digest(export.path)
        count = delivery.everything.count("*").fetchall()[0][0]
        return Change({key: count}, {key: export.path}, set(), notes, Sent(rows=count, warnings=export.warnings))

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        """Not every format can be read back in the same types, so the file is compared with what was written."""
        after, key = delivery.after, self.key(delivery.table)
        with disk_errors(), tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            if not self.present(delivery.table):
                note_absent(result, "the file is not there.")
            elif not after or notes_of_file(after)["sha256"] != _digest(self.store.fetch(key, Path(folder))):
                note_absent(result, "the file is not as eltkit wrote it.")
            elif after.token != delivery.token:
                note_absent(result, "the file holds another version of the table.")
            else:
                result.target_rows = result.engine_rows

    def script(self, delivery: Delivery) -> list[str]:
        names = ", ".join(name for name, _ in delivery.columns)
        return [f"-- The file {self.store.url(self.key(delivery.table))}, with the columns: {names}"]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
