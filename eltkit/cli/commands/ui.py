from typing import Annotated

import typer

from eltkit import plugins
from eltkit.cli.display import show
from eltkit.cli.options import HERE, ProjectDir, Target, Vars, parse_vars
from eltkit.results import Observer, Report


def command(
    port: Annotated[
        int | None, typer.Option("--port", min=0, max=65535, help="By default 8470, or any free one if that is taken.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Turn off edits and resubmitting.")] = False,
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
) -> None:
    """See what ran, mend failed files and edit feeds, in the browser.

    Example: eltkit ui --target prod
    """

    def run(_: Observer) -> Report:
        with plugins.extras():
            from eltkit.web.server import serve
            from eltkit.web.site import Site

        serve(Site(project_dir, target, parse_vars(vars), read_only=read_only), port, browser=not no_browser)
        return Report()

    show(False, run, summarise=False)
