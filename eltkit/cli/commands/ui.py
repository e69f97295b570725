from pathlib import Path
from typing import Annotated

import typer

from eltkit import plugins
from eltkit.cli import options
from eltkit.cli.display import show
from eltkit.results import Observer, Report


def command(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="By default 8470, or any free one if that is taken."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Turn off edits and resubmitting.")] = False,
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
) -> None:
    """See what ran, mend failed files and edit feeds, in the browser.

    Example: eltkit ui --target prod
    """

    def run(_: Observer) -> Report:
        with plugins.extras():
            from eltkit.web.server import serve
            from eltkit.web.site import Site

        serve(Site(project_dir, target, options.parse_vars(vars), read_only=read_only), port, browser=not no_browser)
        return Report()

    show(False, run, summarise=False)
