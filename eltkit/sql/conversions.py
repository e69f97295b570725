"""From text, or from another type, to a column's type. Each conversion comes with the test that it is exact.

A cast alone is no test: DuckDB rounds 2.6 to 3, reads 0x1F and 1_000, and takes "epoch" as a date.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from eltkit.project.date_format import parse_date_format
from eltkit.project.rules import NUMBER
from eltkit.sql.text import all_of, any_of, literal, matches, quote
from eltkit.sql.types import FLOATS, INTEGERS, TEXT, TIMESTAMPTZ, Column, decimal_digits, is_nested

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6}0*)?)?"
_OFFSET = " ?(?:Z|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)"
_CLOCK_OF_DAY = rf"(?:{_CLOCK}|24:00(?::00(?:\.0+)?)?)"
ISO_LOCAL = f"{_DAY}(?:[T ]{_CLOCK_OF_DAY})?"
_ISO = {
    "DATE": _DAY,
    "TIME": _CLOCK,
    "TIMESTAMP": rf"{_DAY}(?:[T ]{_CLOCK_OF_DAY}(?:Z|\+00(?::?00)?)?)?",
    TIMESTAMPTZ: f"{_DAY}[T ]{_CLOCK_OF_DAY}{_OFFSET}",
}
_TRUE, _FALSE = "'true', 't', 'yes', 'y', 'on', '1'", "'false', 'f', 'no', 'n', 'off', '0'"


@dataclass(frozen=True)
class Conversion:
    """A conversion to `type`, as functions that write SQL.

    `value(source)` converts, and `exact(source, value)` is true only if nothing was lost. `shortcut` is a cheap test
    that proves the usual values exact, for text with no spaces around it. `pattern` is the form of a date's text.
    """

    type: str
    value: Callable[[str], str]
    exact: Callable[[str, str], str]
    shortcut: Callable[[str, str], str] | None = None
    pattern: str = ""


def _cast(type: str) -> Callable[[str], str]:
    return lambda source: f"TRY_CAST({source} AS {type})"


def _by_pattern(type: str, pattern: str) -> Conversion:
    return Conversion(type, _cast(type), lambda text, value: f"{value} IS NOT NULL AND {matches(text, pattern)}")


def integer(type: str = "BIGINT") -> Conversion:
    plain = _by_pattern(type, "[+-]?[0-9]+")
    return Conversion(type, plain.value, plain.exact, lambda text, value: f"{value}::VARCHAR = {text}")


def double() -> Conversion:
    def exact(text: str, value: str) -> str:
        underflow = f"{value} = 0 AND regexp_matches({text}, '^[^eE]*[1-9]')"
        return f"isfinite({value}) AND {matches(text, NUMBER)} AND NOT ({underflow})"

    def shortcut(text: str, value: str) -> str:
        # Beyond numbers, the cast takes only nan, inf, 1_000, +-1, and spaces, which like + sort before -.
        return f"isfinite({value}) AND {value} <> 0 AND {text} >= '-' AND NOT contains({text}, '_')"

    return Conversion("DOUBLE", _cast("DOUBLE"), exact, shortcut)


def decimal(precision: int, scale: int) -> Conversion:
    places = f"[0-9]{{0,{scale}}}0*"
    pattern = rf"[+-]?(?:[0-9]+(?:\.{places})?|\.(?:{f'[0-9]{{1,{scale}}}0*' if scale else '0+'}))"
    return _by_pattern(f"DECIMAL({precision},{scale})", pattern)


def boolean() -> Conversion:
    return Conversion(
        "BOOLEAN",
        lambda text: f"CASE WHEN lower({text}) IN ({_TRUE}) THEN true WHEN lower({text}) IN ({_FALSE}) THEN false END",
        lambda _, value: f"{value} IS NOT NULL",
    )


def iso(type: str) -> Conversion:
    def value(text: str) -> str:
        if type != TIMESTAMPTZ:
            return f"TRY_CAST({text} AS {type})"
        # The cast wants seconds before an offset, and no space.
        tidy = rf"regexp_replace({text}, '([T ]\d+:\d+) ?([Z+-])', '\1:00\2')"
        return rf"TRY_CAST(regexp_replace({tidy}, ' ([Z+-])', '\1') AS {type})"

    def exact(text: str, converted: str) -> str:
        return f"{converted} IS NOT NULL AND {matches(text, _ISO[type])} AND NOT starts_with({text}, '0000')"

    return Conversion(type, value, exact, pattern=_ISO[type])


def formatted(format: str) -> Conversion:
    """The conversion from text in a POSIX date format."""
    spec = parse_date_format(format)
    type = TIMESTAMPTZ if spec.type == "TIMESTAMPTZ" else spec.type

    def parsed(text: str, codes: str) -> str:
        return f"try_strptime({text}, {literal(codes)})"

    def value(text: str) -> str:
        if spec.parts == ("%s",):
            return f"try(make_timestamp(TRY_CAST({text} AS BIGINT) * 1000000))"
        if "%z" in spec.parts:
            text = rf"regexp_replace({text}, '([0-9] ?)Z\b', '\1+00')"
        next_day = [f"{parsed(text, spec.end_of_day)} + INTERVAL 24 HOURS"] if spec.end_of_day else []
        return f"try(coalesce({', '.join([parsed(text, spec.strptime), *next_day])})::{type})"

    def exact(text: str, converted: str) -> str:
        tests = [f"{converted} IS NOT NULL", matches(text, spec.pattern)]
        if type != "TIME":
            tests.append(f"year({converted}) BETWEEN 1 AND 9999")
        if {"%a", "%A"} & set(spec.parts) and {"%d", "%j"} & set(spec.parts):
            # strptime reads a weekday and ignores it. The day is the one written, whatever the zone.
            local = rf"regexp_replace({text}, '\s*(Z|UTC|GMT|[+-]\d\d(:?\d\d)?|[A-Za-z_]+/\S+)(\s|$)', '\3')"
            formats = (re.sub(" ?%[zZ]", "", own) for own in (spec.strptime, spec.end_of_day) if own)
            day = f"coalesce({', '.join(parsed(local if type == TIMESTAMPTZ else text, own) for own in formats)})"
            tests.append(f"contains(lower({text}), lower(strftime({day}, '%a')))")
        return all_of(tests)

    def shortcut(text: str, converted: str) -> str:
        # At full length, with no run of spaces to take up the slack, every field has all its digits.
        tests = [f"strlen({text}) = {spec.width}", f"{converted} BETWEEN '1000-01-01' AND '9999-12-31'"]
        return all_of(tests)

    return Conversion(type, value, exact, shortcut if spec.width and not _packed(spec.parts) else None, spec.pattern)


def local_time_tests(format: str, text: str, instant: str) -> tuple[str, str]:
    """For text with the name of a zone: whether its clocks ever showed that time, and whether they did only once."""
    name = r"'[A-Za-z_]+/[A-Za-z0-9_/+-]+'"
    zone = f"nullif(regexp_extract({text}, {name}), '')"
    as_utc = f"try_strptime(regexp_replace({text}, {name}, 'UTC'), {literal(parse_date_format(format).strptime)})"

    def shows(minutes: int) -> str:
        return f"try(timezone({zone}, {instant} + to_minutes({minutes})) = timezone('UTC', {as_utc}))"

    return shows(0), "NOT (" + " OR ".join(shows(sign * step) for sign in (-1, 1) for step in (30, 60, 120)) + ")"


def _packed(parts: tuple[str, ...]) -> bool:
    """Whether a format has both spaces and codes that touch, so that length alone can't vouch for each field."""
    touching = any(left.startswith("%") and right.startswith("%") for left, right in pairwise(parts))
    return touching and any(part.isspace() for part in parts)


