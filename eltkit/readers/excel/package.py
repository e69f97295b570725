"""What calamine can't say about a workbook: the memory that a sheet needs, and the cells that it would misread."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.containers import ZIP_MAGIC, check_expansion, opened_zip
from eltkit.readers.excel.misread import Misread, column_number, date_styles

# calamine holds every cell of a sheet's rectangle, at 32 bytes each. Beyond this many, a tenth must be filled.
FREE_CELLS = 8_000_000
# A quick bound on the width: it holds until a cell matches the pattern.
_WIDTHS = ((26, rb'<c r="[A-Z][A-Z]'), (52, rb'<c r="(?:[B-Z]|A[A-Z])[A-Z]'), (702, rb'<c r="[A-Z]{3}'), (16_384, b""))
_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"')
_FILLED = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^>]*(?<!/)>')
_PREFIX = re.compile(rb"<(\w+:)worksheet\b")
_ODS_ROW_END = b"</table:table-row>"
_ODS_ITEM = re.compile(rb"<table:(?:covered-)?table(-row|-cell|) ?([^>]*)>")
_ODS_REPEAT = re.compile(rb'-repeated="([0-9]{1,12})"')
# BIFF8 records: a sheet's declared extent, and the cells that hold a text, a number or a flag, each with its place.
_XLS_EXTENT = re.compile(rb"\x00\x02\x0e\x00.{4}(.{4}).{2}(.{2})\x00\x00", re.DOTALL)
_XLS_CELL = re.compile(rb"(?:\xfd\x00\x0a|\x03\x02\x0e|\x7e\x02\x0a|\x05\x02\x08)\x00(...\x00)", re.DOTALL)
# A larger one may well fill a tenth of the largest rectangle.
_SMALL_XLS = 4 << 20


class Package:
    """A workbook's raw file, inspected before calamine loads a sheet from it."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path = path
        self._sheets: dict[str, str] = {}
        self._date_styles: list[int] = []
        with path.open("rb") as file:
            if file.read(4) not in ZIP_MAGIC:
                _check_xls(file.read(_SMALL_XLS))
                return
        with opened_zip(path) as archive:
            check_expansion(sum(member.file_size for member in archive.infolist()), path.stat().st_size, layout)
            if "content.xml" in archive.NameToInfo:
                _check_ods(_pieces(archive, "content.xml", _ODS_ROW_END))
            try:
                links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
                sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
            except (KeyError, ValueError, ElementTree.ParseError):
                return
            with suppress(KeyError, ValueError, ElementTree.ParseError):
                self._date_styles = date_styles(ElementTree.fromstring(archive.read("xl/styles.xml")))
            parts = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
            for sheet in sheets:
                part = next((parts.get(link) for key, link in sheet.items() if key.endswith("}id")), None)
                if part and part in archive.NameToInfo:
                    self._sheets[sheet.get("name", "")] = part

    def _rows(self, name: str) -> Iterator[bytes]:
        if name in self._sheets:
            with opened_zip(self.path) as archive:
                yield from _pieces(archive, self._sheets[name], b"</row>")

    def inspect_sheet(self, name: str) -> Misread:
        """Raises DataError if the sheet is a vast rectangle with little in it. Its declared size is no guide."""
        misread = Misread(self._date_styles)
        filled, height, widths = 0, 0, list(_WIDTHS)
        for rows in self._rows(name):
            misread.search(rows)
            last = _CELL.match(rows, max(rows.rfind(b'<c r="'), 0))
            filled, height = filled + rows.count(b"</c>"), max(height, int(last[2]) if last else 0)
            while len(widths) > 1 and re.search(widths[0][1], rows):
                del widths[0]
        if widths[0][0] * height > max(FREE_CELLS, 10 * filled):
            self._check_extent(name)
        return misread

    def _check_extent(self, name: str) -> None:
        filled, width, height = 0, 0, 0
        for cells in filter(None, map(_FILLED.findall, self._rows(name))):
            filled, height = filled + len(cells), max(height, int(cells[-1][1]))
            width = max(width, *map(column_number, dict(cells)))
        _check_rectangle(f"sheet {name}", width, height, filled)


def _pieces(archive: Any, member: str, row_end: bytes) -> Iterator[bytes]:
    """A sheet's XML, in pieces that end between rows, and without any prefix that its tags have."""
    with archive.open(member) as stream:
        rest, prefix = b"", _PREFIX.search(stream.peek(512))
        while block := stream.read(1 << 20):
            block = rest[-(1 << 22) :] + block
            if prefix:
                block = block.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
            whole, _, rest = block.rpartition(row_end)
            yield whole


def _check_ods(pieces: Iterator[bytes]) -> None:
    """A few bytes of ods can repeat a row or a cell a million times."""
    filled = row = column = width = 0
    for piece in pieces:
        if b"<table:table " not in piece and not re.search(rb'-repeated="[0-9]{2}', piece):
            filled, row = filled + piece.count(b"value-type="), row + piece.count(_ODS_ROW_END) + 1
            continue
        for kind, attributes in _ODS_ITEM.findall(piece):
            times = int(found[1]) if (found := _ODS_REPEAT.search(attributes)) else 1
            if kind == b"-row":
                row, column = row + times, 0
            elif kind == b"-cell":
                column += times
                if b"value-type=" in attributes:
                    filled, width = filled + 1, max(width, column)
                    _check_rectangle("a sheet", width, row, filled)
            elif b"table:name=" in attributes and not attributes.startswith(b"-"):
                row = width = 0


def _check_xls(data: bytes) -> None:
    """The declared extent counts cells that are only formatted, so it serves just to ask for a closer look."""
    extents = (struct.unpack("<IH", rows + columns) for rows, columns in _XLS_EXTENT.findall(data))
    if len(data) < _SMALL_XLS and any(rows * columns > FREE_CELLS for rows, columns in extents):
        cells = list(struct.iter_unpack("<HH", b"".join(_XLS_CELL.findall(data))))
        height, width = (max((cell[at] + 1 for cell in cells), default=0) for at in (0, 1))
        _check_rectangle("a sheet", width, height, len(cells))


def _check_rectangle(sheet: str, width: int, height: int, filled: int) -> None:
    if width * height > max(FREE_CELLS, 10 * filled):
        raise DataError(
            f"{sheet} reaches row {height:,} and column {width:,}, with only {filled:,} cells filled, which is over "
            "the limit. Clear the stray cell far below or to the right of the table."
        )
