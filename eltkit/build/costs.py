"""When following a change is cheaper than a whole rebuild. None of this bears on what a table ends up holding."""

from eltkit.engine.row_changes import Tally

# With fewer rows than this in each input, the statements that follow a change take longer than a rebuild.
FEWEST_ROWS = 20_000
# Likewise for work that does little but read: a test, or a model whose own table is smaller than that.
FEWEST_READ = 250_000
# From this many rows, a query is analysed as it is built whole, since that is slow anyhow. Otherwise it is on demand.
ANALYSED_AHEAD = 1_000_000
# A table that is rebuilt is compared with its earlier rows if it has at most this many.
MOST_COMPARED = 250_000


def is_worth_following(input_rows: int, rows: int | None) -> bool:
    """Whether a model whose table has `rows` can gain by it, given the rows of its largest input."""
    return input_rows >= FEWEST_READ or rows is None or rows >= FEWEST_ROWS


def is_small_change(counts: Tally, rows: int) -> bool:
    """Whether to follow a change of an input that now has `rows`. A row that went must be looked for, so costs more."""
    return 1.5 * counts.added + 8 * counts.withdrawn <= rows


def is_small_part(recomputed: int, rows: int) -> bool:
    """Whether to recompute so many of a table's `rows`. To exchange many costs several times what a rebuild does."""
    return recomputed <= rows / (2 if recomputed <= FEWEST_ROWS else 4)
