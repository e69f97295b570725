"""Reading a query exactly. The driver bends infinite times, money and nested arrays, so such values travel as text."""

import re
from collections.abc import Sequence

import pyarrow as pa

from eltkit.errors import TargetError
from eltkit.sql.text import quote
from eltkit.targets.relational.connection import Connection, loose_number

_BINARY = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
    "time without time zone": pa.time64("us"),
}
_PARSED = {
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}


def exactly(connection: Connection, query: str, names: Sequence[str]) -> tuple[str, pa.Schema]:
    """The query to send, and the schema to cast its rows to."""
    if len(set(names)) < len(names):
        raise TargetError("the query gives two columns one name. Rename one.")
    values, fields = [], []
    for name, type in zip(names, _types(connection, query, names), strict=True):
        base, digits = re.sub(r"\(.*\)", "", type), re.fullmatch(r"numeric\((\d+),(\d+)\)", type)
        value = quote(name) + ("::numeric" if base == "money" else "")
        values.append(value if base in _BINARY else f"{value}::text AS {quote(name)}")
        if digits and int(digits[2]) <= int(digits[1]) <= 38:
            fields.append((name, pa.decimal128(int(digits[1]), int(digits[2]))))
        elif base in ("numeric", "money"):
            fields.append(loose_number(name))
        else:
            fields.append((name, _BINARY.get(base) or _PARSED.get(base) or pa.string()))
    return f"SELECT {', '.join(values)} FROM ({query}\n) q", pa.schema(fields)


def _types(connection: Connection, query: str, names: Sequence[str]) -> list[str]:
    """Only a view tells a number's precision. A standby allows none, so there numbers stay text."""
    view = f"CREATE TEMP VIEW eltkit_read AS SELECT * FROM ({query}\n) q"
    if connection.attempt(lambda: connection.execute(view), "denied", "other"):
        found = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'eltkit_read'::regclass"
        described = [type for (type,) in connection.rows(f"{found} AND attnum > 0 ORDER BY attnum")]
        connection.execute("DROP VIEW pg_temp.eltkit_read")
        return described
    types = ", ".join(f"pg_typeof(q.{quote(name)})::text" for name in names)
    return list(connection.rows(f"SELECT {types} FROM (SELECT) one LEFT JOIN ({query}\n) q ON false")[0])
