"""`eltkit show`: the first rows of a model, as it is written now, or of any query."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from eltkit.build.model_sql import Compiled, check_query, located
from eltkit.build.previews import Preview, reading_engine
from eltkit.build.python_models import run_python
from eltkit.engine.engine import columns_of
from eltkit.engine.released import partly_held
from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.jinja_text import Template
from eltkit.project.project import read_project
from eltkit.results import Observer
from eltkit.runner.selection import Selectors, choose
from eltkit.sql.analysis.dependencies import QueryAnalyzer
from eltkit.sql.text import quote
from eltkit.sql.types import Column, family, is_nested


@dataclass
class Rows:
    """The result of `show`. Each value is its exact text in DuckDB, and `more` says that the limit left rows out."""

    columns: list[Column]
    rows: list[list[str | None]]
    more: bool
    _json: list[list[str | None]]
    # The feeds that it reads, and some of whose rows have left the engine.
    lacking: Sequence[str] = ()

    def to_json(self) -> str:
        """A list of objects. Numbers keep all their digits."""
        names = [json.dumps(name) for name, _ in self.columns]
        cells = (
            ", ".join(f"{name}: {cell or 'null'}" for name, cell in zip(names, row, strict=True)) for row in self._json
        )
        return "[" + ", ".join(f"{{{row}}}" for row in cells) + "]"


def show(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    inline: str | None = None,
    limit: int | None = 5,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Rows:
    """Preview the model or feed that `select` picks, or `inline` SQL, which may hold Jinja. Nothing is stored."""
    if bool(select) == bool(inline):
        raise ProjectError("""give a model, or a query like: --inline "select * from {{ ref('name') }}\"""")
    project = read_project(project_dir, target, vars)
    chosen = sorted(choose(project, select, None).chosen) if select else [""]
    if len(chosen) != 1:
        raise ProjectError(f"show takes one model or feed, and the selector picks {', '.join(chosen) or 'none'}.")
    model = project.models.get(chosen[0])
    with reading_engine(project, "show", observer) as engine:
        preview = Preview(project, engine, Invocation(dry_run=True))
        # Never committed. It lets the query see what its template writes.
        engine.connection.begin()
        if model and model.script:
            sql = run_python(preview, model, incremental=False)
        elif model and model.kind != "seed":
            sql = preview.model(model)
        elif inline:
            sql = preview.render(Template(inline, SourceLocation("--inline")))
        else:
            preview.fresh = bool(model)
            sql = preview.render(
                Template(f"SELECT * FROM {{{{ ref({chosen[0]!r}) }}}}", project.graph.nodes[chosen[0]].place)
            )
        check_query(engine.connection, sql)
        read = {table.id for table in QueryAnalyzer().analyze(engine.connection, sql).names}
        nodes = [name for name, node in project.graph.nodes.items() if project.table(node).id in read]
        return replace(_fetch(engine.connection, sql, limit), lacking=partly_held(project, engine, nodes))


def _fetch(connection: duckdb.DuckDBPyConnection, sql: Compiled, limit: int | None) -> Rows:
    try:
        first = "" if limit is None else f" LIMIT {limit + 1}"
        connection.execute(f'CREATE TEMP TABLE "#shown" AS FROM ({sql}\n){first}')
    except duckdb.Error as error:
        raise located(sql, error) from None
    columns = columns_of(connection.sql('FROM "#shown"'))
    cells = [f"{quote(name)}::VARCHAR" for name, _ in columns] + [_as_json(quote(name), type) for name, type in columns]
    rows = connection.execute(f'SELECT {", ".join(cells)} FROM "#shown"').fetchall()
    texts, values = ([list(row[start : start + len(columns)]) for row in rows[:limit]] for start in (0, len(columns)))
    return Rows(columns, texts, len(rows) > len(texts), values)


def _as_json(column: str, type: str) -> str:
    text = f"to_json({column}::VARCHAR)::VARCHAR"
    if family(type) == "number":
        # JSON has no NaN or infinity.
        return f"CASE WHEN isfinite({column}::DOUBLE) THEN {column}::VARCHAR ELSE {text} END"
    return f"to_json({column})::VARCHAR" if type in ("BOOLEAN", "JSON") or is_nested(type) else text
