"""JSON: an array of objects, or one object after another as in JSON Lines. Every value is read as text."""

from collections.abc import Collection, Iterator
from typing import IO

import pyarrow as pa

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.readers.base import Findings, batch_of, line_of
from eltkit.readers.cells import NOT_TEXT, tidied, why_not_text
from eltkit.readers.columns import check_width, find_fields, warn_unknown
from eltkit.readers.content import Chunks, Content
from eltkit.readers.json_flat import Flat, split_flat
from eltkit.readers.json_records import Record, Splitter, as_text
from eltkit.results import Fault


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    table = _Columns(layout, findings, [] if layout.controlfile else _all_keys(content, layout))
    for part in _parts(content, layout, fast=True):
        yield table.of_flat(part) if isinstance(part, Flat) else table.of_records(part)
    if table.found and (absent := [name for name in table.names if name not in table.found]):
        findings.warn(f"no record has {', '.join(absent)}")


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    for part in _parts(content, layout, fast=False):
        for record in () if isinstance(part, Flat) else part:
            if record.position in lines:
                out.write(f"{record.text}\n".encode(layout.encoding, "surrogateescape"))


def _parts(content: Content, layout: Layout, *, fast: bool) -> Iterator[Flat | list[Record]]:
    splitter = Splitter()
    keys: tuple[str, ...] = ()

    def last_end(data: bytes) -> int:
        in_array = splitter.in_array or (splitter.expects == "start" and data.lstrip().startswith(b"["))
        return (data.rfind(b"},") + 2 if in_array and b"}," in data else 0) or data.rfind(b"\n") + 1

    chunks = Chunks(content.utf8_blocks(layout.encoding), last_end)
    while True:
        data = chunks.take(splitter.line, splitter.unfinished.encode(errors="surrogateescape"))
        ready = fast and splitter.expects == "value" and not (chunks.final and splitter.in_array)
        if ready and (flat := split_flat(data, keys, splitter.in_array, splitter.position)):
            splitter.line, splitter.unfinished = splitter.line + data.count(b"\n"), ""
            splitter.count += len(flat.lines)
            yield flat
        else:
            records = list(splitter.split(data.decode(errors="surrogateescape"), chunks.final))
            widest: list[tuple[str, object]] = max(
                (record.value for record in records if not record.problem), key=len, default=[]
            )
            keys = max(keys, tuple(dict(widest)), key=len)
            yield records
        if chunks.final:
            break
    if splitter.expects == "start":
        raise DataError("the file is empty: it holds no JSON.")


def _all_keys(content: Content, layout: Layout) -> list[str]:
    keys: dict[str, object] = {}
    for part in _parts(content, layout, fast=True):
        for record in () if isinstance(part, Flat) else part:
            keys.update(() if record.problem else record.value)
        check_width(len(keys), None)
    return [key for key in keys if not NOT_TEXT.search(key)]


class _Columns:
    """Puts each object's values in their columns."""

    def __init__(self, layout: Layout, findings: Findings, keys: list[str]) -> None:
        self.layout, self.findings, self.keys = layout, findings, keys
        self.names = layout.controlfile.names if layout.controlfile else distinct_names(keys)
        self.found: set[str] = set()
        self._positions: dict[tuple[str, ...], list[int] | str] = {}

    def of_flat(self, flat: Flat) -> pa.RecordBatch:
        positions = self._find(flat.keys)
        if isinstance(positions, str):
            raise DataError(positions + ".", line_of(flat.lines[0].as_py()))
        columns = [*flat.columns(), pa.nulls(len(flat.lines), pa.string())]
        return batch_of([tidied(columns[at], self.layout) for at in positions], self.names, flat.lines)

    def of_records(self, records: list[Record]) -> pa.RecordBatch:
        rows, lines = [], []
        for record in records:
            keys, values = zip(*record.value, strict=True) if record.value and not record.problem else ((), ())
            positions = record.problem or self._positions.get(keys) or self._find(keys)
            if isinstance(positions, str):
                self.findings.reject(record.position, Fault(line_of(record.position), None, record.text, positions))
                continue
            values = (*values, None)
            row = [as_text(values[at]) for at in positions]
            if not (("\\u" in record.text or not record.text.isascii()) and self._not_text(record, row)):
                rows.append(row)
                lines.append(record.position)
        cells = zip(*rows, strict=True) if rows else [()] * len(self.names)
        columns = [tidied(pa.array(column, pa.string()), self.layout) for column in cells]
        return batch_of(columns, self.names, pa.array(lines, pa.int64()))

    def _not_text(self, record: Record, row: list[str | None]) -> bool:
        cells = [*zip(self.names, row, strict=True), *((None, key) for key, _ in record.value)]
        faults = [
            Fault(line_of(record.position), name, cell, why_not_text(cell, self.layout))
            for name, cell in cells
            if cell and NOT_TEXT.search(cell)
        ]
        if faults:
            self.findings.reject(record.position, *faults)
        return bool(faults)

    def _find(self, keys: tuple[str, ...]) -> list[int] | str:
        """Where among `keys` each column is, -1 if nowhere. Or else the problem."""
        if controlfile := self.layout.controlfile:
            found = find_fields(keys, controlfile)
            used = {at for positions in found.values() for at in positions}
            if unknown := [key for at, key in enumerate(keys) if at not in used]:
                warn_unknown(unknown, self.layout, self.findings)
        else:
            found = {name: [] for name in self.names}
            columns = dict(zip(self.keys, found.values(), strict=True))
            for at, key in enumerate(keys):
                columns.get(key, []).append(at)
        self.found.update(name for name, positions in found.items() if positions)
        twice = next((name for name, positions in found.items() if len(positions) > 1), None)
        answer = f"the key {twice} is there twice" if twice else [at[0] if at else -1 for at in found.values()]
        if len(self._positions) < 10_000:
            self._positions[keys] = answer
        return answer
