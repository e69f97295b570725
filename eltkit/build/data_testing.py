"""Running the data tests of one model, feed or source, and keeping the rows that fail them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb

from eltkit.build.model_sql import Compiled, Renderer, check_query, located
from eltkit.build.new_rows import NewRows
from eltkit.build.staleness import digest
from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.engine.rules import lookups, slow_pattern_checks
from eltkit.errors import EltkitError, plural, suggest
from eltkit.project.controlfile import Controlfile
from eltkit.project.data_tests import DataTest, relation_of
from eltkit.project.dbt.objects import RowCheck
from eltkit.project.feeds import Feed
from eltkit.project.jinja_text import Template
from eltkit.project.layout import Layout
from eltkit.project.names import TableName
from eltkit.project.strategy import Strategy
from eltkit.results import CheckResult
from eltkit.sql.checks import CompiledField, Context, compile_cells
from eltkit.sql.row_checks import RowScan

if TYPE_CHECKING:
    import pyarrow as pa

SHOWN_ROWS = 5
KEPT_ROWS = 100_000


@dataclass
class Verdict:
    """A test's result, with the `rows` that fail it. They are held in memory, since a failure rolls the engine back."""

    result: CheckResult
    rows: "pa.Table | None" = None


@dataclass
class Suite:
    """The data tests of one node or source. With `in_transaction`, an error in one test ends them all."""

    renderer: Renderer
    node: str
    tests: Sequence[DataTest]
    controlfile: Controlfile | None = None
    in_transaction: bool = False
    new_rows: NewRows | None = None
    queries: dict[str, Compiled] = field(init=False)
    # Whether the new rows were enough for the last query.
    _followed: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        assert self.renderer.engine
        self.engine: Engine = self.renderer.engine
        self.queries = {
            test.name: self.renderer.render(test.template or Template("", test.place), produce=test.sql)
            for test in self.tests
        }

    def rows_of(self, name: str) -> str:
        blank = Template("", self.tests[0].place if self.tests else self.renderer.project.graph.nodes[name].place)
        return self.renderer.render(blank, produce=lambda names: f"SELECT * FROM {relation_of(name, names)}")

    def fingerprints(self) -> list[str]:
        return [digest(sql)[:12] for sql in self.queries.values() if sql.is_repeatable]

    def as_one_query(self) -> str:
        """A query that reads all that the tests read. Parsing it costs less than parsing each test."""
        queries: list[str] = list(self.queries.values())
        if controlfile := self.controlfile:
            named = [self.renderer.project.referenced(rule.args[0]).name for _, rule in controlfile.rules("references")]
            queries += [self.rows_of(name) for name in (self.node, *named)]
            queries += [f"SELECT {rule.args[0]}" for _, rule in controlfile.rules("check")]
        return "SELECT " + ", ".join(f"EXISTS ({sql}\n)" for sql in queries)

    def run(self) -> list[Verdict]:
        shared = [test for test in self.tests if self._shares_scan(test)]
        # One test with a standing warning must not make the others read every row.
        steady = [test for test in shared if self.new_rows and self.new_rows.was_clean(self.queries[test.name])]
        steady, doubtful = steady or shared, [test for test in shared if steady and test not in steady]
        steps = [partial(self._scan, steady, self.controlfile)] if steady or self.controlfile else []
        steps += [partial(self._scan, doubtful, None)] if doubtful else []
        steps += [partial(self._alone, test) for test in self.tests if not self._shares_scan(test)]
        verdicts: list[Verdict] = []
        for step in steps:
            self._followed = False
            try:
                for verdict in step():
                    verdict.result.followed = self._followed
                    verdicts.append(verdict)
            except _CannotRunError as error:
                verdicts.append(Verdict(error.result))
                if self.in_transaction:
                    break
        return verdicts

    def _shares_scan(self, test: DataTest) -> bool:
        plain = not (test.limit is not None or test.fail_calc) and set(test.parents) == {self.node}
        return plain and isinstance(self.queries[test.name].body, RowCheck)

    def _result(self, test: DataTest) -> CheckResult:
        return CheckResult(name=test.name, model=self.node, severity=test.severity, place=str(test.place))

    def _alone(self, test: DataTest) -> list[Verdict]:
        sql = self.queries[test.name]
        try:
            if ";" in sql:
                check_query(self.engine.connection, sql)
            limit = "" if test.limit is None else f" LIMIT {test.limit}"
            query = f"SELECT {test.fail_calc or 'count(*)'} FROM (FROM ({sql}\n){limit})"
            (count,) = self.engine.rows(query)[0] if test.fail_calc or limit else self._counts(query, sql, [sql])
            return [self._judge(test, count or 0)]
        except (duckdb.Error, EltkitError) as error:
            raise _CannotRunError(
                self._result(test), located(sql, error) if isinstance(error, duckdb.Error) else error
            ) from None

    def _counts(self, query: str, failing: str, parts: Sequence[str]) -> Sequence[Any]:
        """The counts that `query` gives. Each is 0 if its part has no rows, and all are just if `failing` has none."""
        new_rows = self.new_rows
        self._followed = bool(new_rows and new_rows.prove_clean(failing, parts))
        counts = [0] * len(parts) if self._followed else self.engine.rows(query)[0]
        if new_rows:
            faulty = {part for part, count in zip(parts, counts, strict=True) if count}
            for part in (part for part in dict.fromkeys(parts) if part not in faulty):
                new_rows.note_clean(part)
        return counts

    def _judge(self, test: DataTest, count: Any) -> Verdict:
        def met(threshold: str) -> bool:
            return count != 0 if threshold == "!=0" else bool(self.engine.value(f"SELECT {count} {threshold}"))

        result = self._result(test)
        result.failures = int(count)
        fails = test.severity != "warn" and met(test.error_if)
        if not fails and not met(test.warn_if):
            return Verdict(result)
        threshold = test.error_if if fails else test.warn_if
        result.status = "failed" if fails else "warned"
        found = plural(result.failures, "failure") if result.failures == count else f"a result of {count}"
        result.message = found + (f", which is {threshold}" if threshold != "!=0" else "") + "."
        return with_rows(self.engine, result, self.queries[test.name], test.limit)

    def _scan(self, tests: list[DataTest], controlfile: Controlfile | None) -> list[Verdict]:
        checks = [_within(self.queries[test.name].body, test.where) for test in tests]
        path = controlfile.path if controlfile else ""
        whole = CheckResult(name=f"{self.node}.ctl", model=self.node, place=path)
        try:
            rows = self.rows_of(self.node)
            cells = self._cells(rows) if controlfile else []
            scan = RowScan(rows, checks, cells, dict(slow_pattern_checks(self.engine, rows, cells)))
            parts: list[str] = [self.queries[test.name] for test in tests]
            parts += [replace(scan, checks=()).faults()] * len(cells) if cells else []
            counts, verdicts = self._counts(scan.counts(), scan.faults(), parts), []
            for test, check, count in zip(tests, checks, counts, strict=False):
                by_value = count and check.distinct
                verdicts.append(self._judge(test, self.engine.value(scan.wrong_values(check)) if by_value else count))
            broken = [self._broken(scan, *pair) for pair in zip(cells, counts[len(tests) :], strict=True) if pair[1]]
        except EltkitError as error:
            raise _CannotRunError(whole, error) from None
        except duckdb.Error as error:
            if tests and not self.in_transaction and not controlfile:
                apart = [replace(test, fail_calc="count(*)") for test in tests]
                return replace(self, tests=apart, controlfile=None).run()
            named = re.search(r'"([^"]+)"', brief(error))
            at_fault = next((t for t, c in zip(tests, checks, strict=True) if named and named[1] in c.condition), None)
            at_fault = at_fault or (None if controlfile else tests[0])
            message = brief(error).replace("Candidate bindings:", "Nearest columns:").replace("#row.", "")
            raise _CannotRunError(self._result(at_fault) if at_fault else whole, EltkitError(message)) from None
        return verdicts + (broken or ([Verdict(whole)] if controlfile else []))

    def _cells(self, rows: str) -> list[CompiledField]:
        if not self.controlfile:
            return []
        columns = {column.name.lower(): column for column in self.engine.describe(f"({rows})")}
        for own in self.controlfile.fields:
            if own.name.lower() not in columns:
                raise EltkitError(f'{self.node} has no column "{own.name}".{suggest(own.name, columns)}', own.place)
        # A check changes no row, so a default must not let a NULL through.
        kept = (own.without("default") for own in self.controlfile.fields)
        for own in self.controlfile.fields:
            if rule := own.rule("convert", "hash", "null"):
                raise EltkitError(
                    f"{rule.text} changes a value, and a model's controlfile only checks them.", own.place
                )
        layout = Layout(replace(self.controlfile, positions=tuple(kept), derived=()), trim=False)
        as_feed = Feed(name="", place=self.controlfile.fields[0].place, table="", layout=layout)
        allowed = lookups(self.renderer.project, as_feed, self.engine, lambda other: f"({self.rows_of(other.name)})")
        sources = [columns[name.lower()] for name in self.controlfile.names]
        return compile_cells(sources, Context(layout, Strategy(), self.engine.runs_pattern, allowed))

    def _broken(self, scan: RowScan, cell: CompiledField, count: int) -> Verdict:
        value, number = self.engine.rows(scan.first_fault(cell))[0]
        cause = cell.checks[number].cause(value or "").replace("an earlier line", "another row")
        shown = "NULL" if value is None else f'"{value[:60]}"'
        result = CheckResult(name=f"{self.node}_{cell.name}", model=self.node, status="failed", failures=count)
        result.place, result.message = (
            str(cell.field.place),
            f"{plural(count, 'failure')}, such as {cell.name} {shown}: {cause}.",
        )
        return with_rows(self.engine, result, scan.failing(cell))


