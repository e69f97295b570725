import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import answer
from eltkit.history.file_report import printable
from eltkit.results import to_json

if TYPE_CHECKING:
    from eltkit.api.lineage import Step


@click.command()
@click.argument("column", help="model.column, or a model or feed for all its columns.")
@options.target
@options.vars
@options.project_dir
@options.profiles_dir
@options.json
def command(column: str, vars: str | None, json: bool, **given: Any) -> None:
    """Show where a column comes from, and what depends on it.

    Example: eltkit lineage price_datamart.mean_price
    """
    found = answer(json, lambda: eltkit.lineage(column, vars=options.parse_vars(vars), **given))
    if json:
        print(to_json(found))
        return
    for trace in found.columns:
        head = f"{trace.node}.{trace.column}  {trace.type or ''}"
        for line in (head.rstrip(), *_tree(trace.comes_from, "<-"), *_tree(trace.used_by, "->")):
            print(printable(line))
    for warning in found.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def _tree(steps: "list[Step]", arrow: str, indent: str = "  ") -> Iterator[str]:
    for step in steps:
        name = f"{step.node}.{step.column}" if step.column else f"{step.node}, in a filter, join or grouping"
        yield f"{indent}{arrow} {name}  ({step.place})"
        yield from _tree(step.steps, arrow, f"{indent}   ")
