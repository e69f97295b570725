"""The reader for workbooks (xlsx, xlsm, xlsb, xls and ods), through calamine. A record's "line" is its row."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from eltkit import plugins
from eltkit.errors import DataError, plural, suggest
from eltkit.project import values
from eltkit.project.layout import Layout
from eltkit.readers.base import LINE, Findings, batch_of, counted_from
from eltkit.readers.cells import bytes_of, nulled, trimmed, without_blank_rows
from eltkit.readers.columns import leave_out, with_all_fields
from eltkit.readers.content import Content
from eltkit.readers.control_lines import ControlLines, has_control_lines
from eltkit.readers.delimited.header import TITLE_LINES, TableShape, find_shape, without_repeated_headers
from eltkit.readers.excel.cells import cell_text, column_of, with_real_dates, write_cell
from eltkit.readers.excel.misread import Misread
from eltkit.readers.excel.package import Package
from eltkit.readers.lines import footer_start, skipped_lines
from eltkit.readers.parts import own_lines, read_parts
from eltkit.results import Fault

with plugins.extras():
    import python_calamine as calamine

_CELLS = 1 << 17
# Rows are joined with this, for the code that finds the header and the footer of delimited text.
_GAP = "\x1f"
_NO_BREAKS = str.maketrans(dict.fromkeys("\r\n\0" + _GAP, " "))


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    with _opened(content, layout) as book:
        names = book.chosen()
        yield from read_parts(
            [f"sheet {name}" for name in names], [partial(book.read, name) for name in names], findings
        )


def all_lines(content: Content, layout: Layout) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The rows of the first sheet to be read, as lines."""
    with _opened(content, layout) as book:
        sheet = book.load(book.chosen()[0])
        rows = _as_patterns_see(sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.start else ())
        yield rows, counted_from(1, len(rows))


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    """An xlsx with the same sheets, so that `sheet` picks the same ones."""
    with plugins.extras():
        import xlsxwriter

    with _opened(content, layout) as book, xlsxwriter.Workbook(out, {"in_memory": True}) as copy:
        chosen = book.chosen()
        for name in book.names:
            target = copy.add_worksheet(name[:31])
            if name in chosen:
                sheet = _Sheet(book, name, Findings())
                wanted = own_lines(lines, chosen.index(name), len(chosen))
                wanted |= sheet.findings.control.needed_lines if sheet.findings.control else set()
                rows = (
                    row
                    for line, row in enumerate(sheet.all_rows(), 1)
                    if line in wanted or not sheet.first <= line < sheet.end
                )
                for at, row in enumerate(rows):
                    for column, cell in enumerate(row):
                        write_cell(copy, target, at, column, cell)


@contextmanager
def _opened(content: Content, layout: Layout) -> Iterator["_Book"]:
    with content.on_disk() as path, path.open("rb") as file:
        package = Package(path, layout)
        try:
            # From the content, since a workbook's extension may be another kind's.
            with calamine.CalamineWorkbook.from_filelike(file) as workbook:
                yield _Book(workbook, package, layout)
        except calamine.PasswordError:
            raise DataError("the workbook is locked with a password. Ask for one without.") from None
        except BaseException as error:
            if not isinstance(error, calamine.CalamineError) and type(error).__name__ != "PanicException":
                raise
            file.seek(0)
            start = file.read(512)
            kind = (
                "a web page or XML"
                if start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")
                else "text: set format to csv"
            )
            advice = "Ask for the file again." if b"\0" in start or not start else f"It looks like {kind}."
            raise DataError(f"not a workbook that can be read ({error}). {advice}") from None


