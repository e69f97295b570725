"""Proving a whole column of text good at once, in Arrow, where that is several times as quick as the engine.

A proof covers only the plainest spellings. If any value is another, the engine checks the whole column by the rule.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.load.line_patterns import for_every_line
from eltkit.readers.cells import byte_range
from eltkit.sql import conversions
from eltkit.sql.checks import Check, CompiledField
from eltkit.sql.types import TEXT, TIMESTAMPTZ, decimal_digits

_LOCAL, _UTC = pa.timestamp("us"), pa.timestamp("us", "UTC")
# A day, a minute, a second, or a second with one to six places. Arrow would also take an hour alone.
_ISO_LENGTHS = pa.array([10, 16, 19, *range(21, 27)], pa.int32())
# No number as short as this overflows, or is rounded to zero, while Arrow reads it.
_LONGEST_NUMBER = 20
_FINEST_SCALE = 18
_FIRST_TRIED = 64
# There was no year 0, and no offset takes a time of that year as far as the second day of year 1.
_SECOND_DAY = pa.scalar(datetime(1, 1, 2, tzinfo=UTC), _UTC)


class Proof(NamedTuple):
    """The `checks` that `attempt` can prove. It gives the texts' values, or None if it can't vouch for them all."""

    checks: list[Check]
    type: pa.DataType
    attempt: Callable[[pa.Array], pa.Array | None]

    def of(self, texts: pa.Array) -> pa.Array:
        """The value of each text that is proved, and NULL for the others."""
        with suppress(pa.ArrowInvalid):
            if (values := self.attempt(texts)) is not None:
                return values
        return pa.nulls(len(texts), self.type)


def proof_for(cell: CompiledField) -> Proof | None:
    if not cell.is_read_as_written:
        return None
    if cell.type == TEXT:
        wide = {check: every for check in cell.checks if check.re2 and (every := for_every_line(check.re2))}
        return Proof(list(wide), pa.bool_(), partial(_matching, list(wide.values()))) if wide else None
    checks = [check for check in cell.checks if check.of_type]
    if digits := decimal_digits(cell.type):
        exact = pa.decimal128(*digits)
        return Proof(checks, exact, partial(_numbers, exact)) if exact.scale <= _FINEST_SCALE else None
    if number := {"BIGINT": pa.int64(), "DOUBLE": pa.float64()}.get(cell.type):
        return Proof(checks, number, partial(_numbers, number))
    moment = {"DATE": pa.date32(), "TIMESTAMP": _LOCAL, TIMESTAMPTZ: _UTC}.get(cell.type)
    if moment and not cell.field.has_date_format:
        return Proof(checks, moment, partial(_moments, moment, conversions.iso(cell.type).pattern))
    return None


def _matching(patterns: list[str], texts: pa.Array) -> pa.Array | None:
    lowest, _ = byte_range(texts)
    if lowest <= ord("\n"):
        return None
    values = texts.drop_null()
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "\n")
    if len(values) and not all(pc.match_substring_regex(lines, pattern).true_count for pattern in patterns):
        return None
    return pc.or_kleene(texts.is_valid(), pa.scalar(None, pa.bool_()))


def _cast(texts: pa.Array, type: pa.DataType) -> pa.Array:
    """A cast is slow on each value that fails, so a few are tried first."""
    texts[:_FIRST_TRIED].cast(type)
    return texts.cast(type)


def _numbers(type: pa.DataType, texts: pa.Array) -> pa.Array | None:
    """With only digits, a point and a minus to work on, Arrow's cast takes nothing that the rule would not."""
    lowest, highest = byte_range(texts)
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    return _cast(texts, type) if lowest >= ord("-") and highest <= ord("9") and longest <= _LONGEST_NUMBER else None


def _moments(type: pa.DataType, form: str, texts: pa.Array) -> pa.Array | None:
    """Arrow reads times that have an offset, or times that have none, but not both together."""
    if type == _UTC or (type == _LOCAL and pc.ends_with(texts[:_FIRST_TRIED], "Z").true_count):
        in_form = _matching([rf"\A(?:(?:{form})\n)*(?:{form})\z"], texts)
        values = None if in_form is None else _cast(texts, _UTC).cast(type)
    else:
        usual = pc.is_in(pc.binary_length(texts).unique().drop_null(), _ISO_LENGTHS)
        values = None if usual.false_count else _cast(texts, type)
    too_early = values is not None and pc.less(pc.min(values).cast(_UTC), _SECOND_DAY).as_py()
    return None if too_early else values
