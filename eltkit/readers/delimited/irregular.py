"""Checking delimited records one by one: each is used, repaired as the feed's `clean` asks, or reported."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from eltkit.errors import plural
from eltkit.project.layout import Layout
from eltkit.project.rules import TYPE_RULES
from eltkit.readers.base import Findings
from eltkit.readers.cells import NOT_TEXT, SPACES, shown_bytes, why_not_text
from eltkit.readers.content import LINE_END
from eltkit.readers.delimited.header import TableShape, filled_width, is_blank
from eltkit.readers.delimited.records import Record, first_line, split_records
from eltkit.results import Fault
from eltkit.sql.causes import totals_hint


class RecordValidator:
    """Accepts, repairs or rejects each record. `line` is where the current record starts, or else the next."""

    def __init__(self, shape: TableShape, layout: Layout, findings: Findings, line: int) -> None:
        self.shape, self.layout, self.findings, self.line = shape, layout, findings, line
        self.names = dict(zip(shape.positions, shape.names, strict=True))
        fields = layout.controlfile.fields if layout.controlfile else ()
        self.last_is_needed = any(f.name == self.names.get(shape.width - 1) and not f.nullable for f in fields)
        self.last_seen_empty = findings.of_rejects
        self.spare = SpareFields(shape, layout)
        typed = {field.name for field in fields if field.rule(*TYPE_RULES, "range", "in")}
        self.free_text = self.names.get(0) not in typed, self.names.get(shape.width - 1) not in typed
        self.joins, self.pads = RepairLog("rejoined", "broken row"), RepairLog("padded", "short row")

    def rows(
        self, text: str, final: bool, starts: Iterator[int] | None = None, most: int | None = None
    ) -> tuple[list[list[str]], list[int], str]:
        """The records that can be used, their lines, and the text that is left: the start of one that goes on.

        `starts` gives each record's line, if they don't follow each other in the file. Records after the first `most`
        are left too.
        """
        clean = not NOT_TEXT.search(text)
        found = split_records(text, self.shape.delimiter, final=final, quoting=self.layout.quoting)
        records = list(islice(found, most))
        joined: set[int] = set()
        if "rejoin" in self.layout.clean:
            records, joined = self._rejoined(records, final)
        self.last_seen_empty |= any(self._fits(r.cells) and self._ends_empty(r.cells) for r in records)
        rows, lines = [], []
        for record in records:
            self.line = next(starts) if starts else self.line
            regular = clean and self._fits(record.cells) and record.lines == 1
            if record.start in joined:
                self.joins.add(self.line)
            if regular or self._accept(record, text):
                rows.append(record.cells)
                lines.append(self.line)
            self.line += record.lines
        return rows, lines, text[records[-1].end if records else 0 :]

    def report(self) -> None:
        self.joins.report(self.findings)
        self.pads.report(self.findings)
        self.spare.report(self.findings, last_seen_empty=self.last_seen_empty)

    def _fits(self, cells: list[str]) -> bool:
        width = self.shape.width
        return len(cells) == width or (len(cells) == self.shape.padded_width and not any(cells[width:]))

    def _ends_empty(self, cells: list[str]) -> bool:
        spaces = SPACES if self.layout.trim else ""
        return bool(cells and not cells[self.shape.width - 1].strip(spaces) and "".join(cells).strip(spaces))

    def _rejoined(self, pieces: list[Record], final: bool) -> tuple[list[Record], set[int]]:
        """The records, and the starts of those that were joined. The last whole one waits for what may follow it."""
        width = self.shape.padded_width
        found = list(rejoined(pieces, width, self.free_text))
        if not final:
            whole = [at for at, (record, _) in enumerate(found) if len(record.cells) >= width]
            found = found[: whole[-1] if whole else max(len(found) - 1000, 0)]
        return [record for record, _ in found], {record.start for record, joined in found if joined}

    def _accept(self, record: Record, text: str) -> bool:
        """Whether an irregular record can be used. If it can't, and isn't blank, it is reported."""
        problem = record.problem or self._swallows(record, text)
        if not problem and is_blank(record.cells):
            return False
        if not problem and "pad" in self.layout.clean and len(record.cells) < self.shape.width:
            record.cells.extend([""] * (self.shape.width - len(record.cells)))
            self.pads.add(self.line)
        # Once a quote is astray, nobody can tell where the records after it start.
        self.findings.fatal |= problem is not None
        if problem := problem or self._width_problem(record.cells):
            faults = [Fault(self.line, None, shown_bytes(first_line(text, record)), problem)]
        else:
            faults = [
                Fault(self.line, self.names.get(at), shown_bytes(cell), why_not_text(cell, self.layout))
                for at, cell in enumerate(record.cells)
                if NOT_TEXT.search(cell)
            ]
        if faults:
            self.findings.reject(self.line, *faults)
        return not faults

    def _width_problem(self, cells: list[str]) -> str | None:
        shape, filled = self.shape, filled_width(cells)
        problem = f"{plural(len(cells), 'field')}, where {shape.width} {'is' if shape.width == 1 else 'are'} expected"
        if len(cells) < shape.width or filled > shape.width:
            return problem + (totals_hint(cells) or self._likely_cause(cells))
        if len(cells) > shape.padded_width and filled > 1 and not self.last_is_needed:
            return self.spare.check(cells, self.line, last_seen_empty=self.last_seen_empty)
        return None

    def _likely_cause(self, cells: list[str]) -> str:
        delimiter = self.shape.delimiter
        if len(cells) < self.shape.width:
            return " (in rules.csv, clean can rejoin broken rows or pad short ones)" if not self.layout.clean else ""
        if self.layout.quote != "'" and any(cell.startswith("'") for cell in cells):
            return " (if values are in single quotes, set quote to single in rules.csv)"
        return f' (if a value holds "{delimiter}", it needs quotes)'

    def _swallows(self, record: Record, text: str) -> str | None:
        """The problem, if two stray quotes have made one record of all the lines between them."""
        if record.lines == 1 or self.shape.width == 1 or self.layout.trust_quotes:
            return None
        lines = LINE_END.split(text[record.start : record.end].replace(self.layout.quote or "", ""))[: record.lines]
        rows = [line.split(self.shape.delimiter) for line in lines if line]
        if len(rows) < 2 or any(len(cells) != self.shape.padded_width or not cells[0] for cells in rows):
            return None
        if len({cells[0].lstrip(" +-")[:1].isdigit() for cells in rows}) > 1:
            return None
        return (
            f"a quote runs on to line {self.line + record.lines - 1}, over lines that look like whole records "
            "(if they are one value, set trust_quotes to Y in rules.csv)"
        )


class RepairLog:
    """The lines that one kind of repair has changed."""

    def __init__(self, verb: str, noun: str) -> None:
        self.verb, self.noun, self.count = verb, noun, 0
        self.lines: list[int] = []

    def add(self, line: int) -> None:
        self.count += 1
        if self.count <= 10:
            self.lines.append(line)

    def report(self, findings: Findings) -> None:
        if self.count:
            lines = ", ".join(map(str, self.lines)) + (", ..." if self.count > 10 else "")
            findings.warn(f"{self.verb} {plural(self.count, self.noun)}, at line {lines}")


class SpareFields:
    """Decides about rows that end in more separators than the others do.

    `1,Smith,John,` may have a trailing separator, or a stray one and an empty last field. It is taken for the first
    only if the last field is empty nowhere in the file.
    """

    def __init__(self, shape: TableShape, layout: Layout) -> None:
        self.shape, self.trusted = shape, "unpad" in layout.clean
        self.dropped = RepairLog("dropped the trailing separators of", "row")

    def check(self, cells: list[str], line: int, *, last_seen_empty: bool) -> str | None:
        """What is wrong with such a row, if anything is so far."""
        # One separator alone is followed by a space, as in a sentence.
        prose = len(cells) > 3 and sum(re.match(r" \S", cell) is not None for cell in cells[1:]) == 1
        if not self.trusted and (last_seen_empty or filled_width(cells) < self.shape.width or prose):
            return self._problem(plural(len(cells), "field"))
        self.dropped.add(line)
        return None

    def report(self, findings: Findings, *, last_seen_empty: bool) -> None:
        if self.dropped.count and last_seen_empty and not self.trusted:
            findings.fail(f"{self._problem('more fields')}.", self.dropped.lines[0])
        else:
            self.dropped.report(findings)

    def _problem(self, found: str) -> str:
        return (
            f'{found}, where {self.shape.width} are expected (if a value holds "{self.shape.delimiter}", it needs '
            "quotes; if the row only has a trailing separator, set clean to unpad in rules.csv)"
        )


def rejoined(records: Sequence[Record], width: int, free_text: tuple[bool, bool]) -> Iterator[tuple[Record, bool]]:
    """Each record, joined from its pieces if they make up exactly `width` fields, and whether it was.

    A line with no delimiter, between two whole records, could end one or start the other. It is joined only if
    `free_text`, which is for the first field and the last, rules out one of the two.
    """
    at = 0
    while at < len(records):
        end, count, tail = at + 1, len(records[at].cells), None
        if not records[at].problem and not is_blank(records[at].cells) and (count > 1 or free_text != (False, True)):
            for after in range(at + 1, len(records)):
                piece = records[after]
                if piece.problem or (count >= width and len(piece.cells) > 1):
                    break
                whole, count = count >= width, count + len(piece.cells) - 1
                if count == width and not whole:
                    end = after + 1
                elif count == width and not is_blank(piece.cells):
                    tail = after + 1
        if tail and (free_text == (False, True) or (free_text[1] and _only_blanks(records[tail:]))):
            end = tail
        elif len(records[at].cells) == 1 < width == len(records[end - 1].cells) and free_text != (True, False):
            end = at + 1
        yield (_joined(records[at:end]), True) if end > at + 1 else (records[at], False)
        at = end


def _only_blanks(records: Sequence[Record]) -> bool:
    return all(not record.problem and is_blank(record.cells) for record in records)


def _joined(pieces: Sequence[Record]) -> Record:
    cells = list(pieces[0].cells)
    for piece in pieces[1:]:
        cells[-1:] = " ".join(filter(None, (cells[-1], piece.cells[0]))), *piece.cells[1:]
    return Record(pieces[0].start, pieces[-1].end, sum(piece.lines for piece in pieces), cells)
