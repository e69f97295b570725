"""Proving the usual values of a long file good before the scan, which gives the full rule to all the others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from eltkit.engine.engine import Engine
from eltkit.load.bulk import Proof, proof_for
from eltkit.load.distinct import is_repetitive, with_proved
from eltkit.readers.prefetch import prefetch
from eltkit.sql.checks import Check, CompiledField
from eltkit.sql.types import TEXT

# With fewer rows, a proof costs more than it saves.
FEWEST_ROWS = 20_000
_AHEAD = 1


@dataclass(frozen=True)
class Shortcuts:
    """Which cells are proved a column at a time, and which once for each distinct value."""

    in_bulk: dict[CompiledField, Proof]
    repeated: list[CompiledField]

    @classmethod
    def like(cls, cells: Sequence[CompiledField], group: pa.Table) -> "Shortcuts":
        """The best ones, if the groups to come are like this one."""
        proofs = {cell: proof for cell in cells if len(group) >= FEWEST_ROWS and (proof := proof_for(cell))}
        # Arrow's casts cost less than finding out which values are alike. Its patterns cost more.
        others = (cell for cell in cells if cell not in proofs or cell.type == TEXT)
        repeated = [cell for cell in others if is_repetitive(cell, group)]
        return cls({cell: proof for cell, proof in proofs.items() if cell not in repeated}, repeated)

    @property
    def checks(self) -> dict[CompiledField, Collection[Check]]:
        """The checks that a value has passed, if its cell's `proved` column is not NULL."""
        alone = {cell: [check for check in cell.checks if check.alone] for cell in self.repeated}
        return {**alone, **{cell: proof.checks for cell, proof in self.in_bulk.items()}}

    def applied(self, engine: Engine, groups: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Each group with a `proved` column for each of the cells."""
        groups = prefetch(self._with_bulk, groups, _AHEAD) if self.in_bulk else groups
        return with_proved(engine, self.repeated, groups) if self.repeated else groups

    def _with_bulk(self, group: pa.Table) -> pa.Table:
        group = group.combine_chunks()
        for cell, proof in self.in_bulk.items():
            group = group.append_column(cell.proved.strip('"'), proof.of(group[cell.at].chunk(0)))
        return group
