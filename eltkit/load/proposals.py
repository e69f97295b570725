"""The line to put in a controlfile, when nearly every record breaks one of its rules.

Likely changes are tried on the values that failed, by the real checks, so that only one that works is proposed.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import duckdb

from eltkit.engine.engine import Engine
from eltkit.errors import ProjectError
from eltkit.project.controlfile import Field, parse_field
from eltkit.project.rules import DATE_RULES, NUMBER_RULES, parse_rule
from eltkit.project.strategy import Strategy
from eltkit.sql import causes
from eltkit.sql.checks import Check, CompiledField
from eltkit.sql.scan import passing_query
from eltkit.sql.text import literal
from eltkit.sql.types import TEXT, Column

_MOST_CHOICES = 10


def is_nearly_all(count: int, rows: int) -> bool:
    return count >= max(2, 0.9 * rows)


def proposals(engine: Engine, cell: CompiledField, check: Check, values: Sequence[str | None]) -> list[str]:
    """Lines under which these values, which failed `check`, would pass. Several are readings to choose from."""
    field, texts = cell.field, list(dict.fromkeys(cell.shown(value) for value in values if value))
    if not texts:
        is_free = not check.rule and cell.name not in cell.context.strategy.required
        return [replace(field, nullable=True).line] if is_free else []
    if not check.rule or field.rule("hash", "convert"):
        return []
    for lines in _changes(field, check.rule, texts, cell.layout.decimal):
        if passing := [line for line in lines if _passes(engine, cell, line, texts)]:
            return passing
    return []


def _changes(field: Field, broken: str, texts: list[str], decimal: str) -> Iterator[list[str]]:
    """Each kind of change, the smallest first, as the lines that it may come to."""
    rule = parse_rule(broken)

    def adding(*rules: str) -> str:
        return ";".join([field.line, *rules])

    def replacing(text: str) -> str:
        return replace(field, rules=tuple(parse_rule(text) if own == rule else own for own in field.rules)).line

    if all(text.lower() in causes.NO_VALUE for text in texts):
        yield [f"{replace(field, nullable=True).line};null({', '.join(texts)})"]
    elif rule.kind in DATE_RULES:
        yield [adding(f"date({format})") for format in causes.formats_that_fit(texts[0])]
        yield from ([adding(kind)] for kind in ("date", "timestamp"))
    elif rule.kind in NUMBER_RULES:
        places = max(len(found[1]) if (found := re.search(r"[.,]([0-9]+)\D*$", text)) else 0 for text in texts)
        scale = max(places, int(rule.args[1]) if rule.args else 0)
        whole = int(rule.args[0]) - int(rule.args[1]) if rule.args else 0
        wider = replacing(
            f"decimal({min(max(18, whole + scale, *(len(text) + scale for text in texts)), 38)},{min(scale, 18)})"
        )
        marks = causes.number_rules(texts, decimal)
        yield [wider] if all(re.fullmatch("[-+0-9.]+", text) for text in texts) else []
        yield from ([";".join([line, *marks])] for line in (field.line, wider) if marks)
    elif rule.kind == "in":
        yield from ([adding(f"convert({case}(value))")] for case in ("lower", "upper"))
        if len(texts) <= _MOST_CHOICES and all(re.fullmatch(r"[\w .-]+", text) for text in [*texts, *rule.args]):
            yield [replacing(f"in({','.join([*rule.args, *sorted(texts)])})")]
    elif rule.kind == "varchar":
        yield [replacing(f"varchar({2 * max(map(len, texts))})")]


def _passes(engine: Engine, cell: CompiledField, line: str, texts: list[str]) -> bool:
    try:
        field = parse_field(line, cell.field.place)
        tried = CompiledField(0, Column(field.name, TEXT), field, replace(cell.context, strategy=Strategy()))
        tried.checks = [check for check in tried.checks if check.alone]
        rows = f"(SELECT unnest([{', '.join(map(literal, texts))}]) AS {tried.raw})"
        with closing(engine.reader()) as connection:
            return bool(connection.execute(passing_query(tried, rows)).fetchall()[0][0])
    except (ProjectError, duckdb.Error):
        return False
