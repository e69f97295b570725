"""Guessing where in a table the rows of a long load are stored, since a file that is sent again mostly keeps its order.

A stretch of the load then need only meet a stretch of the table, which takes little memory and reads each side once.
A wrong guess costs only time: the rows that find no partner there are sought in the whole table.
"""

from collections import defaultdict
from statistics import median_low

from eltkit.engine.engine import Engine
from eltkit.sql import positions
from eltkit.sql.plan import Load, Stretch
from eltkit.sql.staging import STAGED
from eltkit.sql.text import same_key

# Enough of the engine's row groups to keep several threads busy.
_STRETCH_ROWS = 8 * 122_880
# A stretch of the table is this much longer at each end, for rows that have been added or dropped in between.
_MARGIN = 1 / 16
# So many runs of so many rows are sampled in a stretch. The engine need not read what lies between them.
_RUNS, _RUN_ROWS = 8, 16


def align(engine: Engine, load: Load, stored_rows: str) -> tuple[list[Stretch], float]:
    """Stretches that cover all the staged rows, and the share of a sample that has its partner in them."""
    numbered = f"{positions.numbered(STAGED, load.staged.names)} WHERE {load.staged.where}"
    first = engine.value(f'SELECT min("#row") FROM {numbered}') or 0
    numbers = engine.rows(f'SELECT DISTINCT ("#row" - {first}) // {_STRETCH_ROWS} FROM {numbered} ORDER BY ALL')
    sampled = load.rows_where(f'("#row" - {first}) % {max(_STRETCH_ROWS // _RUNS, 1)} < {_RUN_ROWS}', numbered=True)
    pairs = engine.rows(f'SELECT s."#row", t."#row" FROM {sampled} s LEFT JOIN {stored_rows} t ON {same_key(load.key)}')
    partners = defaultdict[int, list[tuple[int, int]]](list)
    for staged, stored in pairs:
        if stored is not None:
            partners[(staged - first) // _STRETCH_ROWS].append((staged, stored))
    stretches, met, margin = [], 0, int(_STRETCH_ROWS * _MARGIN)
    for (number,) in numbers:
        start, end = first + number * _STRETCH_ROWS, first + (number + 1) * _STRETCH_ROWS
        shift = median_low([stored - staged for staged, stored in partners[number]] or [-first])
        stretches.append(stretch := Stretch(range(start, end), range(start + shift - margin, end + shift + margin)))
        met += sum(stored in stretch.stored for _, stored in partners[number])
    return stretches, met / max(len(pairs), 1)
