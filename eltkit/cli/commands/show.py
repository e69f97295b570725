import csv
import re
import sys
from typing import Annotated, Literal

import typer

import eltkit
from eltkit.cli import lines
from eltkit.cli.display import Display, answer
from eltkit.cli.options import HERE, Json, ProfilesDir, ProjectDir, Select, Target, Vars, parse_vars
from eltkit.results import to_json


def command(
    model: Annotated[str | None, typer.Argument(help="A model or feed, as with --select.")] = None,
    select: Select = None,
    inline: Annotated[str | None, typer.Option("--inline", help="A query, which may use ref() and macros.")] = None,
    limit: Annotated[int, typer.Option("--limit", min=-1, help="The most rows to show; -1 for all.")] = 5,
    output: Annotated[Literal["table", "text", "csv", "json"], typer.Option("--output", "--format", "-o")] = "table",
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    profiles_dir: ProfilesDir = None,
    json: Json = False,
) -> None:
    """Show the first rows of a model, as it is written now, or of a query. Nothing is stored.

    Example: eltkit show --inline "select count(*) from {{ ref('price_datamart') }}" --output csv
    """
    as_json = json or output == "json"
    found = answer(
        as_json,
        lambda: eltkit.show(
            project_dir,
            select=[*filter(None, [model]), *(select or ())],
            inline=inline,
            limit=None if limit < 0 else limit,
            target=target,
            vars=parse_vars(vars),
            observer=Display(as_json),
        ),
    )
    names = [name for name, _ in found.columns]
    if as_json:
        print(f'{{"columns": {to_json(names)}, "show": {found.to_json()}, "more": {to_json(found.more)}}}')
    elif output == "csv":
        texts = [type == "VARCHAR" for _, type in found.columns]
        rows = ([_inert(cell) if text else cell for cell, text in zip(row, texts, strict=True)] for row in found.rows)
        csv.writer(sys.stdout, lineterminator="\n").writerows([map(_inert, names), *rows])
    else:
        print("\n".join(lines.table(names, found.rows, widest=200)))
    if found.more and not as_json:
        print("There are more rows. See them all with: --limit -1", file=sys.stderr)


def _inert(text: str | None) -> str | None:
    """A spreadsheet would run text that starts like a formula."""
    return text and re.sub(r"^(?=[=@\t\r]|[+-](?![0-9.]*$))", "'", text)
