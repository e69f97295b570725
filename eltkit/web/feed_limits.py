"""Checks that stop the feed editor from setting anything that reaches outside the project's folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.feeds import RULES

_FOLDERS = ("inbox", "archive", "fail", "reply")
_LOCAL = re.compile(r"(?:file://|sqlite:///?)(.*)", re.IGNORECASE)
_BY_HAND = "To do that, edit the file itself."


def inside(root: Path, name: str, what: str) -> Path:
    """The path, if it lies below the project's root once links are followed."""
    try:
        below = root in (root / Path(name).expanduser()).resolve().parents
    except (ValueError, RuntimeError):
        below = False
    if not below:
        raise ProjectError(f"{what} must lie inside the project's folder. {_BY_HAND}")
    return root / name


def check_cells(root: Path, changed: Mapping[str, str]) -> None:
    for column, value in changed.items():
        if re.search(r"[\x00-\x1f]", value):
            raise ProjectError(f"{column} can't hold a control character. For a tab, write tab.")
        if column not in ("files", "description", "when") and re.search(r"\{[{%]", value):
            raise ProjectError(f"{column} can't be given Jinja here. {_BY_HAND}", SourceLocation(RULES))
        if column == "when":
            check_sql(value, SourceLocation(RULES))
        elif column in (*_FOLDERS, "reply_template") and (found := _LOCAL.fullmatch(value)):
            inside(root, unquote(found[1]), f'{column} "{value}"')
        elif column in (*_FOLDERS, "reply_template") and not (column in ("inbox", "reply") and "://" in value):
            inside(root, value, f'{column} "{value}"')


def check_sql(condition: str, place: SourceLocation) -> None:
    """Refuse a condition with a subquery, which could read any file on the machine."""
    from eltkit.sql.analysis.conditions import has_subquery

    try:
        reaches_out = has_subquery(condition)
    except ValueError as error:
        raise ProjectError(str(error), place) from None
    if reaches_out:
        raise ProjectError(f"a condition with a subquery can't be set here. {_BY_HAND}", place)