class _CannotRunError(Exception):
    def __init__(self, result: CheckResult, error: EltkitError) -> None:
        self.result = result
        result.status, result.place = "failed", str(error.place or result.place)
        result.message = "it can't run: " + str(error).removeprefix(f"{error.place}: ")


def _within(check: Any, where: str | None) -> RowCheck:
    narrowed = RowCheck(check)
    narrowed.condition = f"CASE WHEN ({where}\n) THEN {check.condition}\nEND" if where else check.condition
    narrowed.distinct = check.distinct
    return narrowed


def with_rows(engine: Engine, result: CheckResult, sql: str, limit: int | None = None) -> Verdict:
    """A verdict with the failing rows that `sql` selects. The first few go into the result, as text."""
    rows = engine.connection.sql(f"FROM ({sql}\n) LIMIT {KEPT_ROWS if limit is None else limit}").to_arrow_table()
    shown = engine.connection.from_arrow(rows.slice(0, SHOWN_ROWS)).project("COLUMNS(*)::VARCHAR")
    result.rows = [dict(zip(rows.column_names, row, strict=True)) for row in shown.fetchall()]
    return Verdict(result, rows)


def keep_failures(engine: Engine, schema: str, verdicts: Sequence[Verdict]) -> None:
    """Store each test's failing rows in the schema that dbt uses. A test that passes has its table dropped."""
    tables = [(TableName(f"{schema}_dbt_test__audit", verdict.result.name), verdict) for verdict in verdicts]
    if tables := [(table, verdict) for table, verdict in tables if verdict.rows or engine.kind(table)]:
        with engine.transaction():
            for table, verdict in tables:
                engine.drop(table)
                if verdict.rows:
                    engine.connection.register("#failures", verdict.rows)
                    engine.create(table, "TABLE", 'AS FROM "#failures"')
                    engine.connection.unregister("#failures")
                    verdict.result.kept = str(table)
