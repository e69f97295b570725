"""Casts, written and implied."""

from collections.abc import Sequence
from dataclasses import replace

from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits
from eltkit.transpile.values import NULL, Speller, UntranslatableError, Value, is_exact, scale_of

# From here up, a DOUBLE has no fraction.
_WHOLE = 2**52


def rounded(number: str) -> str:
    """A DOUBLE, with halves away from zero. The databases' own ROUND takes them to the even number."""
    return f"CASE WHEN ABS({number}) < {_WHOLE} THEN TRUNC(2 * {number}) - TRUNC({number}) ELSE {number} END"


def parsed(speller: Speller, type: str, text: object, format: str, pattern: str | None = None) -> str:
    """Text as a DATE or TIMESTAMP. Where DuckDB fails, so does this.

    Left to themselves the targets read empty or partial text as some date, and Redshift reads 31 June as 1 July.
    """
    value = speller.as_type(f"TO_{type}({text}, '{format}'{', TRUE' if speller.redshift else ''})", type)
    if not pattern:
        return value
    fits = speller.pick("", f"{text} ~ '^ *{pattern} *$'", oracle=f"REGEXP_LIKE({text}, '^ *{pattern} *$')")
    failure = speller.as_type(f"'not like {format}: ' || {text}", type)
    return f"CASE WHEN {fits} THEN {value} WHEN {text} IS NOT NULL THEN {failure} END"


def unified(speller: Speller, values: Sequence[Value]) -> list[Value]:
    """In the one type that DuckDB would give them all."""
    if len({value.type for value in values}) == 1:
        return list(values)
    type = speller.result("coalesce({})", values)
    scale = scale_of(type) if is_exact(type) else -1
    return [
        replace(value, type=type)
        if is_exact(value.type) and scale_of(value.type) <= scale
        else cast(speller, value, type)
        for value in values
    ]


def cast(speller: Speller, value: Value, type: str) -> Value:
    if value.type == type:
        return value
    if value.constant or value.type == NULL:
        return speller.constant(f"CAST({value.constant or 'NULL'} AS {type})")
    to = _to_text if type == TEXT else _to_number if is_exact(type) or type == "DOUBLE" else _to_other
    if not (sql := to(speller, value, type)):
        raise UntranslatableError(f"a cast from {value.type} to {type}")
    return speller.value(sql, type, whole=value.type in INTEGERS)


def _to_number(speller: Speller, value: Value, type: str) -> str | None:
    source, scale, as_type = value.type, scale_of(type), speller.as_type
    if source == "BOOLEAN":
        return as_type(value if speller.oracle else as_type(value, "INTEGER"), type)
    if type == "DOUBLE":
        return as_type(value, type) if is_exact(source) or source in ("FLOAT", TEXT) else None
    if is_exact(source):
        return as_type(f"ROUND({value}, {scale})" if scale_of(source) > scale else value, type)
    if source == TEXT:
        return as_type(f"ROUND({as_type(value, 'DECIMAL(38,18)')}, {scale})", type)
    if source != "DOUBLE":
        return None
    if type in INTEGERS:
        # DuckDB takes halves to the even number here, as Postgres does.
        known = value.whole or (speller.dialect == "postgres" and INTEGERS[type][1] < 2**63)
        return as_type(as_type(value, "BIGINT"), type) if known else None
    # By way of a whole number, since a cast from DOUBLE keeps only 15 digits.
    units = as_type(rounded(f"({value} * {10**scale})"), "BIGINT")
    return as_type(f"{units} * {10**-scale:.{scale}f}", type)


def _to_text(speller: Speller, value: Value, _: str) -> str | None:
    source, plain = value.type, speller.as_type(value, TEXT)
    if source == "BOOLEAN":
        return f"CASE WHEN {speller.test(value)} THEN 'true' WHEN NOT {speller.test(value)} THEN 'false' END"
    if source in INTEGERS:
        return speller.as_type(speller.as_type(value, source), TEXT)
    if (digits := decimal_digits(source)) and digits[0] > digits[1]:
        places = f".{'0' * digits[1]}" if digits[1] else ""
        in_oracle = f"TO_CHAR({value}, 'FM{'9' * (digits[0] - digits[1] - 1)}0{places}')"
        return in_oracle if speller.oracle else speller.as_type(speller.as_type(value, source), TEXT)
    if source == "DATE":
        return f"TO_CHAR({speller.as_type(value, 'TIMESTAMP')}, 'YYYY-MM-DD')"
    if source == "TIMESTAMP":
        in_oracle = f"RTRIM(RTRIM(TO_CHAR({value}, 'YYYY-MM-DD HH24:MI:SS.FF6'), '0'), '.')"
        return speller.pick("a TIMESTAMP as text", plain, None, in_oracle)
    return plain if source == "UUID" else None


def _to_other(speller: Speller, value: Value, type: str) -> str | None:
    source, plain = value.type, speller.as_type(value, type)
    if type == "BOOLEAN" and is_exact(source):
        return speller.condition(f"{value} <> 0").sql
    if source == TIMESTAMPTZ and type in ("DATE", "TIMESTAMP"):
        in_utc = speller.pick("", f"({value} AT TIME ZONE 'UTC')", oracle=f"SYS_EXTRACT_UTC({value})")
        return cast(speller, Value(in_utc, "TIMESTAMP"), type).sql
    if (source, type) == ("TIMESTAMP", "DATE"):
        return f"TRUNC({plain})" if speller.oracle else plain
    if (source, type) == ("DOUBLE", "FLOAT"):
        return plain
    if (source, type) == (TEXT, "TIMESTAMP"):
        # Postgres has its own readings of other forms, and rounds nanoseconds. Those are made to fail.
        iso = (
            f"CASE WHEN {value} ~ '^[0-9]{{4}}-[^.]*([.][0-9]{{1,6}}Z?)?$' THEN {value} ELSE 'not ISO: ' || {value} END"
        )
        return speller.pick("a cast from text to TIMESTAMP", speller.as_type(iso, type), None, None)
    if (source, type) == (TEXT, "DATE"):
        return parsed(speller, "DATE", value, "YYYY-MM-DD", "[0-9]{1,4}-[0-9]{1,2}-[0-9]{1,2}([ T].*)?")
    return plain if source in ("DATE", "TIMESTAMP") and type in ("TIMESTAMP", TIMESTAMPTZ) else None
