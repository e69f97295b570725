"""What a model's YAML asks of its table: a contract on its columns, and descriptions kept as comments."""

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
