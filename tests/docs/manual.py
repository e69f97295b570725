import click

from eltkit.cli.app import app
from tests.support.workspace import REPOSITORY

DOCS = REPOSITORY / "docs"
COMMANDS = {name: app.get_command(click.Context(app), name) for name in app.list_commands(click.Context(app))}
PAGES = sorted([*REPOSITORY.glob("*.md"), *DOCS.glob("*.md")])
