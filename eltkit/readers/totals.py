"""Detecting totals and subtotals, which break no rule but would double every sum. A shop may be called Total too.

Rows that could be totals are noted while the file is read. Only if there are any is it read again, for the sums.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import compress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout
from eltkit.project.names import TOTALS
from eltkit.readers.base import LINE, NEXT_RECORD, Findings, line_of
from eltkit.readers.cells import BELOW_LETTERS, as_one_value, bytes_of, may_have_letters

# A note or a count may stand below the totals.
_LAST_ROWS = 3
# Of each kind, in each sheet or member. The last rows are looked at in any case.
_MOST_CANDIDATES = 500
_LONG = 10_000
_AMOUNT = re.compile(r"[^\w-]{0,2}-?[0-9][0-9.,'\s]*\W{0,2}")
_PLAIN = r"-?[0-9]{1,99}(\.[0-9]+)?"
_LETTER = re.compile(r"[^\W\d]")
_HINT_BYTES = (b"tota", b"sum", b"gesamt", b"sszesen")
_LOWER = bytes(range(256)).lower()
_WORD = (
    r"(?i)(^|[^\pL])((sub|grand)?(totals?|total[et]|totaal)|sum|(zwischen|gesamt)?summ[ae]|gesamt|összesen)($|[^\pL])"
)
_COUNTED = re.compile(r"\s*\(?[0-9][0-9,.]* \w+\)?\W*$")
_NO_NAME = re.compile(r"(?i)grand|overall|sub|.*[:)]$")
_FILLED = "#"
_TEXTS = (pa.string(), pa.large_string())
_ADVICE = (
    "Remove it or, in rules.csv, set footer to a pattern such as qr/^Total/, to the number of last lines that every "
    "file should lose, or to 0 if this is a record."
)

# A row is `named` Total and no more, or `mentions` that word among others, or has a `blank` where its name would be.
Kind = Literal["named", "mentions", "blank"]
Sums = dict[tuple[int, str], float]


@dataclass
class _Stretch:
    """The count and sums of some consecutive rows, by column and decimal mark. The mark _FILLED counts values."""

    rows: int = 0
    sums: Sums = field(default_factory=dict)

    def __add__(self, other: "_Stretch") -> "_Stretch":
        keys = self.sums.keys() | other.sums.keys()
        return _Stretch(self.rows + other.rows, {key: self.sums.get(key, 0) + other.sums.get(key, 0) for key in keys})


@dataclass
class _Candidate:
    """A row that could be totals. `above` has the rows between it and the candidate before it."""

    position: int
    cells: Sequence[str | None]
    kind: Kind
    last: bool = False
    above: _Stretch = field(default_factory=_Stretch)

    @cached_property
    def amounts(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if cell and _AMOUNT.fullmatch(cell)]

    @cached_property
    def own(self) -> _Stretch:
        sums = {(at, mark): _number(self.cells[at] or "", mark) for at in self.amounts for mark in ".,"}
        return _Stretch(1, sums | {(at, _FILLED): 1 for at in self.amounts})

    def summed_column(self, stretch: _Stretch) -> int | None:
        """A column in which this row is the sum of those. They may have been rounded after they were added up."""
        tolerance = 1e-3 if self.kind == "named" else 1e-5
        added = [
            at
            for (at, mark), value in self.own.sums.items()
            if mark != _FILLED
            and math.isclose(value, stretch.sums.get((at, mark), 0), rel_tol=tolerance)
            and (value or not stretch.rows)
        ]
        if self.kind == "named" and set(added) == set(self.amounts):
            return next(iter(added), None)
        # With no name to go by and its first cell filled, it is most likely a record that lacks some text.
        if self.kind == "blank" and self.cells[0] and (set(added) != set(self.amounts) or stretch.rows < 4):
            return None
        # One equal value may be a year or a code, and the first column of a few rows a number like 1, 2, 3.
        return next((at for at in added if stretch.sums.get((at, _FILLED), 0) >= (2 if at else 4)), None)


def _candidate(row: Sequence[str | None], position: int) -> _Candidate | None:
    words = [cell.strip() for cell in row if cell and _LETTER.search(cell)]
    if words and any(TOTALS.fullmatch(_COUNTED.sub("", word)) for word in words[:2]):
        return _Candidate(position, row, "named")
    found = _Candidate(position, row, "mentions" if words else "blank")
    return found if found.amounts else None


class TotalsDetector:
    """Notes the rows of a file that could be totals, by sheet or member, and then tests them against the sums."""

    def __init__(self, layout: Layout, findings: Findings) -> None:
        # Only reports have totals: the formats that may have a footer.
        self._wanted = layout.footer != 0 and findings.lists_columns and not findings.may_lack_columns
        self._candidates = defaultdict[int, dict[int, _Candidate]](dict)
        self._noted = Counter[tuple[int, bool]]()
        self._tails: dict[int, pa.RecordBatch] = {}

    def watching(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._wanted and len(batch) and all(type in _TEXTS for type in batch.schema.types[:-1]):
                self._watch(batch)
            yield batch
        for part, last in self._tails.items():
            for labelled, rows in _could_be_totals(last):
                self._note(part, rows, labelled=labelled, last=True)

    def _watch(self, batch: pa.RecordBatch) -> None:
        part = _part(batch)
        if _LAST_ROWS <= len(batch) < _LONG and _is_plain(batch):
            self._tails.pop(part, None)
            return
        for labelled, rows in _could_be_totals(batch):
            rows = rows[: _MOST_CANDIDATES - self._noted[part, labelled]]
            self._noted[part, labelled] += len(rows)
            self._note(part, rows, labelled=labelled)
        tail = [self._tails.get(part, batch[:0]), batch[-_LAST_ROWS:]]
        self._tails[part] = pa.concat_batches(tail)[-_LAST_ROWS:]

    def _note(self, part: int, rows: pa.RecordBatch, *, labelled: bool, last: bool = False) -> None:
        if not rows:
            return
        for *cells, position in zip(*(column.to_pylist() for column in rows.columns), strict=True):
            if (found := _candidate(cells, position)) and labelled == (found.kind != "blank"):
                found.last = last
                self._candidates[part][position] = found

    def judge(self, again: Callable[[], Iterable[pa.RecordBatch]], findings: Findings) -> None:
        """Report the rows that are totals. Call it once the rules have run. `again` reads the records afresh."""
        reported = set(findings.bad_lines)
        parts = {part: [own[at] for at in sorted(own) if at not in reported] for part, own in self._candidates.items()}
        tallies = {part: _Tally(candidates) for part, candidates in parts.items() if candidates}
        for batch in filter(len, again() if tallies else ()):
            if tally := tallies.get(_part(batch)):
                tally.take_in(batch)
            if all(own.complete for own in tallies.values()):
                break
        for tally in tallies.values():
            tally.judge(findings)


class _Tally:
    """The candidates of one sheet or member, and the sums of the rows between them."""

    def __init__(self, candidates: list[_Candidate]) -> None:
        self.candidates, self.below = candidates, _Stretch()
        self.columns = sorted({at for candidate in candidates for at in candidate.amounts})
        self.names: list[str] = []
        self.empties = Counter[int]()
        self._passed = 0

    @property
    def _leads(self) -> bool:
        """Whether the first record is a candidate, as where totals stand above their rows."""
        return not self.candidates[0].above.rows

    @property
    def complete(self) -> bool:
        return self._passed == len(self.candidates) and not self._leads

    def take_in(self, batch: pa.RecordBatch) -> None:
        self.names = batch.schema.names
        numbers = {(at, mark): column for at in self.columns for mark, column in _numbers(batch[at]).items()}
        numbers |= {(at, _FILLED): batch[at].is_valid() for at in self.columns}
        start, end = 0, batch[LINE][-1].as_py()
        while self._passed < len(self.candidates) and (candidate := self.candidates[self._passed]).position <= end:
            stop = pc.less(batch[LINE], candidate.position).true_count
            candidate.above += self._stretch(batch, numbers, start, stop)
            start, self._passed = stop + 1, self._passed + 1
        rest = self._stretch(batch, numbers, start, len(batch))
        if self._passed < len(self.candidates):
            self.candidates[self._passed].above += rest
        else:
            self.below += rest

    def _stretch(
        self, batch: pa.RecordBatch, numbers: dict[tuple[int, str], pa.Array], start: int, stop: int
    ) -> _Stretch:
        if self._passed < len(self.candidates):
            self.empties.update({at: column[start:stop].null_count for at, column in enumerate(batch.columns)})
        return _Stretch(stop - start, {key: pc.sum(own[start:stop]).as_py() or 0 for key, own in numbers.items()})

    def _evidence(self) -> dict[int, str]:
        """Why each candidate that adds up does so, by its position. One that doesn't is a record, and counts as one."""
        evidence, plain, records, group = {}, _Stretch(), _Stretch(), _Stretch()
        following = [*(candidate.above for candidate in self.candidates[1:]), self.below]
        for candidate, below in zip(self.candidates, following, strict=True):
            plain, records, group = plain + candidate.above, records + candidate.above, group + candidate.above
            stretches = [("above", own) for own in (records, plain, group, candidate.above) if own.rows]
            if self._leads:
                everything = reduce(_Stretch.__add__, following) if candidate is self.candidates[0] else below
                stretches += [("below", below), ("below", everything)]
            for side, stretch in stretches:
                if (at := candidate.summed_column(stretch)) is not None:
                    evidence[candidate.position], group = (
                        f"its {self.names[at]} is the sum of rows {side} it",
                        _Stretch(),
                    )
                    break
            else:
                records, group = records + candidate.own, group + candidate.own
        return evidence

    def judge(self, findings: Findings) -> None:
        """Among many rows of one kind, a few add up by chance. Then only the last rows count."""
        evidence, kinds = self._evidence(), Counter(candidate.kind for candidate in self.candidates)
        hits = Counter(candidate.kind for candidate in self.candidates if candidate.position in evidence)
        rows = sum(candidate.above.rows for candidate in self.candidates)
        confirmed, doubtful = list[tuple[int, str]](), list[int]()
        for candidate in self.candidates:
            if candidate.position in evidence and (candidate.last or 4 * hits[candidate.kind] >= kinds[candidate.kind]):
                confirmed.append((candidate.position, evidence[candidate.position]))
            elif candidate.last and candidate.kind == "named" and rows:
                label = next(cell for cell in candidate.cells if cell and _LETTER.search(cell))
                gaps = [at for at, cell in enumerate(candidate.cells) if cell is None and not self.empties[at]]
                if kinds["named"] - hits["named"] == 1 and gaps and rows > 1:
                    confirmed.append((candidate.position, f"it alone has no {self.names[gaps[0]]}"))
                elif kinds["named"] == 1 and _NO_NAME.match(label):
                    confirmed.append((candidate.position, "it is named so, though it is not the sum of the rows above"))
                elif kinds["named"] == 1:
                    doubtful.append(candidate.position)
        for position, why in confirmed:
            findings.fail(f"this looks like a totals row: {why}.", position, _ADVICE)
        if confirmed:
            return
        for position in doubtful:
            findings.warn(
                f"line {line_of(position)} is named like a totals row, but is not the sum of those "
                "above, so it counts as a record. Set footer to leave it out, or to 0 to keep it without a warning"
            )