class _Book:
    """An open workbook, which chooses the sheets to read and holds one at a time."""

    def __init__(self, workbook: Any, package: Package, layout: Layout) -> None:
        self.workbook, self.package, self.layout = workbook, package, layout
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        self.names: list[str] = [sheet.name for sheet in sheets]
        self._visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
        self._loaded: dict[str, Any] = {}
        self.misread = Misread()

    def load(self, name: str) -> Any:
        """Only the sheet last asked for is held in memory."""
        if name not in self._loaded:
            self._loaded.clear()
            self.misread = self.package.inspect_sheet(name)
            self._loaded[name] = self.workbook.get_sheet_by_name(name, load_merged_cells=False)
        return self._loaded[name]

    def chosen(self) -> list[str]:
        wanted = self.layout.sheet
        if wanted and wanted in self.names:
            return [wanted]
        if wanted and wanted.lower() not in ("*", "all"):
            return list(dict.fromkeys(map(self._named, values.items(wanted)))) or [self._named(wanted)]
        filled = [name for name in reversed(self._visible) if self._has_data(name)][::-1]
        if len(filled) > 1 and not wanted:
            advice = "In rules.csv, set sheet to a name, a number, or * for all."
            raise DataError(f"it has {len(filled)} sheets with data: {', '.join(filled)}.", advice=advice)
        if not filled:
            raise DataError("the workbook is empty: no visible sheet has even a header.")
        return filled

    def _has_data(self, name: str) -> bool:
        sheet = self.load(name)
        rows = sheet.iter_rows(preserve_errors=True) if sheet.start else ()
        return any(str(cell).strip() for row in rows for cell in row)

    def _named(self, wanted: str) -> str:
        if found := next((name for name in self.names if name.strip().lower() == wanted.lower()), None):
            return found
        if wanted.isascii() and wanted.isdigit() and 1 <= int(wanted[:9]) <= len(self.names):
            return self.names[int(wanted) - 1]
        advice = suggest(wanted, self.names) + (" Numbers count from 1." if wanted.isdigit() else "")
        raise DataError(f'it has {plural(len(self.names), "sheet")}, and none is "{wanted}".{advice}')

    def read(self, name: str, findings: Findings) -> Iterator[pa.RecordBatch]:
        findings.lists_columns = True
        sheet = _Sheet(self, name, findings)
        sheet.shape.form.refuse_footer(line.split(_GAP) for line in findings.footer)
        batches = without_repeated_headers(sheet.batches(), sheet.shape.header, sheet.shape.positions, self.layout)
        return (with_all_fields(batch, self.layout, real_dates=True) for batch in batches)