def from_text(type: str) -> Conversion | None:
    """The conversion from text in its plainest form to `type`, if there is one."""
    if type in INTEGERS:
        return _by_pattern(type, r"[+-]?[0-9]+(\.0*)?")
    if digits := decimal_digits(type):
        return decimal(*digits)
    if type == "FLOAT":
        wide = double()
        return Conversion(
            type,
            _cast(type),
            lambda text, value: (
                f"{wide.exact(text, wide.value(text))} AND {value}::VARCHAR::DOUBLE = {wide.value(text)}"
            ),
        )
    if type in _ISO:
        return iso(type)
    return {"DOUBLE": double(), "BOOLEAN": boolean()}.get(type)


def _as_json(source: str, target: str) -> Conversion:
    def exact(value: str, text: str) -> str:
        back = f"TRY_CAST({text}::JSON AS {source})"
        # JSON inside it loses its layout, which is no part of its value.
        bare = (rf"regexp_replace({own}::VARCHAR, '\s', '', 'g')" for own in (back, value))
        return any_of([f"{back} IS NOT DISTINCT FROM {value}", *([" = ".join(bare)] if "JSON" in source else [])])

    return Conversion(target, lambda value: f"to_json({value})::{target}", exact)


def between(source: str, target: str) -> Conversion:
    """The conversion from one type to another."""
    if source == target:
        return Conversion(target, lambda value: value, lambda *_: "true")
    if is_nested(source) and target in (TEXT, "JSON"):
        return _as_json(source, target)
    if target == TEXT:
        return Conversion(target, lambda value: f"{value}::VARCHAR", lambda *_: "true")
    if source == TEXT and (parsed := from_text(target)):
        return parsed
    # A float stands for its shortest decimal spelling: 0.1 is 0.1 as a DECIMAL, and as the other kind of float.
    by_text = (source in FLOATS and target not in INTEGERS) or (target in FLOATS and source not in INTEGERS)
    through_text = "::VARCHAR" if by_text and "BOOLEAN" not in (source, target) else ""
    return Conversion(
        target,
        lambda value: f"TRY_CAST({value}{through_text} AS {target})",
        lambda value, converted: f"TRY_CAST({converted}{through_text} AS {source}) IS NOT DISTINCT FROM {value}",
    )


