from pathlib import Path

import click

from eltkit import plugins
from eltkit.cli import options
from eltkit.cli.display import show
from eltkit.results import Observer, Report


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="By default 8470, or any free one if that is taken.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--read-only", is_flag=True, help="Turn off edits and resubmitting.")
@options.target
@options.vars
@options.project_dir
def command(
    port: int | None, no_browser: bool, read_only: bool, target: str | None, vars: str | None, project_dir: Path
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
