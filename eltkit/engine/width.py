"""Keeping a very wide table within memory.

DuckDB holds a whole row group of every column for each thread, filled or not: half a gigabyte for 1,000 columns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from eltkit.engine.connection import CATALOG, attach
from eltkit.engine.engine import Engine
from eltkit.sql.text import literal

WIDE = 500
_GROUP_CELLS = 1 << 23
_FEWEST_ROWS = 2048
_SPARING = {"threads": 1, "initial_column_segment_size": 256, "write_buffer_row_group_count": 1}


def group_rows(width: int) -> int:
    return max(1 << (_GROUP_CELLS // width).bit_length() - 1, _FEWEST_ROWS)


def has_room(engine: Engine, width: int) -> bool:
    """Whether the engine's row groups are small enough for a table of this many columns."""
    widest = engine.facts.widest
    return width <= WIDE or bool(widest and group_rows(widest) <= group_rows(width))


def make_room(engine: Engine, path: Path | None, width: int = 0) -> None:
    """Open the engine's file again with row groups that suit `width`, or its widest table. Use no transaction.

    The size is not stored in the file, and a checkpoint under the usual one would join the small groups again.
    """
    if width:
        with engine.transaction():
            engine.set_facts(replace(engine.facts, widest=width))
    if path and (widest := engine.facts.widest):
        search_path = engine.value("SELECT current_setting('search_path')")
        engine.execute("USE memory", f"DETACH {CATALOG}")
        attach(engine.connection, path, CATALOG, group_rows=group_rows(widest))
        engine.execute(f"SET search_path = {literal(search_path)}")


@contextmanager
def sparing(engine: Engine, width: int) -> Iterator[None]:
    """Work on a table of this many columns with the settings that take least memory, if it is wide."""
    before = {name: engine.value(f"SELECT current_setting('{name}')") for name in _SPARING if width > WIDE}
    engine.execute(*(f"SET {name} = {_SPARING[name]}" for name in before))
    try:
        yield
    finally:
        engine.execute(*(f"SET {name} = {value}" for name, value in before.items()))
