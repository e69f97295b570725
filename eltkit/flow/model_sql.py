"""A model's SQL, and errors in it traced back to the model's own file."""

import difflib
import re

import duckdb

from eltkit.engine.connection import brief
from eltkit.errors import EltkitError, Place
from eltkit.project.models import Model, render
from eltkit.project.project import Project
from eltkit.project.sources import Source
from eltkit.sql.text import qualified, quote


def model_sql(project: Project, model: Model, *, incremental: bool = False) -> str:
    def ref(name: str) -> str:
        if name not in model.parents:
            raise LookupError(
                f"ref('{name}') is inside a condition. Add the comment: -- depends_on: {{{{ ref('{name}') }}}}"
            )
        return qualified(project.table(project.graph.nodes[name]))

    def source(found: Source) -> str:
        return (f"{quote(found.database)}." if found.database else "") + qualified(found.table)

    this = qualified(project.table(model))
    return render(model.template, project.scope, ref=ref, source=source, this=this, incremental=incremental, config={})


def check_syntax(connection: duckdb.DuckDBPyConnection, model: Model, sql: str) -> None:
    """Raise EltkitError unless `sql` is one query."""
    try:
        # Behind CREATE, only a query parses. A PIVOT is preceded by statements of the engine's own.
        statements = [s for s in connection.extract_statements(f"CREATE TABLE t AS {sql}") if s.query.strip()]
    except duckdb.Error as error:
        raise located(model, sql, error) from None
    if len(statements) > 1:
        raise EltkitError("a model must be one SELECT, and this has more statements.", model.place)


def located(model: Model, sql: str, error: duckdb.Error) -> EltkitError:
    """`sql` must have started on the first line of the statement that failed."""
    found = re.search(r"\nLINE (\d+):", str(error))
    message = brief(error).replace(" Candidate bindings:", " Nearest columns:")
    return EltkitError(
        message, Place(model.place.path, _source_line(model.text, sql, int(found[1])) if found else None)
    )


def _source_line(source: str, sql: str, line: int) -> int | None:
    written, compiled = source.splitlines(), sql.splitlines()
    for _, first, last, start, end in difflib.SequenceMatcher(None, written, compiled, autojunk=False).get_opcodes():
        if start < line <= end and last > first:
            if last - first == end - start:
                return first + line - start
            return 1 + max(
                range(first, last),
                key=lambda at: difflib.SequenceMatcher(None, written[at], compiled[line - 1]).ratio(),
            )
    return None
