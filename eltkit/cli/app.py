"""The `eltkit` command."""

import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from eltkit.cli import commands

_FROM_DBT = {
    "seed": "eltkit run loads seeds too. For those alone: eltkit run --select resource_type:seed",
    "snapshot": "eltkit run takes snapshots too. For those alone: eltkit run --select resource_type:snapshot",
    "deps": "The commonest macros and tests of dbt_utils are built in, so go on with: eltkit run",
    "docs": "To browse the project: eltkit ui",
    "parse": "To check the project: eltkit validate",
}
_ALIASES = {"build": "Another name for run."}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eltkit {version('eltkit')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Check supplier files, load them into DuckDB, model them in SQL, and publish the changes.

    Exit 0: all is well. 1: a file, model, test or target failed. 2: the project or the command line is wrong.
    """


def make_app(only: str | None = None) -> typer.Typer:
    """With `only`, the other commands are left out, which saves importing and parsing them."""
    app = typer.Typer(
        name="eltkit",
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    modules = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    modules["build"] = "run"
    for name, module in ({only: modules[only]} if only in modules else modules).items():
        app.command(name, help=_ALIASES.get(name))(import_module(f"{commands.__name__}.{module}").command)
    return app


def _spread(arguments: list[str]) -> list[str]:
    """As in dbt, `--select a b` gives two selectors. `retry` and `unload` name their files first.

    `--against` may go without a value.
    """
    spread: list[str] = []
    for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        if argument == "--against" and following.startswith("-"):
            argument = "--against="
        if len(spread) > 2 and spread[-2] in ("--select", "-s", "--exclude") and not argument.startswith("-"):
            spread.append(spread[-2])
        spread.append(argument)
    return spread


def main() -> None:
    # Python has None for a stream that the caller closed.
    sys.stdout, sys.stderr = (stream or io.TextIOWrapper(io.BytesIO()) for stream in (sys.stdout, sys.stderr))
    if advice := _FROM_DBT.get(next(iter(sys.argv[1:]), "")):
        print(f"error: eltkit has no command {sys.argv[1]}. {advice}", file=sys.stderr)
        sys.exit(2)
    # Start-up makes many objects and next to no garbage, and at the exit none needs collecting.
    gc.set_threshold(200_000)
    try:
        make_app(next(iter(sys.argv[1:]), None))(_spread(sys.argv[1:]), prog_name="eltkit")
    finally:
        gc.freeze()
