"""Finding the type of a seed's column: the narrowest that takes every value and loses nothing."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.readers.private_duckdb import private_connection
from eltkit.sql.conversions import Conversion
from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ

# Whether a type takes all of some texts.
_Test = Callable[[pa.Array], bool]

# No plus sign and no leading zero: phone numbers and codes have those.
WHOLE = "(?:0|[1-9][0-9]*)"
_SEED_INTEGER = "0|-?[1-9][0-9]{0,37}"
_BOOLEAN = "(?i:true|false)"
_DAY, _LOOSE_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
MOST_PRECISION = 38


def _all_match(pattern: str, values: pa.Array) -> bool:
    """Most types are ruled out by the first few values."""
    return not any(pc.match_substring_regex(own, f"^(?:{pattern})$").false_count for own in (values[:100], values))


def longest(values: pa.Array, dropped: str) -> int:
    """The greatest length of a value, less its parts that match `dropped`."""
    return int(pc.max(pc.binary_length(pc.replace_substring_regex(values, dropped, ""))).as_py())


class SeedTypes:
    """Narrows a column's types as its values arrive: to the one that dbt gives it, or a wider one that loses nothing.

    `candidates` are those that have taken every value so far, narrowest first. It is None until there is a value.
    """

    def __init__(self) -> None:
        self.candidates: dict[str, _Test] | None = None
        # The most digits before and after the point, while "decimal" is a candidate.
        self.whole_digits = self.places = 0

    def add(self, column: pa.Array | pa.ChunkedArray) -> None:
        if self.candidates == {} or column.null_count == len(column):
            return
        values = pc.unique(column).drop_null()
        offered = self._offered() if self.candidates is None else self.candidates
        self.candidates = {name: takes for name, takes in offered.items() if takes(values)}
        if "decimal" in self.candidates:
            self.whole_digits = max(self.whole_digits, longest(values, "[.].*|[^0-9]"))
            self.places = max(self.places, longest(values, "^[^.]*[.]?"))

    def _offered(self) -> dict[str, _Test]:
        plain = rf"-?(?:{WHOLE}(?:\.[0-9]*)?|\.[0-9]+)"
        # An E between digits, as in 12E3, marks a code and not a number.
        number = rf"{plain}(?:[eE][-+][0-9]{{1,3}})?|-?{WHOLE}?\.[0-9]+[eE][0-9]{{1,3}}|\+{WHOLE}\.[0-9]+"
        iso = f"{_DAY}T[0-9]{{2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\\.[0-9]{{1,6}}0*)?)?"
        return {
            "INTEGER": partial(_are_integers, number, *INTEGERS["INTEGER"]),
            "BIGINT": partial(_are_integers, _SEED_INTEGER, *INTEGERS["BIGINT"]),
            "DECIMAL(38,0)": partial(_all_match, _SEED_INTEGER),
            "DOUBLE": partial(_are_doubles, number),
            "decimal": partial(_all_match, plain),
            "BOOLEAN": partial(_all_match, _BOOLEAN),
            "DATE": partial(_are_moments, _LOOSE_DAY),
            "TIMESTAMP": lambda values: (
                _are_moments(f"{_LOOSE_DAY} +[0-9]{{1,2}}(?::[0-9]{{1,2}}){{2}}", values)
                or _are_moments(f"{iso}(?:Z|[+-]00(?::?00)?)?", values)
            ),
            # dbt makes these TIMESTAMP, and drops their offsets.
            TIMESTAMPTZ: partial(_are_moments, f"{iso}(?:Z|[+-][0-9]{{2}}(?::?[0-5][0-9])?)"),
        }

    def sql_type(self) -> str:
        """A column with no values is an INTEGER."""
        type = "INTEGER" if self.candidates is None else next(iter(self.candidates), TEXT)
        if type != "decimal":
            return type
        digits = self.whole_digits + self.places
        return f"DECIMAL({digits},{self.places})" if digits <= MOST_PRECISION else TEXT


def _are_integers(pattern: str, low: int, high: int, values: pa.Array) -> bool:
    if not _all_match(pattern, values):
        return False
    numbers = map(Decimal, _other_than("-?[0-9]{1,9}", values))
    return all(low <= number <= high and number == int(number) for number in numbers)


def _other_than(pattern: str, values: pa.Array) -> list[str]:
    """The values that need a closer look, given a pattern for those that don't."""
    return list(values.filter(pc.invert(pc.match_substring_regex(values, f"^(?:{pattern})$"))).to_pylist())


def _are_doubles(pattern: str, values: pa.Array) -> bool:
    """NaN and the infinities count as numbers only beside a fraction. Otherwise they may be words."""
    finite = values.filter(pc.invert(pc.match_substring_regex(values, "^(?i:nan|-?inf(?:inity)?)$")))
    # Any number of up to 15 digits survives.
    if not _all_match(pattern, finite) or not all(map(_survives_double, _other_than("[-+]?[0-9.]{1,15}", finite))):
        return False
    return len(finite) == len(values) or any(float(text) % 1 for text in finite.to_pylist())


def _survives_double(value: str) -> bool:
    """Whether a DOUBLE gives the number back, if it is printed in its shortest form or with as many digits."""
    exact, near = Decimal(value), float(value)
    return Decimal(repr(near)) == exact or Decimal(f"{near:.{len(exact.as_tuple().digits)}g}") == exact


def _are_moments(pattern: str, values: pa.Array) -> bool:
    if not _all_match(pattern, values):
        return False
    # Arrow checks the calendar and the clock, once each part has two digits and no fraction or offset follows.
    for part, plain in ((r"(T[0-9:]*)[.Z+-].*", r"\1"), (r"\b([0-9])\b", r"0\1"), ("  +", " ")):
        values = pc.replace_substring_regex(values, part, plain)
    try:
        values.cast(pa.timestamp("s"))
    except pa.ArrowInvalid:
        return False
    return not pc.starts_with(values, "0000").true_count


def inexact(conversion: Conversion, values: pa.Array, spelling: str = "text", most: int = 1) -> list[str]:
    """The first few values that don't convert exactly. `spelling` is SQL that rewrites each `text` beforehand."""
    exact = conversion.exact("spelt", conversion.value("spelt"))
    query = f"SELECT text FROM (SELECT text, {spelling} AS spelt FROM found) WHERE ({exact}) IS NOT TRUE LIMIT {most}"
    with private_connection() as connection:
        connection.register("found", pa.table({"text": values}))
        return [row[0] for row in connection.execute(query).fetchall()]


def all_convert(conversion: Conversion, values: pa.Array) -> bool:
    return not inexact(conversion, values)
