"""Data tests that run inside a target."""

from collections.abc import Sequence
from dataclasses import dataclass

from eltkit.build.data_testing import SHOWN_ROWS, Verdict
from eltkit.errors import plural
from eltkit.project.data_tests import DataTest
from eltkit.project.jinja_text import Template
from eltkit.pushdown.sql import TargetRenderer
from eltkit.results import CheckResult
from eltkit.sql.text import quote
from eltkit.targets.base import InTarget


@dataclass(frozen=True)
class PushedTest:
    """A data test in the target's SQL. `count` gives its failures, and `sample` a few rows with the columns `names`."""

    test: DataTest
    gate: str
    count: str
    sample: str
    names: Sequence[str]

    def run(self, target: InTarget, renderer: TargetRenderer) -> Verdict:
        test, engine = self.test, renderer.engine
        assert engine
        result = CheckResult(name=test.name, model=self.gate, severity=test.severity, place=str(test.place))
        result.failures = count = int(target.run(self.count)[0].rows[0][0] or 0)
        fails = test.severity != "warn" and engine.value(f"SELECT {count} {test.error_if}")
        if fails or engine.value(f"SELECT {count} {test.warn_if}"):
            result.status, result.message = "failed" if fails else "warned", f"{plural(count, 'failure')}."
            texts = (
                [None if value is None else str(value) for value in row] for row in target.run(self.sample)[0].rows
            )
            result.rows = [dict(zip(self.names, row, strict=True)) for row in texts]
        return Verdict(result)


def pushed_test(renderer: TargetRenderer, gate: str, test: DataTest) -> PushedTest:
    """Translate a data test, or raise EltkitError if the target can't run it."""
    blank = test.template or Template("", test.place)
    rows, columns = renderer.translate(renderer.render(blank, produce=test.sql))
    counted = f"SELECT {test.fail_calc or 'count(*)'} FROM ({{}}\n) AS {quote('failures')}"
    counted = f"SELECT least(n, {test.limit}) FROM ({counted}) counted(n)" if test.limit is not None else counted
    before, _, after = counted.rpartition("{}")
    count, _ = renderer.translate(renderer.render(blank, produce=lambda names: before + test.sql(names) + after))
    first = renderer.dialect.first_row.replace("1", str(SHOWN_ROWS))
    sample = f"{rows.ctes}SELECT * FROM ({rows.body}) failures {first}"
    return PushedTest(test, gate, count.sql, sample, [name for name, _ in columns])
