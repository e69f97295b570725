"""A built table's columns: their contract, their names, and descriptions kept as comments."""

from eltkit.engine.table import Table
from eltkit.errors import DataError
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.sql.text import literal, quote


def enforce_contract(project: Project, model: Model, table: Table) -> None:
    if not (model.config.get("contract") or {}).get("enforced"):
        return
    made = {name.lower(): type for name, type in table.engine.describe(table.sql)}
    problems = []
    for column in project.columns.get(model.name, ()):
        wanted = column.data_type and table.engine.describe(f"(SELECT NULL::{column.data_type})")[0].type
        if (type := made.pop(column.name.lower(), None)) is None:
            problems.append(f"{column.name} is missing")
        elif type != wanted:
            problems.append(f"{column.name} is {type}, not {wanted}" if wanted else f"{column.name} has no data_type")
    if problems := [*problems, *(f"{name} is not in it" for name in made)]:
        raise DataError(f"it breaks its contract ({model.entry.place}): {'; '.join(problems)}.")


def repeated_columns(table: Table, sql: str) -> list[str]:
    """A warning, if DuckDB has numbered a column because the query gives its name twice."""
    names = [name.lower() for name, _ in table.engine.state(table.name).columns]
    numbered = [name for name in names if name.endswith("_1") and name[:-2] in names and name not in sql]
    if not numbered or not sql:
        return []
    # Only a query's own result keeps the names as they were written.
    given = [column[0].lower() for column in table.engine.connection.sql(sql).description]
    twice = [name for name in numbered if given.count(name[:-2]) > 1]
    return [f"its query has two columns {name[:-2]}, so the second is stored as {name}." for name in twice]


def persist_docs(project: Project, model: Model, table: Table) -> None:
    wanted = model.config.get("persist_docs") or {}
    if wanted.get("relation") and model.description:
        table.engine.execute(f"COMMENT ON {table.engine.kind(table.name)} {table.sql} IS {literal(model.description)}")
    if wanted.get("columns"):
        made = {name.lower() for name, _ in table.engine.state(table.name).columns}
        for column in project.columns.get(model.name, ()):
            if column.description and column.name.lower() in made:
                table.engine.execute(
                    f"COMMENT ON COLUMN {table.sql}.{quote(column.name)} IS {literal(column.description)}"
                )