class _Sheet:
    """One worksheet. Its records are the rows from `first` up to, but not including, `end`."""

    def __init__(self, book: _Book, name: str, findings: Findings) -> None:
        self.sheet, self.layout, self.findings = book.load(name), book.layout, findings
        self.misread = book.misread
        layout, controlfile = self.layout, book.layout.controlfile
        # Columns that go by position count from A, unless only the used ones fit.
        self.left: int = (self.sheet.start or (0, 0))[1]
        by_position = layout.skip is not None and controlfile is not None
        self.width = max(self.sheet.width, len(controlfile.positions) if controlfile and by_position else 0)
        if controlfile and controlfile.rules("column"):
            self.width = max(self.left + self.sheet.width, 1 + max(controlfile.places) if by_position else 0)
        self.padding = [None] * min(self.left, self.width - self.sheet.width)
        self.passed_over = self._control_rows() if has_control_lines(layout) else set()
        rows = enumerate(islice(self.rows(), skipped_lines(layout, findings) + 2 * TITLE_LINES + 1), 1)
        top = "".join("\n" if line in self.passed_over else f"{_as_line(row)}\n" for line, row in rows)
        self.shape: TableShape = find_shape(top, replace(layout, delimiter=_GAP, quote=None, escape=None), findings)
        self.first, self.end = 1 + top.count("\n", 0, self.shape.start), 1 + (self.sheet.end or (-1,))[0] + 1
        if layout.footer:
            above = max(self.end - 1001, self.first - 1)
            self.end = 1 + above + footer_start(list(map(_as_line, islice(self.rows(), above, None))), layout, findings)

    def _control_rows(self) -> set[int]:
        """The comments, header and trailer."""
        self.findings.control = ControlLines(self.layout)
        lines = _as_patterns_see(self.all_rows())
        return {at + 1 for at in pc.indices_nonzero(self.findings.control.passed_over(lines, final=True)).to_pylist()}

    def rows(self) -> Iterator[list[Any]]:
        """The rows, with those to pass over left empty."""
        if not self.passed_over:
            return self.all_rows()
        return ([None] * len(row) if line in self.passed_over else row for line, row in enumerate(self.all_rows(), 1))

    def all_rows(self) -> Iterator[list[Any]]:
        rows: Iterator[list[Any]] = (
            self.sheet.iter_rows(preserve_errors=True, empty_as_none=True) if self.sheet.start else iter(())
        )
        if self.misread.texts:
            rows = (self._corrected(line, row) for line, row in enumerate(rows, 1))
        if self.width == self.sheet.width:
            return rows
        return (list(islice(chain(self.padding, row, [None] * self.width), self.width)) for row in rows)

    def _corrected(self, line: int, row: list[Any]) -> list[Any]:
        for column, text in self.misread.texts.get(line, {}).items():
            row[column - self.left] = text
        return row

    def batches(self) -> Iterator[pa.RecordBatch]:
        rows, line = islice(self.rows(), self.first - 1, max(self.end, self.first) - 1), self.first
        while True:
            lot = list(islice(rows, _CELLS // (self.width or 1) + 1))
            yield self._batch(list(zip(*lot, strict=True)) or [()] * self.width, counted_from(line, len(lot)))
            if not lot:
                return
            line += len(lot)

    def _batch(self, cells: list[tuple[Any, ...]], lines: pa.Array) -> pa.RecordBatch:
        shape, layout = self.shape, self.layout
        fields = dict(enumerate(shape.form.fields))
        columns = [trimmed(column_of(own, fields.get(at), layout), layout) for at, own in enumerate(cells)]
        faults = self._faults(columns, lines)
        for line in sorted(faults):
            self.findings.reject(line, *faults[line])
        used = [with_real_dates(nulled(columns[at], layout), cells[at], fields.get(at)) for at in shape.positions]
        batch = without_blank_rows(batch_of(used, shape.names, lines), columns)
        return batch.filter(pc.invert(pc.is_in(batch[LINE], pa.array(faults, pa.int64())))) if faults else batch

    def _faults(self, columns: list[pa.Array], lines: pa.Array) -> dict[int, list[Fault]]:
        faults: dict[int, list[Fault]] = {}
        names, first = dict(zip(self.shape.positions, self.shape.names, strict=True)), lines[0].as_py() if lines else 0
        for at, column in enumerate(columns):
            if at >= self.shape.width and column.null_count < len(column):
                if self.layout.controlfile and self.layout.skip is None:
                    number = at + 1 + self.left - len(self.padding)
                    leave_out(f"the values in column {number}, which has no name", self.layout, self.findings)
                    continue
                for line, value in _where(column.is_valid(), column, lines):
                    faults.setdefault(line, [Fault(line, None, value, "this value is under no column")])
            elif at in names and b"\0" in bytes_of(column):
                for line, value in _where(pc.match_substring(column, "\0"), column, lines):
                    faults.setdefault(line, []).append(Fault(line, names[at], value, "holds a NUL character"))
        if not self.misread.problems:
            return faults
        for line in set(range(first, first + len(lines))) - self.passed_over:
            for column, problem in self.misread.problems.get(line, {}).items():
                if (at := column - self.left + len(self.padding)) in names:
                    value = columns[at][line - first].as_py() or ""
                    faults.setdefault(line, []).append(Fault(line, names[at], value, problem))
        return faults


def _where(chosen: pa.Array, column: pa.Array, lines: pa.Array) -> Iterator[tuple[int, str]]:
    return zip(lines.filter(chosen).to_pylist(), column.filter(chosen).to_pylist(), strict=True)


def _as_patterns_see(rows: Iterable[list[Any]]) -> pa.Array:
    """To a pattern, a row is its cells with commas between them."""
    return pa.array([_as_line(row).strip(_GAP).replace(_GAP, ",") for row in rows], pa.string())


def _as_line(row: list[Any]) -> str:
    return _GAP.join((cell_text(cell) or "").translate(_NO_BREAKS) for cell in row)
