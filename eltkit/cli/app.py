"""The `eltkit` command."""

import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, Any, Literal

import typer
from typer.completion import completion_init, show_callback  # type: ignore[attr-defined]
from typer.core import TyperGroup

from eltkit.cli import commands
from eltkit.cli.dbt_flags import without_dbt_flags
from eltkit.cli.plain_values import PlainCommand, convert_plainly
from eltkit.errors import suggest
from eltkit.pandas_import import hide_pandas

_FROM_DBT = {"list": " Use: eltkit ls", "clean": " compile and deps clear out their own old files."}
_DBT_OPTIONS = {
    "--state": "state: selectors compare with the engine. For another one: eltkit run --dry-run --against FILE",
    "--defer": "To build on the real engine's tables without changing them: eltkit run --dry-run --against",
    "--empty": "To build with no data: eltkit run --dry-run",
    "--store-failures": "Failing rows are always kept.",
    "--add-package": "Add the package to packages.yml, and run: eltkit deps",
    "--log-format": "For a report that a program can read, use --json.",
    "--show": "To see a seed's rows: eltkit show NAME",
    "--models": "Use --select.",
    "-m": "Use --select.",
}
_MODULES = {found.name.rstrip("_").replace("_", "-"): found.name for found in pkgutil.iter_modules(commands.__path__)}
COMMANDS = sorted(["build", *_MODULES])


def build_command(name: str) -> Any:
    """Import a command's module, and have typer build the command from its function."""
    module = _MODULES["run" if name == "build" else name]
    function = import_module(f"{commands.__name__}.{module}").command
    summary = (
        "Another name for run."
        if name == "build"
        else (function.__doc__ or "").splitlines()[0].split(". ")[0].rstrip(".") + "."
    )
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, cls=PlainCommand, short_help=summary)(function)
    return typer.main.get_command(single)


class _LazyGroup(TyperGroup):
    """The group of all commands. It builds only the one that is called, and gives advice on dbt's other names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: Any) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in COMMANDS:
            return build_command(cmd_name)
        if not ctx.resilient_parsing:
            ctx.fail(f"eltkit has no command {cmd_name}.{_FROM_DBT.get(cmd_name) or suggest(cmd_name, COMMANDS)}")
        return None

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            option = getattr(error, "option_name", None)
            if option in _DBT_OPTIONS:
                getattr(error, "ctx", ctx).fail(f"eltkit has no option {option}. {_DBT_OPTIONS[option]}")
            raise


# Help and errors are plain text, which suits logs and spares the import of rich.
app = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eltkit {version('eltkit')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    show_completion: Annotated[
        Literal["bash", "zsh", "fish"] | None,
        typer.Option(callback=show_callback, help="Print the script that gives this shell completion."),
    ] = None,
) -> None:
    """Check supplier files, load them into DuckDB, model them in SQL, and publish the changes.

    Exit 0: all is well. 1: a file, model, test or target failed. 2: the project or the command line is wrong.
    """


def _normalise(arguments: list[str]) -> list[str]:
    """Rewrite the two forms that typer can't parse: dbt's `--select a b`, and `--against` with no value."""
    result: list[str] = []
    for argument, following in zip(arguments, [*arguments[1:], "--"], strict=False):
        if len(result) > 2 and result[-2] in ("--select", "-s", "--exclude") and not argument.startswith("-"):
            result.append(result[-2])
        result.append("--against=" if argument == "--against" and following.startswith("-") else argument)
    return result


def main() -> None:
    # Python has None for a stream that the caller closed.
    sys.stdout, sys.stderr = (stream or io.TextIOWrapper(io.BytesIO()) for stream in (sys.stdout, sys.stderr))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Start-up makes many objects and next to no garbage, and at the exit none needs collecting.
    gc.set_threshold(200_000)
    hide_pandas()
    # Typer does this itself only along with its own --show-completion, which takes no shell.
    completion_init()
    try:
        app(_normalise(list(without_dbt_flags(sys.argv[1:]))), prog_name="eltkit")
    finally:
        gc.freeze()
