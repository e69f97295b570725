"""Rendering a template to SQL, and tracing errors in that SQL back to the file and line that were written."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, SourceLocation, suggest
from eltkit.hooks.sql import fetch, in_dry_run, only_reads, run_statement
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.objects import QueryResult, Relation
from eltkit.project.dbt.rendering import Description, Invocation
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.project.sources import Source
from eltkit.project.unit_tests import THIS
from eltkit.sql.analysis.tokens import tokenize, without_catalog, without_semicolon
from eltkit.sql.text import quote

# Inlined models nest on Python's stack.
_DEEPEST = 64
_BLANK = Template("", SourceLocation(""))
_Inlined = dict[str, tuple[Template, str]]


class Compiled(str):
    """SQL that knows its origin. `body` is the template's own part, and `used` has the names that it asked for.

    `parts` gives each template in it, with its SQL and the count of lines before that. SQL is `partial` if its
    template wanted to query the engine, and had none. One that `writes` had its template run more than queries.
    """

    body: str
    used: set[str]
    parts: Sequence[tuple[Template, str, int]]
    partial: bool
    writes = False
    nodes: Collection[str]

    @property
    def is_repeatable(self) -> bool:
        """Whether another run would render the same text, as it may not if the template has read the clock."""
        return self.used.isdisjoint(("run_started_at", "invocation_id", "modules"))


@dataclass
class TemplateQueries:
    """Runs the statements that one rendering passes to `run_query`. Close it afterwards.

    What they write is part of the open transaction, so it is undone if the model fails. With none open, the template
    is only being looked at: it sees its own writes, and `close` takes them back.
    """

    project: Project
    engine: Engine
    dry_run: bool
    wrote: bool = False
    _rehearsing: bool = False

    def run(self, sql: str) -> QueryResult:
        connection, result = self.engine.connection, QueryResult([], [])
        try:
            for statement in connection.extract_statements(sql):
                if statement.type == duckdb.StatementType.TRANSACTION:
                    continue
                if writes := not only_reads(statement):
                    self._begin()
                if query := in_dry_run(statement) if self.dry_run or self._rehearsing else statement.query:
                    kept = writes and not self._rehearsing
                    result = run_statement(self.project, self.engine, query) if kept else fetch(self.engine, query)
        except duckdb.Error as error:
            raise ValueError(f"run_query: {brief(error)}") from None
        return result

    def _begin(self) -> None:
        # Outside a transaction, each statement has a number of its own.
        if not self.wrote and len({self.engine.value("SELECT txid_current()") for _ in range(2)}) > 1:
            self.engine.connection.begin()
            self._rehearsing = True
        self.wrote = True

    def close(self) -> None:
        if self._rehearsing:
            with suppress(duckdb.Error):
                self.engine.connection.rollback()


@dataclass
class Renderer:
    """Renders templates to SQL. `run_query` goes to `engine`, if there is one.

    A subclass may give relations other names, or inline a query in their place.
    """

    project: Project
    engine: Engine | None = None
    invocation: Invocation = field(default_factory=Invocation)
    overrides: Mapping[str, Mapping[str, object]] = field(default_factory=dict)

    def relation(self, item: Node | Source) -> Relation:
        if isinstance(item, Source):
            return item.relation()
        table = self.project.table(item)
        return Relation(table.schema, table.name)

    def stand_in(self, id: str) -> str | Model | None:
        """The query or model that is to be inlined in place of a node, a source or THIS."""
        model = self.project.models.get(id)
        return model if model and model.materialized == "ephemeral" else None

    def model(self, model: Model, *, incremental: bool = False) -> Compiled:
        return self.render(model.template, model, incremental=incremental)

    def render(
        self,
        template: Template,
        model: Model | None = None,
        produce: Callable[[Names], str] | None = None,
        *,
        incremental: bool = False,
    ) -> Compiled:
        """`model` is the one that `this` names. `produce` gives the SQL, if the template is only there to blame."""
        inlined: _Inlined = {}
        used: set[str] = set()
        queries = TemplateQueries(self.project, self.engine, self.invocation.dry_run) if self.engine else None
        try:
            names = self._names(model, inlined, used, queries, incremental)
            names.package = names.package or template.package
            body = (produce or template.render)(names)
        finally:
            if queries:
                queries.close()
        sql = self._whole(inlined, template, body)
        sql.body, sql.used, sql.partial = body, used, "execute" in used and not self.engine
        sql.writes = bool(queries and queries.wrote)
        return sql

    def _tidy(self, sql: str) -> str:
        """Remove a closing semicolon, and the engine file's name before a table: the file is attached under another."""
        return without_semicolon(without_catalog(sql, self.project.scope.target["database"]))

    def _whole(self, inlined: _Inlined, template: Template, body: str) -> Compiled:
        sql = _joined(inlined, template, self._tidy(body))
        sql.nodes = self.project.scope.nodes
        return sql

    def _names(
        self,
        model: Model | None,
        inlined: _Inlined,
        used: set[str],
        queries: TemplateQueries | None,
        incremental: bool,
        depth: int = 0,
    ) -> Names:
        home = self.project.scope.target["database"]

        def named(id: str, item: Node | Source) -> Relation:
            if (stand_in := self.stand_in(id)) is None:
                return replace(self.relation(item), home=home)
            if (cte := quote(f"__dbt__cte__{id}")) not in inlined:
                if isinstance(stand_in, Model):
                    if depth == _DEEPEST:
                        problem = f"it lies below {_DEEPEST} models that have no table. Build one of them as a table."
                        raise EltkitError(problem, stand_in.place)
                    inner = self._names(stand_in, inlined, used, queries, False, depth + 1)
                    inlined[cte] = stand_in.template, self._tidy(stand_in.template.render(inner))
                else:
                    inlined[cte] = Template("", item.place), self._tidy(stand_in)
            return Relation(None, item.name, text=cte)

        def ref(name: str) -> Relation:
            if model and name not in (*model.parents, model.name):
                hint = f"-- depends_on: {{{{ ref('{name}') }}}}"
                raise ValueError(f"ref('{name}') is inside a condition. Add the comment: {hint}")
            return named(name, self.project.graph.nodes[name])

        return Names(
            self.project.scope,
            name=model.name if model else "",
            this=named(THIS, model) if model else None,
            ref=ref,
            source=lambda source: named(source.id, source),
            query=(lambda sql: queries.run(self._whole(inlined, _BLANK, sql))) if queries else None,
            incremental=incremental,
            settings=model.config.plain() if model else {},
            invocation=self.invocation,
            overrides=self.overrides,
            package=model.package if model else None,
            describe=lambda: self.project.derived(_description),
            used=used,
        )