def in_types(given: Sequence[Column], wanted: Sequence[Column]) -> str:
    """A select list of the `wanted` columns, made from the `given` ones. One that is not given is NULL."""
    types = {name.lower(): type for name, type in given}
    return ", ".join(
        f"{between(types[name.lower()], type).value(quote(name)) if name.lower() in types else 'NULL'}"
        f"::{type} AS {quote(name)}"
        for name, type in wanted
    )


def instant(column: str, type: str) -> str:
    """An `updated_at` value as a TIMESTAMP in UTC, or NULL. Text must be in ISO form."""
    if type == TIMESTAMPTZ:
        return f"({column} AT TIME ZONE 'UTC')"
    if type != TEXT:
        return f"TRY_CAST({column} AS TIMESTAMP)"
    zoned, plain = iso(TIMESTAMPTZ), iso("TIMESTAMP")
    in_utc = instant(zoned.value(column), TIMESTAMPTZ)
    return (
        f"CASE WHEN {matches(column, _ISO['TIMESTAMP'])} THEN {plain.value(column)} "
        f"WHEN {matches(column, _ISO[TIMESTAMPTZ])} THEN {in_utc} END"
    )


def recency(column: str, type: str) -> str:
    """What to compare to find the newer of two rows. Text is a whole number or an ISO time, never sorted as text."""
    if type != TEXT:
        return column
    number = f"TRY_CAST({column} AS HUGEINT)"
    return f"CASE WHEN {matches(column, '[0-9]+')} THEN {number} ELSE epoch_us({instant(column, type)}) END"
