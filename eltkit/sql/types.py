"""DuckDB's types: their families, and which can hold which."""

import re
from typing import NamedTuple

TEXT = "VARCHAR"
TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"
FLOATS = ("FLOAT", "DOUBLE")
MOMENTS = ("DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS")
_SIGNED = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
INTEGERS = {name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _SIGNED.items()}
INTEGERS |= {f"U{name}": (0, 2**bits - 1) for name, bits in _SIGNED.items()}


class Column(NamedTuple):
    name: str
    type: str


def decimal_digits(type: str) -> tuple[int, int] | None:
    """A DECIMAL's precision and scale."""
    found = re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", type)
    return (int(found[1]), int(found[2])) if found else None


def family(type: str) -> str:
    if type in INTEGERS or type in FLOATS or decimal_digits(type):
        return "number"
    if type in MOMENTS or type == TIMESTAMPTZ:
        return "moment"
    return "TIME" if type == "TIME_NS" else type


def is_nested(type: str) -> bool:
    return type.endswith("]") or type.startswith(("STRUCT", "MAP", "UNION", "VARIANT", "TUPLE"))


def is_discrete(type: str) -> bool:
    """Whether two values are equal only if they are the same, unlike -0.0 and 0.0, or 30 days and 1 month."""
    plain = type in (TEXT, "BOOLEAN", "UUID", "TIME") or type.startswith("ENUM(")
    return not is_nested(type) and (plain or (family(type) in ("number", "moment") and type not in FLOATS))


def holds(wide: str, narrow: str) -> bool:
    """Whether `wide` is of the same family as `narrow`, and has room for every one of its values."""
    if wide == narrow:
        return True
    if narrow in INTEGERS:
        low, high = INTEGERS[narrow]
        if digits := decimal_digits(wide):
            return len(str(high)) <= digits[0] - digits[1]
        room = INTEGERS.get(wide) or {"FLOAT": (-(2**24), 2**24), "DOUBLE": (-(2**53), 2**53)}.get(wide, (0, 0))
        return bool(room[0] <= low and high <= room[1])
    if (inner := decimal_digits(narrow)) and (outer := decimal_digits(wide)):
        return outer[1] >= inner[1] and outer[0] - outer[1] >= inner[0] - inner[1]
    if narrow in MOMENTS and wide in MOMENTS:
        return MOMENTS.index(narrow) < MOMENTS.index(wide) <= MOMENTS.index("TIMESTAMP")
    return (narrow, wide) == ("FLOAT", "DOUBLE")


def widens(old: str, new: str) -> bool:
    """Whether a column may go from `old` to `new`, given that each value it has now comes through exactly."""
    if holds(new, old) or (new == TEXT and not is_nested(old)):
        return True
    before, after = decimal_digits(old), decimal_digits(new)
    if old in INTEGERS or before:
        return new == "DOUBLE" or bool(after and after[1] >= (before[1] if before else 0))
    return False
