"""A totals row that breaks no rule, and would double every sum. A shop or supplier may be called Total too."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout
from eltkit.readers.base import LINE, NEXT_RECORD, Findings, line_of
from eltkit.sql.causes import totals_hint

# A note or a count may stand below the totals.
_LAST_ROWS = 3
_AMOUNT = re.compile(r"[^\w-]{0,2}-?[0-9][0-9.,'\s]*\W{0,2}")
_TEXTS = (pa.string(), pa.large_string())


@dataclass
class _Suspect:
    """A row that is named like totals, and what the rows above it come to. A sum is by column and decimal mark."""

    position: int
    cells: list[str | None]
    rows: int = 0
    sums: dict[tuple[int, str], float] = field(default_factory=dict)
    ever_empty: set[int] = field(default_factory=set)

    @property
    def amounts(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if cell and _AMOUNT.fullmatch(cell)]

    def take_in(self, batch: pa.RecordBatch) -> None:
        above = batch.filter(pc.less(batch[LINE], self.position))
        label = next(at for at, cell in enumerate(self.cells) if totals_hint([cell]))
        subtotals = pc.match_substring_regex(above[label], r"(?i)(total|summe|sum)\W*$").fill_null(False)
        above = above.filter(pc.invert(subtotals))
        self.rows += len(above)
        self.ever_empty.update(at for at, column in enumerate(above.columns) if column.null_count)
        for at, mark in ((at, mark) for at in self.amounts for mark in ".,"):
            self.sums[at, mark] = self.sums.get((at, mark), 0) + _sum(above[at], mark)

    def evidence(self, names: list[str]) -> str | None:
        added = [at for at in self.amounts if any(self._is_sum(at, mark) for mark in ".,")]
        # Below a single row, one equal value may be a year or a code.
        if added and (self.rows > 1 or added == self.amounts):
            return f"its {names[added[0]]} is the sum of the rows above"
        gaps = [at for at, cell in enumerate(self.cells) if cell is None and at not in self.ever_empty]
        return f"it alone has no {names[gaps[0]]}" if gaps and self.rows > 1 else None

    def _is_sum(self, at: int, mark: str) -> bool:
        """The rows may have been rounded after they were added up."""
        own = _sum(pa.array([self.cells[at]]), mark)
        return math.isclose(own, self.sums.get((at, mark), 0), rel_tol=1e-3) and bool(own or not self.rows)


class Endings:
    """The last rows of a file, or of each of its sheets or members."""

    def __init__(self, layout: Layout, findings: Findings) -> None:
        # Only reports have totals: the formats that may have a footer.
        self._wanted = layout.footer != 0 and findings.lists_columns and not findings.may_lack_columns
        self._suspects: list[_Suspect] = []

    def watching(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        last = None
        for batch in batches:
            if self._wanted and len(batch):
                if last is not None and _part(last) != _part(batch):
                    self._look_at(last)
                    last = None
                short = last is not None and len(batch) < _LAST_ROWS
                last = pa.concat_batches([last[-_LAST_ROWS:], batch]) if last and short else batch
            yield batch
        if last is not None:
            self._look_at(last)

    def _look_at(self, last: pa.RecordBatch) -> None:
        if all(type in _TEXTS for type in last.schema.types[:-1]):
            rows = zip(*(column.to_pylist() for column in last[-_LAST_ROWS:].columns), strict=True)
            self._suspects += [_Suspect(row[-1], list(row[:-1])) for row in rows if totals_hint(row)][-1:]

    def judge(self, again: Callable[[], Iterable[pa.RecordBatch]], findings: Findings) -> None:
        """Call it once the rules have run. `again` reads the records afresh, which only a suspect calls for."""
        suspects = {s.position // NEXT_RECORD: s for s in self._suspects if s.position not in findings.bad_lines}
        names: list[str] = []
        for batch in filter(len, again() if suspects else ()):
            names = batch.schema.names
            if suspect := suspects.get(_part(batch)):
                suspect.take_in(batch)
        for suspect in suspects.values():
            if evidence := suspect.evidence(names):
                advice = "In rules.csv, set footer to the number of lines to leave out, or to 0 if this is a record."
                findings.fail(f"this looks like a totals row: {evidence}. {advice}", suspect.position)
            elif suspect.rows:
                findings.warn(
                    f"line {line_of(suspect.position)} is named like a totals row, but is not the sum of those "
                    "above, so it counts as a record. Set footer to leave it out, or to 0 to keep it without a warning"
                )


def _part(batch: pa.RecordBatch) -> int:
    return int(batch[LINE][0].as_py()) // NEXT_RECORD


def _sum(column: pa.Array, mark: str) -> float:
    plain = pc.replace_substring(pc.replace_substring_regex(column, f"[^-0-9{mark}]", ""), mark, ".")
    numbers = plain.filter(pc.match_substring_regex(plain, r"^-?[0-9]{1,99}(\.[0-9]+)?$"))
    return float(pc.sum(numbers.cast(pa.float64())).as_py() or 0)
