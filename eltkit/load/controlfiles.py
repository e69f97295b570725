"""The parts of a controlfile that only the engine can judge, and the tables that its rules look up."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.engine.rules import text_cells
from eltkit.errors import ProjectError, SourceLocation, nearest, suggest
from eltkit.load.deleted_when import why_unusable
from eltkit.project.controlfile import Controlfile, Field
from eltkit.project.feeds import Feed
from eltkit.project.layout import Layout
from eltkit.project.project import Project
from eltkit.project.rules import Rule
from eltkit.project.strategy import Strategy
from eltkit.session import scratch_engine
from eltkit.sql.checks import LINE, CompiledField
from eltkit.sql.scan import probe, rule_probe
from eltkit.sql.text import literal
from eltkit.sql.types import TEXT, Column

_TYPES: dict[tuple[Rule, ...], str] = {}


def declared_columns(layout: Layout) -> list[Column]:
    fields = layout.controlfile.columns if layout.controlfile else ()
    return [Column(field.name, _type_of(field)) for field in fields]


def _type_of(field: Field) -> str:
    """A run asks this of every field of every feed, and compiling a field's checks is slow."""
    if field.rules not in _TYPES:
        _TYPES[field.rules] = text_cells(Layout(Controlfile("", (field,))), Strategy())[0].column.type
    return _TYPES[field.rules]


def check_when(feed: Feed, project: Project) -> None:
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


def check_deleted_when(feed: Feed, project: Project) -> None:
    """Without a controlfile, only a file can say what columns it has."""
    if feed.strategy.deleted_when and feed.layout.controlfile:
        with scratch_engine(project, project.root) as engine:
            if problem := why_unusable(engine, feed.strategy.deleted_when, declared_columns(feed.layout)):
                raise ProjectError(problem, feed.place)


def check_rules(layouts: list[Layout], project: Project | None, root: Path) -> None:
    """Raise ProjectError for SQL, a `default`, a zone or a date bound that can't work, before any file is read."""
    files = ((layout, layout.controlfile) for layout in layouts if layout.controlfile)
    if doubtful := [
        (layout, own) for layout, own in files if own.control_records or any(map(_is_doubtful, own.columns))
    ]:
        # It brings in Arrow, which a project of models alone does not need.
        from eltkit.load.control_records import totals_needed

        with scratch_engine(project, root) as engine:
            for layout, controlfile in doubtful:
                _check_zones(engine, controlfile)
                cells = text_cells(layout, Strategy(), engine.runs_pattern)
                # A fault in one field's conversion would fail the probes of all the others too.
                for cell in (cell for cell in cells if cell.field.rule("convert")):
                    _run(engine, probe([cell], [cell.value]), f"a rule of {cell.name}", cell.field.place, ["value"])
                _probe(engine, cells, [cell for cell in cells if _is_doubtful(cell.field)])
                if totals := totals_needed(controlfile):
                    place = controlfile.control_records[-1].place
                    _run(engine, probe(cells, totals), "a check", place, controlfile.column_names)


def _check_zones(engine: Engine, controlfile: Controlfile) -> None:
    for field, rule in controlfile.rules("zone"):
        try:
            engine.rows(f"SELECT timezone({literal(rule.args[0])}, TIMESTAMP '2000-01-01')")
        except duckdb.Error:
            near = nearest(rule.args[0], (name for (name,) in engine.rows("SELECT name FROM pg_timezone_names()")))
            cause = f'there is no zone "{rule.args[0]}".' + (f" Did you mean {near}?" if near else "")
            raise ProjectError(cause, field.place) from None


def _is_doubtful(field: Field) -> bool:
    dated = _type_of(field).startswith(("DATE", "TIME")) and field.rule("range")
    return bool(dated or field.rule("check", "default", "convert", "zone"))


def _run(engine: Engine, query: str, subject: str, place: SourceLocation, names: Sequence[str]) -> Sequence[object]:
    """The query's first row. It is empty if the query reads a table, which only the real engine has."""
    try:
        return engine.rows(query)[0]
    except duckdb.Error as error:
        if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
            return ()
        problem = brief(error).split(" Candidate bindings")[0]
        advice = suggest(problem.split('"')[1], names) if "Referenced column" in problem else ""
        raise ProjectError(f"{subject} can't run: {problem}{advice}", place) from None


def _probe(engine: Engine, cells: list[CompiledField], probed: list[CompiledField]) -> None:
    """Try the rules of these cells all at once. Only if that fails is each tried alone, to find which is at fault."""
    try:
        passed: Sequence[object] = engine.rows(rule_probe(cells, probed))[0] if probed else ()
    except duckdb.Error:
        names = [other.name for other in cells]
        for cell in probed:
            query = rule_probe(cells, [cell])
            _check_defaults([cell], _run(engine, query, f"a rule of {cell.name}", cell.field.place, names))
    else:
        _check_defaults(probed, passed)


def _check_defaults(cells: list[CompiledField], passed: Sequence[object]) -> None:
    checks = ((cell, check) for cell in cells for check in cell.checks)
    for (cell, check), ok in zip(checks, passed, strict=False):
        if (default := cell.field.rule("default")) and not ok and not check.of_row:
            raise ProjectError(
                f"{default.text} breaks the field's rules: {check.cause(default.args[0])}.", cell.field.place
            )
