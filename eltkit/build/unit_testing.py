"""Running a unit test: the model's SQL on the test's rows, against the rows that it expects."""

from dataclasses import dataclass, field

import duckdb

from eltkit.build.data_testing import Verdict, with_rows
from eltkit.build.model_sql import check_query, located
from eltkit.build.previews import Preview, UnknownColumnsError
from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, plural, suggest
from eltkit.project.data_tests import relation_of
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.project.unit_tests import THIS, Fixture, UnitTest
from eltkit.results import CheckResult
from eltkit.sql.fixtures import guessed_columns, rows_sql
from eltkit.sql.text import listed, qualified
from eltkit.sql.types import Column

_ACTUAL = 'temp."#actual"'


@dataclass
class _Mocked(Preview):
    """A renderer that inlines the test's `given` rows in place of the model's inputs."""

    given: dict[str, str] = field(default_factory=dict)

    def stand_in(self, id: str) -> str | Model | None:
        model = self.project.models.get(id)
        if id in self.given or id == THIS:
            return self.given.get(id)
        if model and (model.kind == "seed" or model.materialized == "ephemeral"):
            return super().stand_in(id)
        call = f"source{tuple(id.removeprefix('source:').split('.', 1))}" if ":" in id else f"ref('{id}')"
        raise EltkitError(f"the model reads {call}, so list that under given, if only with rows: []")


def run_unit_test(project: Project, engine: Engine, test: UnitTest) -> Verdict:
    """Run one unit test, outside a transaction."""
    result = CheckResult(name=test.name, model=test.model, place=str(test.place))
    try:
        return _compare(project, engine, test, result)
    except (duckdb.Error, EltkitError) as error:
        message = brief(error).removeprefix("Invalid Input Error: ")
        result.status, result.message = "failed", f"it can't run: {message}"
        return Verdict(result)


def _compare(project: Project, engine: Engine, test: UnitTest, result: CheckResult) -> Verdict:
    model = project.models[test.model]
    mocked = _Mocked(project, engine, overrides=test.overrides)
    for id, fixture in sorted(test.given.items(), key=lambda pair: pair[0] == THIS):
        if fixture.sql:
            mocked.given[id] = fixture.sql
        elif fixture.rows is not None:
            columns = _own_columns(mocked, model) if id == THIS else _columns(project, engine, id, fixture)
            _named(fixture, columns, id)
            mocked.given[id] = rows_sql(fixture.rows, columns)
            engine.rows(mocked.given[id])
    sql = mocked.model(model)
    check_query(engine.connection, sql)
    try:
        engine.execute(f"CREATE OR REPLACE TEMP TABLE {_ACTUAL} AS {sql}")
    except duckdb.Error as error:
        raise located(sql, error) from None
    made = engine.describe(_ACTUAL)
    expected = test.expect.sql or rows_sql(test.expect.rows or [], _named(test.expect, made, model.name) or made)
    names = listed(name for name, _ in engine.describe(f"({expected}\n)"))
    want, got = f"(FROM ({expected}\n))", f"(SELECT {names} FROM {_ACTUAL})"
    differing = (
        f"""SELECT 'expected' AS "only in", * FROM ({want} EXCEPT ALL {got}) """
        f"UNION ALL SELECT 'actual', * FROM ({got} EXCEPT ALL {want})"
    )
    result.failures = engine.value(f"SELECT count(*) FROM ({differing})")
    if not result.failures:
        return Verdict(result)
    result.status, result.message = "failed", f"a difference of {plural(result.failures, 'row')}."
    return with_rows(engine, result, differing)


def _columns(project: Project, engine: Engine, id: str, fixture: Fixture) -> list[Column]:
    """The columns of the real input or, if they can't be known, of the fixture."""
    source = project.scope.sources.get(id.removeprefix("source:"))
    try:
        blank = Template("", fixture.place)
        sql = Preview(project, engine).render(blank, produce=lambda names: f"SELECT * FROM {relation_of(id, names)}")
        return engine.describe(f"({sql})")
    except (UnknownColumnsError, duckdb.CatalogException, duckdb.IOException):
        declared = [(name, type) for name, type in (source.columns if source else ()) if type]
        columns = {column.name: column for column in guessed_columns(fixture.rows or [])}
        columns |= {name: engine.describe(f"(SELECT NULL::{type})")[0]._replace(name=name) for name, type in declared}
        if not columns:
            raise EltkitError(f"the columns of {id} are not known yet, so give it at least one row.") from None
        return list(columns.values())


def _own_columns(mocked: _Mocked, model: Model) -> list[Column]:
    assert mocked.engine
    if mocked.engine.kind(table := mocked.project.table(model)):
        return mocked.engine.describe(qualified(table))
    macros = {**mocked.overrides.get("macros", {}), "is_incremental": False}
    afresh = _Mocked(
        mocked.project, mocked.engine, overrides={**mocked.overrides, "macros": macros}, given=mocked.given
    )
    return mocked.engine.describe(f"({afresh.model(model)}\n)")


def _named(fixture: Fixture, columns: list[Column], owner: str) -> list[Column]:
    """The columns that the fixture's rows mention."""
    known = {column.name.lower(): column for column in columns}
    names = dict.fromkeys(name.lower() for row in fixture.rows or () for name in row)
    if unknown := next((name for name in names if name not in known), None):
        raise EltkitError(f'{owner.rstrip(":")} has no column "{unknown}".{suggest(unknown, known)}', fixture.place)
    return [known[name] for name in names]
