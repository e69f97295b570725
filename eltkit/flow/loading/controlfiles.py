"""The parts of a controlfile that only the engine can judge, and the tables that its rules look up."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, ProjectError, suggest
from eltkit.flow.operating.operation_checks import check_operations
from eltkit.flow.session import scratch_engine
from eltkit.project.controlfile import Controlfile, Field
from eltkit.project.feeds import Feed
from eltkit.project.layout import Layout
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.project.rules import Rule
from eltkit.project.strategy import Strategy
from eltkit.sql.checks import LINE, Cell, Context, Lookup, compile_cells
from eltkit.sql.scan import rule_probe
from eltkit.sql.text import quote
from eltkit.sql.types import TEXT, Column

_TYPES: dict[tuple[Rule, ...], str] = {}


def text_cells(layout: Layout, strategy: Strategy, in_re2: Callable[[str], bool] = lambda _: True) -> list[Cell]:
    """A controlfile's cells, as they are for a text file."""
    names = layout.controlfile.names if layout.controlfile else []
    return compile_cells([Column(name, TEXT) for name in names], Context(layout, strategy, in_re2))


def declared_columns(layout: Layout) -> list[Column]:
    fields = layout.controlfile.fields if layout.controlfile else ()
    return [Column(field.name, _type_of(field)) for field in fields]


def _type_of(field: Field) -> str:
    """A run asks this of every field of every feed, and compiling a field's checks is slow."""
    if field.rules not in _TYPES:
        _TYPES[field.rules] = text_cells(Layout(Controlfile("", (field,))), Strategy())[0].type
    return _TYPES[field.rules]


def check_project_rules(project: Project) -> None:
    check_operations(project)
    layouts = {feed.layout.controlfile.path: feed.layout for feed in project.feeds.values() if feed.layout.controlfile}
    for layout in layouts.values():
        for field, rule in layout.controlfile.rules("references") if layout.controlfile else ():
            parent = project.referenced(rule.args[0])
            known = parent.layout.controlfile if isinstance(parent, Feed) else None
            if known and rule.args[1].lower() not in map(str.lower, known.names):
                problem = f'{parent.name} has no column "{rule.args[1]}".{suggest(rule.args[1], known.names)}'
                raise ProjectError(problem, field.place)
    check_rules(list(layouts.values()), project, project.root)
    for feed in (feed for feed in project.feeds.values() if feed.when):
        _check_when(feed, project)


def _check_when(feed: Feed, project: Project) -> None:
    from eltkit.sql.when import condition_of

    condition = condition_of(feed)
    # Without a controlfile, only a file can say what types its columns have.
    if controlfile := condition.layout.controlfile:
        records = f"(SELECT {', '.join(['NULL::VARCHAR'] * len(controlfile.fields))}, 0 AS {LINE} LIMIT 0)"
        with scratch_engine(project, project.root) as engine:
            try:
                engine.rows(condition.query([Column(name, TEXT) for name in controlfile.names], records))
            except duckdb.Error as error:
                raise ProjectError(f'when "{feed.when}" can\'t be used: {brief(error)}', feed.place) from None


def check_rules(layouts: list[Layout], project: Project | None, root: Path) -> None:
    """Raise ProjectError for a `check`, `default` or date bound that can't work, before any file is read."""
    if doubtful := [each for each in layouts if each.controlfile and any(map(_is_doubtful, each.controlfile.fields))]:
        with scratch_engine(project, root) as engine:
            for layout in doubtful:
                cells = text_cells(layout, Strategy(), engine.runs_pattern)
                for cell in (cell for cell in cells if _is_doubtful(cell.field)):
                    _probe(engine, cells, cell)


def _is_doubtful(field: Field) -> bool:
    dated = _type_of(field).startswith(("DATE", "TIME")) and field.rule("range")
    return bool(dated or field.rule("check", "default"))


def _probe(engine: Engine, cells: list[Cell], cell: Cell) -> None:
    try:
        passed = engine.rows(rule_probe(cells, cell))[0]
    except duckdb.Error as error:
        # A check may read a table that only the real engine has.
        if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
            return
        problem = brief(error).split(" Candidate bindings")[0]
        unknown = problem.split('"')[1] if "Referenced column" in problem else None
        advice = suggest(unknown, [other.name for other in cells]) if unknown else ""
        raise ProjectError(f"a rule of {cell.name} can't run: {problem}{advice}", cell.field.place) from None
    default = cell.field.rule("default")
    for check, ok in zip(cell.checks, passed, strict=False):
        if default and not ok and not check.of_row:
            raise ProjectError(
                f"{default.text} breaks the field's rules: {check.cause(default.args[0])}.", cell.field.place
            )


def lookups(
    project: Project, feed: Feed, engine: Engine, source: Callable[[Node], str | None]
) -> dict[tuple[str, ...], Lookup]:
    """What each `references` rule allows. `source` gives the rows of a node, or None to leave the rule out."""
    found = {}
    for field, rule in feed.layout.controlfile.rules("references") if feed.layout.controlfile else ():
        parent, name = project.referenced(rule.args[0]), rule.args[1]
        if (rows := source(parent)) is None:
            continue
        types = {column.name.lower(): column.type for column in engine.describe(rows)}
        if name.lower() in types:
            lookup = Lookup(f"SELECT {quote(name)} FROM {rows}", types[name.lower()])
        elif engine.value(f"SELECT EXISTS (FROM {rows})"):
            raise EltkitError(f'{parent.name} has no column "{name}".{suggest(name, types)}', field.place)
        else:
            lookup = Lookup("SELECT NULL::VARCHAR LIMIT 0", TEXT)
        found[rule.args] = replace(lookup, own_column=name) if parent.name == feed.name else lookup
    return found
