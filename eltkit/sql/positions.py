"""Rows by their position in a table. That is DuckDB's `rowid`, which a user's column of the same name hides.

`names` are the table's leading columns, in order: at least all that a user has named.
"""

from collections.abc import Sequence

from eltkit.sql.text import listed, quote

_SPARED = 'temp."#spared"'


def numbered(table: str, names: Sequence[str]) -> str:
    """A subquery of the table's rows, each with its position as `#row`."""
    if not (own := _hiding(names)):
        return f'(SELECT rowid AS "#row", * FROM {table})'
    aliases = listed("#own" if name == own else name for name in names)
    return f'(SELECT rowid AS "#row", * RENAME ("#own" AS {quote(own)}) FROM {table} AS numbered({aliases}))'


def rows_at(table: str, names: Sequence[str], positions: str) -> str:
    """The rows at the positions that a query selects."""
    return f'SELECT * EXCLUDE ("#row") FROM {numbered(table, names)} WHERE "#row" IN ({positions})'


def delete_at(table: str, names: Sequence[str], positions: str) -> list[str]:
    """Statements that delete those rows. The others' positions may change."""
    if not (own := _hiding(names)):
        return [f"DELETE FROM {table} WHERE rowid IN ({positions})"]
    # DELETE takes no column aliases. So it goes by the user's column, and rows that only share its value are put back.
    alike = f"s.{quote(own)} IS NOT DISTINCT FROM t.{quote(own)}"
    return [
        f"""CREATE OR REPLACE TEMP TABLE {_SPARED} AS SELECT * REPLACE ("#row" IN ({positions}) AS "#row")
FROM {numbered(table, names)} t SEMI JOIN ({rows_at(table, names, positions)}) s ON {alike}""",
        f"DELETE FROM {table} t WHERE EXISTS (FROM {_SPARED} s WHERE {alike})",
        f'INSERT INTO {table} SELECT * EXCLUDE ("#row") FROM {_SPARED} WHERE "#row" IS NOT TRUE',
        f"DROP TABLE {_SPARED}",
    ]


def _hiding(names: Sequence[str]) -> str | None:
    return next((name for name in names if name.lower() == "rowid"), None)
