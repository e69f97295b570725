"""When following a change is cheaper than a whole rebuild. None of this bears on what a table ends up holding."""

from eltkit.engine.row_changes import Tally

# With fewer rows than this in each input, the statements that follow a change take longer than a rebuild.
FEWEST_ROWS = 20_000
# Likewise for tests, which only read.
FEWEST_TESTED = 250_000
# From this many rows, a query is analysed as it is built whole, since that is slow anyhow. Otherwise it is on demand.
ANALYSED_AHEAD = 1_000_000
# A table that is rebuilt is compared with its earlier rows if it has at most this many.
MOST_COMPARED = 250_000


def is_small_change(counts: Tally, rows: int) -> bool:
    """Whether to follow a change of an input that now has `rows`. A row that went must be looked for, so costs more."""
    return 1.5 * counts.added + 8 * counts.withdrawn <= rows


def is_small_part(recomputed: int, rows: int) -> bool:
    """Whether to recompute so many of a table's `rows`. Each costs several times what it does in a rebuild."""
    return recomputed <= max(FEWEST_ROWS, rows / 4)
