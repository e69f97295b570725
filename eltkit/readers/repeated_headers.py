"""Header lines further down a file, as when several files have been joined end to end."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.project.names import squashed
from eltkit.readers.base import LINE
from eltkit.readers.cells import may_have_letters

_ADVICE = "If this is a record, set footer to 0 in rules.csv."


def without_repeated_headers(
    batches: Iterable[pa.RecordBatch], header: Sequence[str], positions: Sequence[int], layout: Layout
) -> Iterator[pa.RecordBatch]:
    """Leave out each line that repeats the `header`, whose cells at `positions` name the batches' columns.

    Raises DataError for a header that differs, since the records below it would go to the wrong columns.
    """
    names = [name.strip() for name in header if name.strip()] if layout.footer != 0 else []
    own = [squashed(header[at]) if at < len(header) else "" for at in positions]
    cased = {spelt for name in names for spelt in (name, name.lower(), name.upper(), name.title())}
    spellings = pa.array([*cased, *(f"\ufeff{name}" for name in cased)], pa.string())
    for batch in batches:
        # A header that starts or ends with a name that is new still has a known one at its other end.
        ends = [batch[at] for at in {0, len(own) - 1} if names and own and may_have_letters(batch[at])]
        found = [mask for column in ends if (mask := pc.is_in(column, spellings.cast(column.type))).true_count]
        suspects = batch.filter(pc.or_(found[0], found[-1])) if found else batch[:0]
        rows = zip(*(column.to_pylist() for column in suspects.columns), strict=True) if found else ()
        if repeats := [row[-1] for row in rows if _is_repeat(row[:-1], row[-1], own, set(map(squashed, names)))]:
            batch = batch.filter(pc.invert(pc.is_in(batch[LINE], pa.array(repeats, pa.int64()))))
        yield batch


def _is_repeat(cells: Sequence[str | None], line: int, own: list[str], names: set[str]) -> bool:
    found = [squashed(cell or "") for cell in cells]
    if found == own and len(own) > 1:
        return True
    if found == own:
        raise DataError("this is the header again, or a value that is spelt like it.", line, advice=_ADVICE)
    if 2 * len(names.intersection(found)) > len(own):
        cause = "this looks like a second header, with other columns or another order. Send each part as its own file."
        raise DataError(cause, line, advice=_ADVICE)
    return False
