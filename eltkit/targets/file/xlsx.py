"""Excel. Text is always a text cell, never a formula. So is any value that a number cell would change.

The engine writes the cells' XML, which is many times quicker than a call to a library for each.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from string import ascii_uppercase
from xml.sax.saxutils import quoteattr

from eltkit.sql.text import literal, quote
from eltkit.sql.types import FLOATS, TEXT, TIMESTAMPTZ, Column, family
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_text, is_free_text, joined
from eltkit.targets.fitting import Room

SHEET_ROWS = (1 << 20) - 1
_MOST_COLUMNS = 1 << 14
# Excel counts a character outside the basic plane twice.
_LENGTH = r"length({0}) + length(regexp_replace({0}, '[\x00-\x{{FFFF}}]+', '', 'g'))"
_CELL = Room(TEXT, limits=(f"CASE WHEN strlen({{0}}) <= 32767 THEN true ELSE {_LENGTH} <= 32767 END",))
# XML can't hold these, so they are spelt like _x0001_. Text that already looks like that has its underscore so spelt.
_UNSPELLABLE = re.compile(rb"[\x00-\x08\x0b-\x1f]|\xef\xbf[\xbe\xbf]|_(?=x[0-9A-Fa-f]{4})")
_SUSPECT = bytes([*range(0x09), *range(0x0B, 0x20), 0xEF, ord("_")])
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _LINKS = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"', f"{_SCHEMAS}/officeDocument/2006/relationships"
_MEDIA = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# The cell styles are: plain, a date, a date and time.
_STYLES = f"""<styleSheet {_MAIN}><numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/>\
<numFmt numFmtId="165" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>\
<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>\
<fills count="2"><fill><patternFill patternType="none"/></fill>\
<fill><patternFill patternType="gray125"/></fill></fills>\
<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>\
<cellXfs count="3"><xf/><xf numFmtId="164" applyNumberFormat="1"/><xf numFmtId="165" applyNumberFormat="1"/></cellXfs>\
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"""


def write(export: Export) -> None:
    if len(export.columns) > _MOST_COLUMNS:
        raise TableRefusedError(f"a sheet holds at most {_MOST_COLUMNS:,} columns.")
    export.check([(column, _CELL) for column in export.columns if is_free_text(column)], "A cell of 32,767 characters")
    count, title = (
        export.rows.count("*").fetchall()[0][0],
        re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", export.delivery.table.name),
    )
    titles = [title[:31], *(f"{title[:24]} ({n + 1})" for n in range(1, -(-count // SHEET_ROWS)))]
    with zipfile.ZipFile(export.path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as book:
        for name, content in _parts(titles).items():
            book.writestr(name, _DECLARATION + content)
        # From a file, whose size is known: Excel may refuse a small part that is stored as if it could be huge.
        for number, sheet in enumerate(_sheets(export, count), 1):
            book.write(sheet, f"xl/worksheets/sheet{number}.xml")
    if len(titles) > 1:
        export.warnings.append(
            f"{export.delivery.table.name} has more rows than a sheet holds, so it fills {len(titles)}"
        )


def _parts(titles: Sequence[str]) -> dict[str, str]:
    """All of a workbook but its sheets."""
    linked = [*(("worksheet", f"worksheets/sheet{n + 1}.xml") for n in range(len(titles))), ("styles", "styles.xml")]
    types = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{_MEDIA}.{kind}+xml"/>'
        for kind, part in [("sheet.main", "workbook.xml"), *linked]
    )
    links = '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    sheets = "".join(f'<sheet name={quoteattr(t)} sheetId="{n}" r:id="rId{n}"/>' for n, t in enumerate(titles, 1))
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">{links}{types}</Types>',
        "_rels/.rels": _relationships([("officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}"><bookViews><workbookView/></bookViews>'
        f"<sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relationships(linked),
        "xl/styles.xml": _STYLES,
    }


def _relationships(linked: Sequence[tuple[str, str]]) -> str:
    items = (
        f'<Relationship Id="rId{n}" Type="{_LINKS}/{kind}" Target="{to}"/>' for n, (kind, to) in enumerate(linked, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(items)}</Relationships>'


def _sheets(export: Export, count: int) -> Iterator[Path]:
    """One file, written anew for each sheet."""
    path, columns = export.path.with_name("sheet.xml"), export.columns
    sizes = (min(max(len(name), 19 if family(type) == "moment" else 8), 60) + 2 for name, type in columns)
    widths = "".join(f'<col min="{n}" max="{n}" width="{size}" customWidth="1"/>' for n, size in enumerate(sizes, 1))
    frozen = '<sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    header = _row([_text_cell(literal(name)) for name, _ in columns])
    header = export.delivery.engine.execute(f"""SELECT {header} FROM (SELECT '1' AS "#row")""").fetchall()[0][0]
    for number, pieces in groupby(_pieces(export), lambda piece: piece[0]):
        size = f"A1:{_letters(len(columns))}{min(count - number * SHEET_ROWS, SHEET_ROWS) + 1}"
        with path.open("wb") as file:
            file.write(f'{_DECLARATION}<worksheet {_MAIN}><dimension ref="{size}"/><sheetViews>{frozen}'.encode())
            file.write(_spelt(f"</sheetView></sheetViews><cols>{widths}</cols><sheetData>{header}".encode()))
            file.writelines(_spelt(text) for _, text in pieces)
            file.write(b"</sheetData></worksheet>")
        yield path


def _pieces(export: Export) -> Iterator[tuple[int, bytes]]:
    """Rows as XML, with the number of their sheet. The first sheet is there even if it has none."""
    yield 0, b""
    numbered = export.rows.project(f'*, ((row_number() OVER () - 1) % {SHEET_ROWS} + 2)::VARCHAR AS "#row"')
    done = 0
    for batch in export.batches(numbered.project(_row([_cell(column) for column in export.columns]))):
        while batch.num_rows:
            sheet, used = divmod(done, SHEET_ROWS)
            part, batch = batch.slice(0, SHEET_ROWS - used), batch.slice(min(SHEET_ROWS - used, batch.num_rows))
            done += part.num_rows
            yield sheet, joined(part.column(0))


def _spelt(xml: bytes) -> bytes:
    if len(xml.translate(None, _SUSPECT)) == len(xml):
        return xml
    return _UNSPELLABLE.sub(lambda sign: b"_x%04X_" % ord(sign[0].decode()), xml)


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + ascii_uppercase[(number - 1) % 26] if number else ""


def _row(cells: Sequence[str]) -> str:
    """Each of `cells` gives what follows its address, or NULL."""
    placed = (f"""'<c r="{_letters(n)}' || "#row" || {cell}""" for n, cell in enumerate(cells, 1))
    return f"""concat('<row r="', "#row", '">', {", ".join(placed)}, '</row>')"""


def _text_cell(text: str) -> str:
    escaped = f"replace(replace(replace({text}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')"
    return f"""('" t="inlineStr"><is><t xml:space="preserve">' || {escaped} || '</t></is></c>')"""


def _cell(column: Column) -> str:
    name, kind, style = quote(column.name), family(column.type), ""
    if kind == "BOOLEAN":
        number, exact, style = f"{name}::INTEGER", "true", ' t="b"'
    elif column.type in FLOATS:
        number, exact = name, f"isfinite({name})"
    elif kind == "number":
        digits = f"trim(regexp_replace({name}::VARCHAR, '[^0-9]', '', 'g'), '0')"
        number, exact = name, f"CASE WHEN strlen({name}::VARCHAR) <= 15 THEN true ELSE length({digits}) <= 15 END"
    elif kind == "moment" and column.type not in (TIMESTAMPTZ, "TIMESTAMP_NS"):
        # Excel's days before March 1900 are off by one, and it shows whole milliseconds.
        moment, style = f"TRY_CAST({name} AS TIMESTAMP)", f' s="{1 if column.type == "DATE" else 2}"'
        number = f"(epoch_ms({moment}) / 86400000 + 25569)"
        exact = f"{moment} BETWEEN '1900-03-01' AND '9999-12-31' AND microsecond({moment}) % 1000 = 0"
    else:
        return _text_cell(as_text(column))
    plain = f"""'"{style}><v>' || {number}::VARCHAR || '</v></c>'"""
    return f"CASE WHEN {exact} THEN {plain} ELSE {_text_cell(as_text(column))} END"
