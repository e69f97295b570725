"""Reading a query exactly. The driver's own Arrow reader turns long numbers into floats, and drops zones."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa

from eltkit.errors import TargetError
from eltkit.sql.text import quote
from eltkit.targets.relational.connection import FETCH_ROWS, loose_number, streamed

_ARROW = {
    "BINARY_FLOAT": pa.float32(),
    "BINARY_DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    **dict.fromkeys(("DATE", "TIMESTAMP"), pa.timestamp("us")),
    **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), pa.timestamp("us", "UTC")),
    **dict.fromkeys(("RAW", "LONG_RAW", "BLOB"), pa.binary()),
    **dict.fromkeys(("VARCHAR", "NVARCHAR", "CHAR", "NCHAR", "LONG", "CLOB", "NCLOB", "ROWID"), pa.string()),
}


@contextmanager
def exactly(
    cursor: Any, query: str, translated_errors: Callable[[], AbstractContextManager[None]]
) -> Iterator[pa.RecordBatchReader]:
    cursor.execute(f"SELECT * FROM ({query}\n) q WHERE 1 = 0")
    columns = [(column.name, *_plan(column)) for column in cursor.description]
    cursor.arraysize = FETCH_ROWS
    selected = ", ".join(value.format(quote(name)) for name, value, _, _ in columns)
    plain = all(value == "{0}" for _, value, _, _ in columns)
    cursor.execute(query if plain else f"SELECT {selected} FROM ({query}\n) q", fetch_lobs=False, fetch_decimals=True)
    converted = [(number, convert) for number, (*_, convert) in enumerate(columns) if convert]

    def more() -> list[list[Any]]:
        rows = [list(row) for row in cursor.fetchmany(FETCH_ROWS)]
        for number, convert in converted:
            for row in rows:
                row[number] = None if row[number] is None else convert(row[number])
        return rows

    fields = (
        loose_number(name) if type == pa.string() and convert else (name, type) for name, _, type, convert in columns
    )
    with streamed(pa.schema(fields), more, translated_errors) as batches:
        yield batches


def _plan(column: Any) -> tuple[str, pa.DataType, Callable[[Any], Any] | None]:
    """What to select, its Arrow type, and what turns the driver's value into that."""
    kind, precision, scale = column.type_code.name.removeprefix("DB_TYPE_"), column.precision, column.scale
    if kind == "NUMBER":
        if not precision or not 0 <= scale <= precision <= 38:
            return (
                "{0}",
                pa.string(),
                lambda number: format(number, "f") if not isinstance(number, int) else str(number),
            )
        return (
            ("{0}", pa.int64(), int)
            if scale == 0 and precision <= 18
            else ("{0}", pa.decimal128(precision, scale), None)
        )
    if kind.startswith("TIMESTAMP") and (scale or 0) > 6:
        moment = "{0}" if kind == "TIMESTAMP" else "SYS_EXTRACT_UTC({0})"
        return (
            f"""TO_CHAR({moment}, 'YYYY-MM-DD HH24:MI:SS.FF9{'"Z"' if kind != "TIMESTAMP" else ""}')""",
            pa.string(),
            None,
        )
    if kind not in _ARROW:
        raise TargetError(f"the column {column.name} is of the type {kind}, which can't be read. Cast it to text.")
    return "SYS_EXTRACT_UTC({0})" if kind.endswith("TZ") else "{0}", _ARROW[kind], None
