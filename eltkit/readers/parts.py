"""Reading several sheets, or several members of a zip, as one file.

A record's LINE also says which part it is in: the count of earlier records is multiplied up to make room.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.readers.base import LINE, NEXT_RECORD, Findings, batch_of, line_of
from eltkit.results import Fault

Part = Callable[[Findings], Iterator[pa.RecordBatch]]


def read_parts(names: Sequence[str], parts: Sequence[Part], findings: Findings) -> Iterator[pa.RecordBatch]:
    findings.parts, schema = list(names), None
    for at, part in enumerate(parts):
        findings.of_parts.append(own := Findings(accepted=findings.accepted))
        own.limit = findings.limit
        if concerns := findings.concerns:
            own.concerns = partial(lambda at, line: concerns(_outer(line, at, len(parts)) or 0), at)
        if takes := findings.takes:
            own.takes = partial(lambda at, lines: takes(_all_outer(lines, at, len(parts))), at)
        try:
            for batch in part(own):
                findings.lists_columns, findings.may_lack_columns = own.lists_columns, own.may_lack_columns
                schema = schema or batch.schema
                if sorted(batch.schema.names) != sorted(schema.names) or batch.select(schema.names).schema != schema:
                    raise DataError(f"its columns differ from those of {names[0]}.")
                columns = batch.select(schema.names).columns[:-1]
                yield batch_of(columns, schema.names[:-1], _all_outer(batch[LINE], at, len(parts)))
        except DataError as error:
            raise DataError(
                (f"{names[at]}: " if not error.line else "") + error.cause,
                _outer(error.line, at, len(parts)),
                advice=error.advice,
            ) from None
        finally:
            _absorb(own, at, findings)


def own_lines(lines: Collection[int], at: int, count: int) -> set[int]:
    """Those of `lines` that are in one of `count` parts, as that part knows them."""
    return {
        line // NEXT_RECORD // count * NEXT_RECORD + line_of(line)
        for line in lines
        if line // NEXT_RECORD % count == at
    }


def _outer(position: int | None, at: int, count: int) -> int | None:
    return position and (position // NEXT_RECORD * count + at) * NEXT_RECORD + line_of(position)


def _all_outer(positions: pa.Array, at: int, count: int) -> pa.Array:
    earlier = pc.multiply(pc.divide(positions, NEXT_RECORD), (count - 1) * NEXT_RECORD)
    return pc.add(pc.add(positions, earlier), at * NEXT_RECORD)


def _absorb(own: Findings, at: int, findings: Findings) -> None:
    count, name = len(findings.parts), findings.parts[at]

    def outer(fault: Fault) -> Fault:
        return replace(
            fault, line=_outer(fault.line, at, count), message=("" if fault.line else f"{name}: ") + fault.message
        )

    findings.merge(list(map(outer, own.located(own.faults))))
    for key, number in own.counts.items():
        findings.tally(*key, number, list(map(outer, own.located(own.examples[key]))))
    findings.bad_lines.extend(_outer(line, at, count) or 0 for line in own.bad_lines)
    findings.bad_rows += own.bad_rows
    findings.fatal |= own.fatal
    findings.absent |= own.absent
    findings.missing += own.missing
    for warning in own.warnings:
        findings.warn(f"{name}: {warning}")
