"""Finding fixed-width lines whose values are not where the positions say: cut short, too long, or shifted."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError, sentences
from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.rules import NUMBER_RULES
from eltkit.readers.base import Findings
from eltkit.readers.columns import leave_out
from eltkit.readers.delimited.header import SAMPLE
from eltkit.readers.fixed.alignment import FILLER, by_bytes, padded_by_bytes
from eltkit.results import Fault

# A file's only line is taken for many records if it has room for so many, whatever follows each.
_MANY = 10
_EBCDIC_LINE_END = "\x85"


class Checks:
    """All the checks on one file's lines. `last` is the last position of any field."""

    def __init__(
        self, fields: Sequence[Field], spans: Sequence[tuple[int, int]], layout: Layout, findings: Findings
    ) -> None:
        self.last, self.layout, self.findings = max(end for _, end in spans), layout, findings
        self._last_start = max(start for start, _ in spans)
        numeric = [(f.name, *span) for f, span in zip(fields, spans, strict=True) if f.rule(*NUMBER_RULES, "range")]
        self._ends = _Ends([] if "pad" in layout.clean else numeric, findings)
        self._margin = _Margin(self.last, layout, findings)
        # The first two, by their numbers.
        self._first_lines: dict[int, str] = {}

    def passed(self, lines: pa.Array, numbers: pa.Array, own: pa.Array | None) -> tuple[pa.Array, pa.Array]:
        """The lines that pass, and their numbers. If a mask of the feed's `own` is given, only those are judged."""
        wanted = slice(2 - len(self._first_lines))
        self._first_lines.update(zip(numbers[wanted].to_pylist(), lines[wanted].to_pylist(), strict=True))
        if own is None:
            return self._passed(lines, numbers)
        good = self._passed(lines.filter(own), numbers.filter(own))[1]
        if len(good) == own.true_count:
            return lines, numbers
        kept = pc.or_(pc.invert(own), pc.is_in(numbers, good))
        return lines.filter(kept), numbers.filter(kept)

    def _passed(self, lines: pa.Array, numbers: pa.Array) -> tuple[pa.Array, pa.Array]:
        return self._ends.whole(*self._margin.within(lines, numbers))

    @property
    def _judges_file(self) -> bool:
        """What is left after `forget`, or has been set aside, is too few lines to show how the sender writes."""
        return not (self.findings.accepted or self.findings.of_rejects)

    def refuse_shifted(self, lines: pa.Array, numbers: pa.Array, own: pa.Array | None) -> None:
        """Raise DataError for a line that seems padded by bytes. If it were set aside, it would look sound alone."""
        if not self._judges_file or {"bytes", "pad"} & set(self.layout.clean):
            return
        if own is not None:
            lines, numbers = lines.filter(own), numbers.filter(own)
        if (padded := padded_by_bytes(lines, self.last, self.layout)) is None:
            return
        # A filler at the last field's first position belongs to a character before it.
        leading = pc.utf8_slice_codeunits(by_bytes(lines, self.layout.encoding), 0, self._last_start + 1)
        if shifted := numbers.filter(pc.and_(padded, pc.match_substring(leading, FILLER))):
            raise DataError(
                "it has as many bytes as a whole line but fewer characters, so its fields may be shifted.",
                shifted[0].as_py(),
                advice="In rules.csv, set clean to bytes if positions count bytes, or to pad if it only stops early.",
            )

    def finish(self) -> None:
        """Raise DataError if the file's only line seems to hold many records."""
        if list(self._first_lines) != [1] or self.layout.unknown_columns == "ignore" or not self._judges_file:
            return
        line = self._first_lines[1]
        is_many = len(line) % self.last == 0 or len(line) >= _MANY * self.last or _EBCDIC_LINE_END in line
        if is_many and len(line.rstrip()) > self.last + self._last_start:
            raise DataError(
                f"its only line has {len(line):,} characters where a record has {self.last}, so its records may "
                "lack line ends, or have EBCDIC's.",
                advice="Have a pre script put each on a line. If it is one record, set unknown_columns to ignore.",
            )


class _Ends:
    """The check for lines that stop inside a number. Such a line has lost digits, unless the field is left-aligned."""

    def __init__(self, numbers: list[tuple[str, int, int]], findings: Findings) -> None:
        self.numbers, self.findings = numbers, findings
        # For each field, how many values reach its last position, less those that stop short of it.
        self.balance = Counter[str]()

    def whole(self, lines: pa.Array, numbers: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The lines that are not cut inside a number."""
        lengths = pc.utf8_length(lines)
        for name, start, end in self.numbers:
            short = pc.and_(pc.greater(lengths, start), pc.less(lengths, end))
            if not short.true_count and self.balance[name] > SAMPLE:
                continue
            values = pc.utf8_slice_codeunits(lines, start, end)
            reaching = pc.equal(pc.utf8_length(pc.utf8_rtrim_whitespace(values)), end - start)
            filled = pc.match_substring_regex(values, r"\S")
            self.balance[name] += 2 * reaching.true_count - filled.true_count
            # Spaces or zeros in front show that the value stands at the right, whatever the other lines do.
            aligned = pc.or_(pc.match_substring_regex(values, r"^(\s+\S|0[0-9])"), self.balance[name] >= 0)
            cut = pc.and_(pc.and_(short, aligned), pc.match_substring_regex(values, r"\S$"))
            advice = "If numbers stand at the left of their field, set clean to pad in rules.csv."
            for line, value in zip(numbers.filter(cut).to_pylist(), values.filter(cut).to_pylist(), strict=True):
                cause = f"the line stops inside this number, which runs to position {end}."
                self.findings.reject(line, Fault(line, name, value, sentences(cause, advice), advice))
            if cut.true_count:
                lines, numbers, lengths = (column.filter(pc.invert(cut)) for column in (lines, numbers, lengths))
        return lines, numbers


class _Margin:
    """The check for text beyond the last position: unwanted fields if most lines have it, else perhaps an overflow."""

    def __init__(self, last: int, layout: Layout, findings: Findings) -> None:
        self.last, self.layout, self.findings = last, layout, findings
        self.lines = self.longer = 0
        self.usual = self.warned = False

    def within(self, lines: pa.Array, numbers: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The lines whose last value the margin doesn't cut."""
        last, self.lines = self.last, self.lines + len(lines)
        if self.usual or (pc.max(pc.binary_length(lines)).as_py() or 0) <= last:
            return lines, numbers
        longer = pc.greater(pc.utf8_length(pc.utf8_rtrim_whitespace(lines)), last)
        self.longer += longer.true_count
        self.usual = 2 * self.longer > self.lines
        if not self.usual:
            cut = pc.and_(longer, pc.match_substring_regex(pc.utf8_slice_codeunits(lines, last - 1, last + 1), r"\S\S"))
            problem = f"a value runs on past position {last}, where most lines end (if it is a field, list it)"
            for line, text in zip(numbers.filter(cut).to_pylist(), lines.filter(cut).to_pylist(), strict=True):
                self.findings.reject(line, Fault(line, None, text.replace(FILLER, ""), problem))
            lines, numbers, longer = (column.filter(pc.invert(cut)) for column in (lines, numbers, longer))
        if longer.true_count and not self.warned:
            what = f"the text after position {last}, first on line {numbers.filter(longer)[0]}"
            leave_out(what, self.layout, self.findings)
            self.warned = True
        return lines, numbers
