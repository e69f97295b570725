"""The reader interface, and the errors and warnings that a reader reports beside its records."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

from eltkit.errors import sentences
from eltkit.project.layout import Layout
from eltkit.readers.content import Content
from eltkit.readers.control_lines import ControlLines
from eltkit.results import ErrorGroup, Fault

LINE = "#line"
STORED_ERRORS = 1000
# Stands for the value of a hashed field.
HIDDEN = "(hidden)"
_STORED_VALUE = 200
_EXAMPLES = 20
_QUOTED = re.compile('"[^"]{4,}"')
# Where a line can hold several records, LINE adds this for each earlier record, so that no two are alike.
NEXT_RECORD = 1 << 32


class Findings:
    """The errors and warnings of one file. Every error is counted, and the first `limit` are kept."""

    def __init__(self, hidden: Collection[str] = (), *, accepted: bool = False) -> None:
        # Whether the file has been judged as a whole already, or will be by another reading.
        self.accepted = accepted
        # The fields whose values must not be shown. If there are any, nor is a whole line.
        self.hidden = hidden
        self.limit = STORED_ERRORS
        # The count of errors and the first few, for each field and rule.
        self.counts = Counter[tuple[str | None, str | None]]()
        self.examples: dict[tuple[str | None, str | None], list[Fault]] = {}
        # For a field and rule that nearly every record breaks, the lines that would make the controlfile fit.
        self.proposals: dict[tuple[str | None, str | None], list[str]] = {}
        # Until `errors` is asked for, each one's `line` is its record's position.
        self.faults: list[Fault] = []
        self.error_count = 0
        self.bad_rows = 0
        self.bad_lines = array("q")
        self.fatal = False
        # Set by a reader whose files list all their columns, so that a missing one is a fault.
        self.lists_columns = False
        # Set by one whose files may yet lack a column, as when a schema evolves, if no stored value is lost by that.
        self.may_lack_columns = False
        # Whether the file has only rows that were set aside, which can't show what the rest of their file is like.
        self.of_rejects = False
        # The lines that a `footer` count has left out, for the reader to judge once it knows what its records are like.
        self.footer: list[str] = []
        # The fields that no nested record has a key for. True if they have some unknown key in its place.
        self.absent: dict[str, bool] = {}
        # The fields that the header lacks, if that has ended the reading.
        self.missing: list[str] = []
        # What to call each sheet, or each member of an archive, where there are several.
        self.parts: list[str] = []
        # What has been found in each of them so far.
        self.of_parts: list[Findings] = []
        # Set by a reader whose files are made of lines, if the layout asks for any that are no records.
        self.control: ControlLines | None = None
        # The value and type of each aggregate that a trailer is checked by, and the records that could not be in those.
        self.totals: dict[str, tuple[str | None, str]] = {}
        self.unsplit = 0
        # In a file that feeds share, whether a bad record is this feed's to report.
        self.concerns: Callable[[int], bool] | None = None
        # In such a file, which of some positions are those of this feed's records.
        self.takes: Callable[[pa.Array], pa.Array] | None = None
        self.warnings: dict[str, None] = {}

    @property
    def errors(self) -> list[Fault]:
        return list(map(self._shown, self.faults))

    @property
    def groups(self) -> list[ErrorGroup]:
        """The errors by field and rule, the most frequent first."""
        return [
            ErrorGroup(*key, count, list(map(self._shown, self.examples.get(key, ()))), self.proposals.get(key))
            for key, count in self.counts.most_common()
        ]

    def _shown(self, fault: Fault) -> Fault:
        if self.hidden and (fault.field is None or fault.field in self.hidden):
            message = self.discreet(fault.message) if fault.field is None else fault.message
            fault = replace(fault, value=fault.value and HIDDEN, message=message)
        return replace(self.located([fault])[0], line=fault.line and line_of(fault.line))

    def located(self, faults: Sequence[Fault]) -> list[Fault]:
        """The same, each with the name of its sheet or member in front."""
        return [replace(f, message=self._part_name(f.line) + f.message) if f.line else f for f in faults]

    def discreet(self, message: str) -> str:
        """A message without the text that it quotes, if that may hold a hidden value."""
        return _QUOTED.sub('"..."', message) if self.hidden else message

    def tally(self, field: str | None, rule: str | None, count: int, examples: Sequence[Fault]) -> None:
        """Count errors of one field and rule."""
        self.error_count += count
        self.counts[field, rule] += count
        if len(kept := self.examples.setdefault((field, rule), [])) < _EXAMPLES:
            kept += map(_shortened, examples[: _EXAMPLES - len(kept)])

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Findings"]]:
        """What has been found in each sheet or member, with the start of a message about it."""
        if not self.of_parts:
            yield prefix, self
        for name, part in zip(self.parts, self.of_parts, strict=False):
            yield from part.leaves(f"{prefix}{name}: ")

    def leaf(self, position: int) -> "Findings":
        """What has been found in the sheet or member that a record is in."""
        if not self.of_parts:
            return self
        earlier, part = divmod(position // NEXT_RECORD, len(self.parts))
        return self.of_parts[part].leaf(earlier * NEXT_RECORD + line_of(position))

    def reject(self, position: int, *faults: Fault) -> None:
        """The record whose LINE is `position` is bad. With `max_errors`, the others may still load."""
        if self.concerns and not self.concerns(position):
            return
        self.bad_rows += 1
        self.bad_lines.append(position)
        self.unsplit += 1
        for fault in faults:
            self.tally(fault.field, fault.rule, 1, [replace(fault, line=position)])
        if len(self.faults) < self.limit:
            self.faults += (_shortened(replace(fault, line=position)) for fault in faults)

    def reject_unlisted(self, positions: Sequence[int]) -> None:
        """Count bad records that come after the last to be kept."""
        self.bad_rows += len(positions)
        self.bad_lines.extend(positions)
        self.unsplit += len(positions)
        if positions:
            self.tally(None, None, len(positions), [])

    def fail(self, cause: str, line: int | None = None, advice: str | None = None) -> None:
        """The file can't load, whatever `max_errors` says."""
        self.fatal = True
        self.add([Fault(line, None, None, sentences(cause, advice), advice)], 1)

    def add(self, faults: Sequence[Fault], count: int) -> None:
        """Take in the first of `count` errors. Each one's `line` is a position."""
        for fault in faults:
            self.tally(fault.field, fault.rule, 1, [fault])
        if count > len(faults):
            kinds = {(fault.field, fault.rule) for fault in faults}
            self.tally(*(kinds.pop() if len(kinds) == 1 else (None, None)), count - len(faults), [])
        self.merge(faults)

    def merge(self, faults: Sequence[Fault]) -> None:
        """List errors that were found out of order, and are counted already."""
        merged = sorted([*self.faults, *map(_shortened, faults)], key=lambda fault: self.order(fault.line))
        self.faults = merged[: self.limit]

    def warn(self, message: str) -> None:
        if len(self.warnings) < 20:
            self.warnings[message] = None

    def order(self, position: int | None) -> tuple[int, int, int]:
        earlier, part = divmod((position or 0) // NEXT_RECORD, len(self.parts) or 1)
        return part, line_of(position or 0), earlier

    def _part_name(self, position: int) -> str:
        return f"{self.parts[self.order(position)[0]]}: " if self.parts else ""


class Outline(NamedTuple):
    """The fields that `infer` finds in a file, each with the rule that locates it, and the settings that they need."""

    fields: dict[str, str | None]
    settings: dict[str, str]
    notes: tuple[str, ...] = ()
    # Whether the feed's other files must have the same fields in the same places.
    fits_all: bool = False


Span = tuple[int, int]


class Find(NamedTuple):
    """The location of an error: `lines` lines from `line` on, with the bad value at `span` in their text."""

    line: int
    lines: int
    error: Fault
    span: Span | None


# Locates errors in one record. It is given the lines from a record's start on, and counts them from 0.
Finder = Callable[[list[str], Sequence[Fault]], Iterator[Find]]


class Reader(Protocol):
    """The interface of a file format: a module named in the entry point group `eltkit.readers`.

    A format whose files don't list their fields also has `outline(content, layout) -> Outline`, for `infer`. One that
    can locate a field in a line has `finder(layout, top)`, which returns a `Finder` and the header line, for the web
    UI. A table that is made of lines has `all_lines(content, layout)`, which yields them in lots with their numbers.
    """

    def read(self, content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
        """Yield at least one batch, all with one schema: the columns, then LINE, where each record starts.

        With a controlfile, the columns are its fields, in order. Text is a `string`, and NULL when empty.
        Records that can't be split go to `findings`. A fault that ends the reading raises DataError.
        """

    def excerpt(self, content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
        """Write a file of the same form that holds only the records whose LINE is among `lines`."""


def line_of(position: int) -> int:
    """The line that an editor shows, for a value of LINE."""
    return position % NEXT_RECORD


def has_real_dates(schema: pa.Schema) -> bool:
    """A `large_string` column holds text among real dates, each of which starts with REAL_DATE."""
    return pa.large_string() in schema.types


def batch_of(columns: Sequence[pa.Array], names: Sequence[str], lines: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([*columns, lines], [*names, LINE])


def counted_from(first: int, count: int) -> pa.Array:
    return pa.arange(first, first + count)


def _shortened(fault: Fault) -> Fault:
    if fault.value is not None:
        value = fault.value[:_STORED_VALUE] + ("..." if len(fault.value) > _STORED_VALUE else "")
        fault.value = value.encode(errors="backslashreplace").decode()
    return fault
