"""Finding the rules that take every value of a field and lose nothing. Wherever in doubt, the field is text."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.inference.dates import Dates
from eltkit.inference.kind import Booleans, Kind, Verdict
from eltkit.inference.numbers import Numbers
from eltkit.project.layout import Layout
from eltkit.readers.base import line_of
from eltkit.readers.type_inference import MOST_PRECISION
from eltkit.sql import causes

_NO_VALUE = pa.array(sorted({own for word in causes.NO_VALUE for own in (word, word.upper(), word.title(), "NaN")}))
# A type is suggested for a field with misfits only if it has this many values for each of them.
_VALUES_FOR_A_MISFIT = 5
# Arrow would compile this for each field, and a class of all letters takes it many milliseconds.
_LIKE_A_DATE = re.compile(r"\d{1,4}([-/.]\d\d?[-/.]|[-/. ]?[^\W\d_]{3,10}\.?[-/. ]?)\d\d(\d\d)?([ T]\d\d?:.*)?")
_FINER_THAN_A_MICROSECOND = r":\d\d\.\d{6}0*[1-9]"
_TOO_FINE = (
    "has times with more than six fractional digits, and a TIMESTAMP keeps six. "
    r"To drop the rest, give it a timestamp or date rule and convert(regexp_replace(value, '(\.\d{6})\d+', '\1'))"
)


class Profile:
    """What is known of one field's values so far."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.numbers = [Numbers(layout, point) for point in dict.fromkeys([layout.decimal, ".", ","])]
        self.kinds: list[Kind] = [Booleans(), self.numbers[0], Dates(), *self.numbers[1:]]
        self.empties = self.texts = 0
        self.null_words: set[str] = set()
        # The types that it has in files whose columns have types.
        self.types: set[pa.DataType] = set()
        self._places: dict[str, str] = {}
        self._looks_dated: bool | None = None
        self._is_too_fine = False

    def add(self, column: pa.ChunkedArray, lines: pa.ChunkedArray | None = None, file: str = "") -> None:
        self.empties += column.null_count
        if column.type != pa.string():
            self.types |= {column.type} - {pa.null()}
            return
        self.texts += len(column) - column.null_count
        if not self.kinds or not len(values := pc.unique(column).drop_null()):
            return
        is_word = pc.is_in(values, _NO_VALUE)
        self.null_words.update(values.filter(is_word).to_pylist())
        values = values.filter(pc.invert(is_word))
        if self._looks_dated is None and len(values):
            self._looks_dated = all(map(_LIKE_A_DATE.fullmatch, values[:50].to_pylist()))
        if self._looks_dated and not self._is_too_fine:
            self._is_too_fine = pc.match_substring_regex(values, _FINER_THAN_A_MICROSECOND).true_count > 0
        for kind in self.kinds:
            # A few values rule out most kinds.
            for part in filter(len, (values[:50], values[50:])):
                if kind.is_possible:
                    kind.add(part)
        self.kinds = [kind for kind in self.kinds if kind.is_possible]
        for misfit in {value for kind in self.kinds for value in kind.misfits} - self._places.keys() if lines else ():
            if lines and (at := pc.index(column, misfit).as_py()) >= 0:
                self._places[misfit] = f"line {line_of(lines[at].as_py())} of {file}"

    @property
    def is_nullable(self) -> bool:
        return bool(self.empties) or "null(" in self.verdict().rules

    @property
    def is_typed(self) -> bool:
        """Whether its values are numbers, dates or truths, even if it takes the user to say how they are written."""
        return bool(self.types) or any(not kind.misfits and kind.verdict() for kind in self.kinds)

    def verdict(self) -> Verdict:
        if self.types:
            written = self._of_texts().rules if self.texts else None
            return Verdict(_widest({*map(_rule_of, self.types), *filter(None, [written])}))
        return self._of_texts() if self.texts else Verdict("text", "has no values, so its type is unknown")

    def _of_texts(self) -> Verdict:
        for kind in sorted(self.kinds, key=lambda kind: len(kind.misfits)):
            if not (found := kind.verdict()):
                continue
            if self.null_words and found.rules != "text":
                found = Verdict(f"{found.rules};null({', '.join(sorted(self.null_words))})")
            if not kind.misfits:
                return found
            if found.rules != "text" and self.texts >= _VALUES_FOR_A_MISFIT * len(kind.misfits):
                listed = " and ".join(f'"{own[:40]}" ({self._places.get(own)})' for own in kind.misfits)
                return Verdict("text", f"would be {found.rules} but for {listed}. If that is an error, choose the rule")
        if self._is_too_fine:
            return Verdict("text", _TOO_FINE)
        if self._looks_dated:
            advice = "Give it a date rule, with a language such as es_PE for its months, if that is what it holds"
            return Verdict("text", f"looks like dates, but no usual format reads them all in one way. {advice}")
        return Verdict("text")


def compare_marks(profiles: Collection[Profile]) -> None:
    """Let each field's numbers know which decimal marks the other fields prove."""
    numbers = [own for profile in profiles for own in profile.numbers]
    proved = {own.point for own in numbers if own.proves_point and own.places and not own.misfits}
    for own in numbers:
        own.point_is_known, own.has_rival_point = proved == {own.point}, bool(proved - {own.point})


def _widest(rules: set[str]) -> str:
    """One rule for a field whose type differs among the files."""
    if len(rules) == 1:
        return rules.pop()
    if rules == {"date", "timestamp"}:
        return "timestamp"
    if not all(rule in ("integer", "float") or (rule.startswith("decimal") and ";" not in rule) for rule in rules):
        return "text"
    places = (int(rule[:-1].partition(",")[2] or 0) for rule in rules)
    return "float" if "float" in rules else f"decimal({MOST_PRECISION},{max(places)})"


def _rule_of(type: pa.DataType) -> str:
    types = pa.types
    if types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    if types.is_timestamp(type):
        return "text" if type.unit == "ns" else "timestamptz" if type.tz else "timestamp"
    rules = {
        "decimal(20,0)": types.is_uint64,
        "integer": types.is_integer,
        "float": types.is_floating,
        "boolean": types.is_boolean,
        "date": types.is_date,
        "time": types.is_time,
    }
    return next((rule for rule, fits in rules.items() if fits(type)), "text")
