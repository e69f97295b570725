"""One scan for all the tests that judge each row alone: a controlfile's rules, and tests such as not_null."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eltkit.project.dbt.objects import RowCheck
from eltkit.sql.checks import CONVERTED, FILE, LINE, CompiledField
from eltkit.sql.scan import converting, no_currencies
from eltkit.sql.text import all_of, any_of, quote

_ROW = '"#row"'


@dataclass(frozen=True)
class RowScan:
    """The SQL that checks each row of the query `rows`. `verdicts` has the SQL for each pattern that RE2 can't run."""

    rows: str
    checks: Sequence[RowCheck]
    cells: Sequence[CompiledField]
    verdicts: Mapping[str, str]
    # What tells the rows' files apart, since `unique` is within a file.
    file: str = "0"

    def counts(self) -> str:
        """A query for the count of rows that fail each check, then each field."""
        # With FILTER, each count would take time for the columns of all the others.
        return self._flagged(", ".join(f"coalesce(count_if({failed}), 0)" for failed in self._failed))

    def wrong_values(self, check: RowCheck) -> str:
        """A query for the count of failures of a check by which each wrong value counts once."""
        return f"SELECT count(DISTINCT {check.distinct}) FROM ({self.rows}\n) AS {_ROW} WHERE {check.condition}\n"

    def faults(self) -> str:
        """A query with a row for each row that `counts` would count."""
        return f"{self._flagged('1')} WHERE {any_of(f'({failed})' for failed in self._failed)}"

    @property
    def _failed(self) -> list[str]:
        """For each check, then each field, the condition on a flagged row that fails it."""
        return [*(f'"#bad{at}"' for at in range(len(self.checks))), *(f'NOT "#ok{cell.at}"' for cell in self.cells)]

    def _flagged(self, selected: str) -> str:
        given = [f'({check.condition}\n) AS "#bad{at}"' for at, check in enumerate(self.checks)]
        flags = "".join(f', {all_of(check.sql for check in cell.checks)} AS "#ok{cell.at}"' for cell in self.cells)
        return f"{self._converted(given)}\nSELECT {selected} FROM (SELECT *{flags} FROM {CONVERTED})"

    def _judged(self, cell: CompiledField) -> str:
        passed = f'[{", ".join(check.sql for check in cell.checks)}] AS "#passed"'
        judged = f"SELECT {_ROW}, {cell.raw}, {passed} FROM {CONVERTED}"
        return f"""({self._converted([f"{_ROW} AS {_ROW}"])}\n{judged}) WHERE list_contains("#passed", false)"""

    def failing(self, cell: CompiledField) -> str:
        return f"SELECT {_ROW}.* FROM {self._judged(cell)}"

    def first_fault(self, cell: CompiledField) -> str:
        """A query for one bad value, and the number of the first check that it fails."""
        return f'SELECT {cell.raw}::VARCHAR, list_position("#passed", false) - 1 FROM {self._judged(cell)} LIMIT 1'

    def _converted(self, more: list[str]) -> str:
        given = [*more, *(f"{cell.value} AS {cell.raw}" for cell in self.cells), f"0 AS {LINE}"]
        given += [f"{self.file} AS {FILE}", *no_currencies(self.cells)]
        given += [f"{sql} AS {quote(name)}" for name, sql in self.verdicts.items()]
        return converting(self.cells, "(SELECT " + ",\n".join(given) + f" FROM ({self.rows}\n) AS {_ROW})")