def _is_plain(batch: pa.RecordBatch) -> bool:
    """Whether `_could_be_totals` would find no row. For a short batch, Arrow's calls cost more than this."""
    columns = batch.columns[:-1]
    # Without its digits and signs, little is left of most records.
    words = [bytes_of(column).translate(_LOWER, BELOW_LETTERS) for column in columns]
    if any(column.null_count for column in columns):
        # Totals would leave a blank in the first column or the first with words, and the last rows are judged alone.
        named = next(compress(columns, words), columns[0])
        if columns[0].null_count or named.null_count or not _LETTER.search(named[-1].as_py()):
            return False
    letters = b"".join(words)
    return not any(hint in letters for hint in _HINT_BYTES)


def _could_be_totals(batch: pa.RecordBatch) -> Iterator[tuple[bool, pa.RecordBatch]]:
    """The rows that have a word for totals, then those that have no words and a blank where a name would be."""
    columns = batch.columns[:-1]
    worded = [column for column in columns if may_have_letters(column)]
    # In a long file, a label beyond the first text column is sought only if some rows have empty cells, as totals do.
    thorough = len(batch) < _LONG or any(0 < column.null_count < len(batch) // 4 for column in columns)
    if hinted := [column for column in (worded if thorough else worded[:1]) if _holds_hint(column)]:
        yield True, batch.filter(reduce(pc.or_kleene, (pc.match_substring_regex(c, _WORD) for c in hinted)))
    if blanks := [column.is_null() for column in (*columns[:1], *worded[:1]) if column.null_count]:
        rows = batch.filter(reduce(pc.or_, blanks))
        for at in (at for at, column in enumerate(columns) if rows and any(column is own for own in worded)):
            rows = rows.filter(pc.invert(pc.match_substring_regex(rows[at], r"\pL").fill_null(False)))
        yield False, rows


def _holds_hint(column: pa.Array) -> bool:
    """One search through all of a column's bytes costs far less than one for each value."""
    data = bytes_of(column)
    # Codes and ids seldom have all the letters of a hint, and one letter is found many times faster than a word.
    spelt = (hint for hint in _HINT_BYTES if all(letter in data or letter - 32 in data for letter in hint))
    # RE2 finds one word four times as fast as any of several.
    whole = as_one_value(data, pa.large_binary())
    return any(pc.match_substring_regex(whole, b"(?i)" + hint).true_count for hint in spelt)


def _part(batch: pa.RecordBatch) -> int:
    return int(batch[LINE][0].as_py()) // NEXT_RECORD


def _number(cell: str, mark: str) -> float:
    plain = re.sub(f"[^-0-9{mark}]", "", cell).replace(mark, ".")
    return float(plain) if re.fullmatch(_PLAIN, plain) else 0.0


def _numbers(column: pa.Array) -> dict[str, pa.Array]:
    """The column's values under each decimal mark, less any signs around them. NULL where there is no number."""
    # A cast is many times quicker than cleaning, and serves for the point where the values are plain.
    with suppress(pa.ArrowInvalid):
        plain = column.cast(pa.float64())
        if not pc.any(pc.match_substring_regex(column[:100], r"\.[0-9]{3}$")).as_py():
            return dict.fromkeys(".,", plain)
    return {mark: _cleaned(column, mark) for mark in ".,"}


def _cleaned(column: pa.Array, mark: str) -> pa.Array:
    plain = pc.replace_substring(pc.replace_substring_regex(column, f"[^-0-9{mark}]", ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(plain, f"^{_PLAIN}$"), plain, None).cast(pa.float64())
