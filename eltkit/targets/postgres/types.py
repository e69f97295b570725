"""Postgres's types, as `format_type` spells them, and how each is filled from the engine."""

import re
from dataclasses import dataclass

from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits, is_nested
from eltkit.targets.fitting import Room

# Binary COPY reinterprets bytes rather than convert them. In these pairs the bytes mean the same.
_SAME = {
    "BOOLEAN": "boolean",
    "SMALLINT": "smallint",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "FLOAT": "real",
    "DOUBLE": "double precision",
    TEXT: "text",
    "BLOB": "bytea",
    "DATE": "date",
    "TIME": "time without time zone",
    "TIMESTAMP": "timestamp without time zone",
    TIMESTAMPTZ: "timestamp with time zone",
}
_SAME |= {
    f"{item}[]": f"{_SAME[item]}[]" for item in ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", TEXT)
}
_ENGINE_TYPES = {theirs: ours for ours, theirs in _SAME.items()}
_ENGINE_TYPES |= dict.fromkeys(("character varying", "character", "bpchar", "json"), TEXT)
_NEAREST = {
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    "UBIGINT": "numeric(20,0)",
    "HUGEINT": "numeric",
    "UHUGEINT": "numeric",
    "BIGNUM": "numeric",
    "TIMESTAMP_S": _SAME["TIMESTAMP"],
    "TIMESTAMP_MS": _SAME["TIMESTAMP"],
    "TIMESTAMP_NS": _SAME["TIMESTAMP"],
    "TIME_NS": _SAME["TIME"],
    "TIME WITH TIME ZONE": "time with time zone",
    "INTERVAL": "interval",
    "UUID": "uuid",
    "JSON": "json",
    "BIT": "bit varying",
}
# Postgres rounds or cuts these without a word, in ways that the engine can't foresee.
_UNCHECKABLE = re.compile(r'.*\(.*|interval .*|name|"char"')


@dataclass(frozen=True)
class Route:
    """How values reach a column. If `as_text`, they are sent as text to a temporary table, and cast there."""

    room: Room
    as_text: bool = False


def natural(type: str) -> str:
    """The type for a new column."""
    if digits := decimal_digits(type):
        return "numeric({},{})".format(*digits)
    return _SAME.get(type) or _NEAREST.get(type) or ("jsonb" if is_nested(type) else "text")


def route(type: str, column_type: str) -> Route | None:
    """From the engine's `type` to a column. None if nothing can show that values arrive exactly."""
    if column_type.endswith("[]"):
        same = _SAME.get(type) == column_type
        return Route(Room(type), as_text=not same) if same or (type == TEXT and "(" not in column_type) else None
    found = re.search(r"\((\d+)(?:,(\d+))?\)", column_type)
    base = re.sub(r"\(.*\)", "", column_type)
    if base == "numeric":
        if found and int(found[2] or 0) <= min(int(found[1]), 38):
            return Route(Room(f"DECIMAL({min(int(found[1]), 38)},{found[2] or 0})"))
        if base == column_type and (decimal_digits(type) or (type in INTEGERS and "HUGE" not in type)):
            return Route(Room(type if decimal_digits(type) else "DECIMAL(20,0)"))
    if base == "money":
        return Route(Room("DECIMAL(19,2)"), as_text=True)
    if engine_type := _ENGINE_TYPES.get(base):
        limit = int(found[1]) if found else None
        return Route(Room(engine_type, length=limit) if engine_type == TEXT else Room(engine_type, decimals=limit))
    return None if _UNCHECKABLE.fullmatch(column_type) else Route(Room(TEXT), as_text=True)
