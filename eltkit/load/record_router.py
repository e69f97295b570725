"""Deciding which records of a mixed file go to which feed, before any of them is checked."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from eltkit.engine.connection import brief
from eltkit.engine.engine import columns_of
from eltkit.errors import DataError, suggest
from eltkit.project.feeds import Feed
from eltkit.project.layout import Layout
from eltkit.project.names import squashed
from eltkit.readers.base import LINE, Findings, has_real_dates
from eltkit.readers.choice import reader_for
from eltkit.readers.content import Content
from eltkit.readers.private_duckdb import private_connection
from eltkit.results import Fault
from eltkit.sql.when import Condition, condition_of


class _Positions:
    """A set of records, by their LINE."""

    def __init__(self, positions: pa.Array) -> None:
        self._sorted = positions.sort()
        self._view = memoryview(self._sorted.buffers()[1] or b"").cast("B").cast("q")[: len(positions)]

    def __len__(self) -> int:
        return len(self._sorted)

    def __contains__(self, position: int) -> bool:
        return bisect_left(self._view, position) < bisect_right(self._view, position)

    def among(self, positions: pa.Array) -> pa.Array:
        low, high = (bound.as_py() or 0 for bound in pc.min_max(positions).values())
        return pc.is_in(positions, self._sorted[bisect_left(self._view, low) : bisect_right(self._view, high)])


@dataclass(frozen=True)
class Share:
    """One feed's records. `strays` are those that no feed takes, and that this one is to report."""

    taken: _Positions
    strays: _Positions

    def of(self, batches: Iterator[pa.RecordBatch], findings: Findings) -> Iterator[pa.RecordBatch]:
        findings.concerns = lambda position: position in self.strays or position in self.taken
        findings.takes = self.taken.among
        for batch in batches:
            strays = batch.filter(self.strays.among(batch[LINE]))
            for row in strays[: max(findings.limit - findings.bad_rows, 0)].to_pylist():
                position, shown = row.pop(LINE), ", ".join(str(value) for value in row.values() if value is not None)
                findings.reject(position, Fault(None, None, shown, "no feed takes this record: every when is false"))
                strays = strays[1:]
            findings.reject_unlisted(strays[LINE].to_pylist())
            yield batch.filter(self.taken.among(batch[LINE]))


@dataclass(frozen=True)
class _View:
    """What one feed makes of the file. `doubtful` records break a rule of a field that its `when` needs."""

    readable: pa.Array
    taken: pa.Array
    doubtful: pa.Array
    unreadable: pa.Array


class RecordRouter:
    """Reads the file once for each layout among the feeds that share it."""

    def __init__(self, path: Path, feeds: Sequence[Feed]) -> None:
        self.path, self.feeds = path, feeds

    def share(self, feed: str) -> Share | None:
        """None if the feed takes every record. Raises DataError if the file can't be sorted."""
        share = self._shares.get(feed)
        if isinstance(share, DataError):
            raise share
        return share

    @cached_property
    def _shares(self) -> dict[str, Share | DataError]:
        parts = defaultdict[object, list[Feed]](list)
        for feed in self.feeds:
            parts[feed.layout.part].append(feed)
        mixed = [feeds for feeds in parts.values() if any(feed.when for feed in feeds)]
        return {name: share for feeds in mixed for name, share in self._divide(feeds).items()}

    def _divide(self, feeds: list[Feed]) -> dict[str, Share | DataError]:
        views: dict[str, _View] = {}
        shares: dict[str, Share | DataError] = {}
        alike = defaultdict[Layout, dict[str, Condition]](dict)
        for feed in feeds:
            condition = condition_of(feed)
            alike[condition.layout][feed.name] = condition
        for layout, conditions in alike.items():
            try:
                views |= self._views(layout, conditions)
            except DataError as error:
                shares |= dict.fromkeys(conditions, error)
        taken = {feed.name: views[feed.name].taken for feed in feeds if feed.when and feed.name in views}
        # The feed's own rules then say what is wrong with such a record.
        for name in (name for name in taken if len(views[name].doubtful)):
            taken[name] = _joined([taken[name], _less(views[name].doubtful, list(taken.values()))])
        for rest in views.keys() - taken.keys():
            taken[rest] = _less(views[rest].taken, list(taken.values()))
        placed, strays = list(taken.values()), defaultdict[str, list[pa.Array]](list)
        # Each stray is reported once: by a feed that can read it if there is one, and otherwise with its fault.
        for kind in () if shares else ("readable", "unreadable"):
            for name, view in views.items():
                strays[name].append(_less(getattr(view, kind), placed))
                placed.append(strays[name][-1])
        return shares | {name: Share(_Positions(taken[name]), _Positions(_joined(strays[name]))) for name in views}

    def _views(self, layout: Layout, conditions: dict[str, Condition]) -> dict[str, _View]:
        findings, readable, queries = Findings(accepted=True), [], dict[str, str]()
        # No record is any feed's yet. One that is damaged must reach its own feed, to be judged there.
        findings.takes = lambda positions: pa.repeat(False, len(positions))
        taken, doubtful = (defaultdict[str, list[pa.Array]](list) for _ in range(2))
        content = Content(self.path, layout)
        content.hashing = False
        with private_connection() as connection:
            for batch in filter(len, reader_for(content, layout).read(content, layout, findings)):
                connection.register("records", pa.table(batch))
                readable.append(batch[LINE])
                for name, condition in conditions.items():
                    if name not in queries:
                        _require_names(condition, batch.schema.names[:-1], findings)
                        columns = columns_of(connection.sql("FROM records"))[:-1]
                        queries[name] = condition.query(columns, "records", has_real_dates(batch.schema))
                    try:
                        lines, verdicts = connection.sql(queries[name]).to_arrow_table().columns
                    except duckdb.Error as error:
                        raise DataError(f"the condition {condition.sql} can't be applied: {brief(error)}") from None
                    taken[name] += lines.filter(verdicts).chunks
                    doubtful[name] += lines.filter(verdicts.is_null()).chunks
        lines, unreadable = _joined(readable), pa.array(findings.bad_lines, pa.int64())
        return {name: _View(lines, _joined(taken[name]), _joined(doubtful[name]), unreadable) for name in conditions}


def _require_names(condition: Condition, columns: list[str], findings: Findings) -> None:
    known = set(map(squashed, columns))
    if findings.lists_columns and (name := next((n for n in condition.names if squashed(n) not in known), None)):
        raise DataError(f'when names "{name}", which is not a column of this file.{suggest(name, columns)}')


def _joined(positions: list[pa.Array]) -> pa.Array:
    return pa.chunked_array(positions, pa.int64()).combine_chunks()


def _less(positions: pa.Array, others: list[pa.Array]) -> pa.Array:
    excluded = _Positions(_joined(others))
    # A slice at a time, so that no hash table holds the whole file.
    pieces = (positions[at : at + (1 << 16)] for at in range(0, len(positions), 1 << 16))
    return _joined([piece.filter(pc.invert(excluded.among(piece))) for piece in pieces])
