"""The engine's examples of bad rows, as errors in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from eltkit.results import Fault
from eltkit.sql.causes import totals_hint
from eltkit.sql.checks import Cell


def faults_of(examples: Sequence[dict[str, Any]], cells: Sequence[Cell]) -> list[Fault]:
    """For `Findings.add`: each one's `line` is its record's position."""
    return [fault for example in examples for fault in _faults(example, cells)]


def _faults(example: dict[str, Any], cells: Sequence[Cell]) -> Iterator[Fault]:
    flags, hint = iter(example["passed"]), totals_hint(example["cells"])
    for cell, raw in zip(cells, example["cells"], strict=True):
        if broken := [check for check in cell.checks if not next(flags)]:
            yield Fault(
                example["line"], cell.name, cell.shown(raw), broken[0].cause(raw or "") + hint, rule=broken[0].rule
            )