def _description(project: Project) -> Description:
    from eltkit.artifacts.graph import describe

    return describe(project)


def _joined(inlined: _Inlined, template: Template, body: str) -> Compiled:
    text, parts = "", []
    if any(cte in body for cte in inlined):
        for cte, (origin, sql) in inlined.items():
            text += f"{',' if text else 'WITH'} {cte} AS (\n"
            parts.append((origin, sql, text.count("\n")))
            text += f"{sql}\n)"
        text += "\nSELECT * FROM (\n"
    compiled = Compiled(f"{text}{body}\n)" if text else body)
    compiled.parts = [*parts, (template, body, text.count("\n"))]
    return compiled


def model_sql(project: Project, model: Model, *, incremental: bool = False) -> Compiled:
    """A model's SQL, rendered with no engine."""
    return Renderer(project).model(model, incremental=incremental)


def check_syntax(connection: duckdb.DuckDBPyConnection, model: Model, sql: Compiled) -> None:
    """Raise EltkitError unless `sql` is one query."""
    if model.kind != "seed" and not sql.partial:
        check_query(connection, sql)


def check_query(connection: duckdb.DuckDBPyConnection, sql: Compiled) -> None:
    place = sql.parts[-1][0].place
    if not tokenize(sql):
        raise EltkitError("there is no SQL in it. Write one SELECT.", place)
    try:
        # Behind CREATE, only a query parses. A PIVOT is preceded by statements of the engine's own.
        statements = [s for s in connection.extract_statements(f"CREATE TABLE t AS {sql}") if s.query.strip()]
    except duckdb.Error as error:
        if "requires a SELECT" in str(error):
            raise EltkitError("this must be one SELECT. Other statements belong in a hook.", place) from None
        raise located(sql, error) from None
    if len(statements) > 1:
        raise EltkitError("this must be one SELECT, and it has more statements.", place)


def located(sql: Compiled, error: duckdb.Error) -> EltkitError:
    """DuckDB's error, placed in its template. `sql` must have started on the first line of the failed statement."""
    message = brief(error).replace(" Candidate bindings:", " Nearest columns:").replace("__dbt__cte__", "")
    if missing := re.search(r"Table with name (\S+) does not exist!", message):
        near = suggest(missing[1], sql.nodes)
        message = message[: missing.end()] + re.sub(r"mean (.*)\?", r"mean {{ ref('\1') }}?", near)
    line = failing_line(error)
    template, part, before = next((p for p in reversed(sql.parts) if line and p[2] < line), sql.parts[-1])
    if template.place.line or not line:
        return EltkitError(message, template.place)
    last = len(part.rstrip().split("\n"))
    return EltkitError(
        message, SourceLocation(template.place.path, _source_line(template.text, part, min(line - before, last)))
    )


def failing_line(error: duckdb.Error) -> int | None:
    return int(found[1]) if (found := re.search(r"\nLINE (\d+):", str(error))) else None


def _source_line(source: str, sql: str, line: int) -> int | None:
    from difflib import SequenceMatcher

    written, compiled = source.split("\n"), sql.split("\n")
    if not source:
        return None

    def likeness(at: int) -> float:
        plain = re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "", written[at]).strip()
        return max(SequenceMatcher(None, text, compiled[line - 1].strip()).ratio() for text in (plain, written[at]))

    # Blank lines would anchor the comparison in the wrong places.
    marked = [text if text.strip() else f"\0{at}" for at, text in enumerate(compiled)]
    for kind, first, last, start, end in SequenceMatcher(None, written, marked, autojunk=False).get_opcodes():
        if start < line <= end:
            if kind == "equal":
                return first + line - start
            return 1 + max(range(first, last) or range(len(written)), key=likeness)
    return None
