"""The repairs of delimited records that a feed may ask for with `clean`."""

import re
from collections.abc import Iterator, Sequence

from eltkit.errors import plural
from eltkit.project.layout import Layout
from eltkit.readers.base import Findings
from eltkit.readers.header import Shape, filled_width, is_blank
from eltkit.readers.records import Record


class Tally:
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
    """Rows that end in more separators than the others do.

    `1,Smith,John,` may have a trailing separator, or a stray one and an empty last field. It is taken for the first
    only if the last field is empty nowhere in the file.
    """

    def __init__(self, shape: Shape, layout: Layout) -> None:
        self.shape, self.trusted = shape, "unpad" in layout.clean
        self.dropped = Tally("dropped the trailing separators of", "row")

    def judge(self, cells: list[str], line: int, *, last_seen_empty: bool) -> str | None:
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
