"""Suppliers' files: writing a table in each format, and reading a file with no engine."""

import csv
import io
import json
from dataclasses import dataclass
from xml.sax.saxutils import escape

import yaml

from eltkit.load.file_scan import FileScan
from eltkit.project.controlfile import parse_controlfile
from eltkit.project.layout import Layout, overridden, parse_overrides
from eltkit.readers.base import line_of


@dataclass
class Read:
    names: list
    rows: list
    lines: list
    errors: list
    warnings: str
    error_count: int

    @property
    def places(self):
        return [(error.line, error.field) for error in self.errors]

    @property
    def problem(self):
        return "; ".join(error.message for error in self.errors)


def read_file(path, controlfile=None, *, keep=True, **settings):
    """What the reader hands to the checks."""
    layout = overridden(Layout(controlfile and parse_controlfile(controlfile, "t.ctl")), parse_overrides(settings))
    reading = FileScan(path, layout, None)
    schema = reading.schema()
    batches = [batch for batch in reading.batches() if keep]
    rows = [row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)]
    assert reading.trouble is None
    findings = reading.findings
    names, lines = schema.names[:-1] if schema else [], [line_of(row[-1]) for row in rows]
    return Read(
        names, [row[:-1] for row in rows], lines, findings.errors, "; ".join(findings.warnings), findings.error_count
    )


def as_csv(names, rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([names, *rows])
    return out.getvalue().encode()


def as_objects(names, rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_jsonl(names, rows):
    return "".join(json.dumps(record) + "\n" for record in as_objects(names, rows)).encode()


def as_json(names, rows, **options):
    return json.dumps(as_objects(names, rows), ensure_ascii=False, **options).encode()


def as_yaml(names, rows, **options):
    return yaml.dump(as_objects(names, rows), Dumper=yaml.CSafeDumper, sort_keys=False, **options).encode()


def as_xml(names, rows):
    def record(row):
        pairs = zip(names, row, strict=True)
        return "".join(f"<{name}>{escape(str(cell or ''), {chr(13): '&#13;'})}</{name}>" for name, cell in pairs)

    return ("<rows>\n" + "".join(f"<row>{record(row)}</row>\n" for row in rows) + "</rows>").encode()


def workbook(hidden=(), **sheets):
    import openpyxl

    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def as_xlsx(names, rows):
    import xlsxwriter

    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"strings_to_formulas": False, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([names, *rows]):
            sheet.write_row(at, 0, row)
    return out.getvalue()


def as_xls(names, rows):
    import xlwt

    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for at, row in enumerate([names, *rows]):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell)
    book.save(out)
    return out.getvalue()


def as_ods(names, rows):
    from odf import opendocument, table, teletype, text

    book, sheet, out = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data"), io.BytesIO()
    for row in [names, *rows]:
        sheet.addElement(line := table.TableRow())
        for value in row:
            line.addElement(cell := table.TableCell(valuetype="string"))
            for paragraph in str(value or "").split("\n"):
                cell.addElement(element := text.P())
                teletype.addTextToElement(element, paragraph)
    book.spreadsheet.addElement(sheet)
    book.save(out)
    return out.getvalue()


def as_parquet(names, rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(as_objects(names, rows), pa.schema(dict.fromkeys(names, pa.string()))), out)
    return out.getvalue()


def as_zip(**members):
    """A member's name has _ for its last dot."""
    import zipfile

    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(".".join(name.rsplit("_", 1)), content)
    return out.getvalue()


WRITERS = {
    "csv": as_csv,
    "json": as_json,
    "jsonl": as_jsonl,
    "yaml": as_yaml,
    "xml": as_xml,
    "xlsx": as_xlsx,
    "xls": as_xls,
    "ods": as_ods,
    "parquet": as_parquet,
}
