"""The `eltkit` command."""

import gc
import io
import pkgutil
import sys
from copy import copy
from importlib import import_module

import click

from eltkit.cli import commands
from eltkit.errors import suggest

_FROM_DBT = {
    "seed": " eltkit run loads seeds too. For those alone: eltkit run --select resource_type:seed",
    "snapshot": " eltkit run takes snapshots too. For those alone: eltkit run --select resource_type:snapshot",
    "deps": " The commonest macros and tests of dbt_utils are built in, so go on with: eltkit run",
    "docs": " To browse the project: eltkit ui",
    "list": " Use: eltkit ls",
    "source": " A feed's sla does the job of source freshness. See: eltkit status",
    "run-operation": " Call the macro from on-run-end, or try it with: eltkit show --inline",
    "parse": " To check the project: eltkit validate",
}
_DBT_OPTIONS = {
    "--state": "state: selectors compare with the engine. For another one: eltkit run --dry-run --against FILE",
    "--defer": "To build on the real engine's tables without changing them: eltkit run --dry-run --against",
    "--empty": "To build with no data: eltkit run --dry-run",
    "--store-failures": "Failing rows are always kept.",
    "--models": "Use --select.",
    "-m": "Use --select.",
}


class _Commands(click.Group):
    """Each is a module in `commands`, imported only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(["build", *(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (names := self.list_commands(ctx)):
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"eltkit has no command {cmd_name}.{_FROM_DBT.get(cmd_name) or suggest(cmd_name, names)}")
        module = {"build": "run", "import": "import_"}.get(cmd_name, cmd_name)
        command: click.Command = copy(import_module(f"{commands.__name__}.{module}").command)
        command.name = cmd_name
        command.short_help = "Another name for run." if cmd_name == "build" else command.get_short_help_str(120)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if advice := _DBT_OPTIONS.get(error.option_name):
                raise click.UsageError(f"eltkit has no option {error.option_name}. {advice}", error.ctx) from None
            raise


def _print_completion(context: click.Context, _: click.Parameter, shell: str | None) -> None:
    if shell:
        from click.shell_completion import shell_complete

        context.exit(shell_complete(app, {}, "eltkit", "_ELTKIT_COMPLETE", f"{shell}_source"))


@click.group(
    "eltkit", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(package_name="eltkit", message="eltkit %(version)s")
@click.option(
    "--show-completion",
    type=click.Choice(["bash", "zsh", "fish"]),
    callback=_print_completion,
    expose_value=False,
    help="Print the script that gives this shell completion.",
)
def app() -> None:
    """Check supplier files, load them into DuckDB, model them in SQL, and publish the changes.

    Exit 0: all is well. 1: a file, model, test or target failed. 2: the project or the command line is wrong.
    """


def _spread(arguments: list[str]) -> list[str]:
    """As in dbt, `--select a b` gives two selectors. `retry` and `unload` name their files first."""
    spread: list[str] = []
    for argument in arguments:
        if len(spread) > 2 and spread[-2] in ("--select", "-s", "--exclude") and not argument.startswith("-"):
            spread.append(spread[-2])
        spread.append(argument)
    return spread


def main() -> None:
    # Python has None for a stream that the caller closed.
    sys.stdout, sys.stderr = (stream or io.TextIOWrapper(io.BytesIO()) for stream in (sys.stdout, sys.stderr))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Start-up makes many objects and next to no garbage, and at the exit none needs collecting.
    gc.set_threshold(200_000)
    try:
        app(_spread(sys.argv[1:]), prog_name="eltkit")
    finally:
        gc.freeze()
