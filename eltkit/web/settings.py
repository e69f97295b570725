"""How the feed editor sets out the columns of rules.csv."""

from dataclasses import dataclass

from eltkit import plugins
from eltkit.project.feeds import COLUMNS
from eltkit.project.layout import LAYOUT_SETTINGS
from eltkit.project.operations import OPERATIONS_SETTINGS
from eltkit.project.storage import STORAGE_SETTINGS

_MAIN = ("name", "files", "mode", "unique_key", "owner", "sla", "description")
_FOLDERS = ("inbox", "archive", "fail", "compress")
_YES_NO = ("Y", "N")
_CHOICES = {
    "mode": ("append", "replace", "upsert", "insert_new", "scd2"),
    "resend": ("replace", "add"),
    "on_error": ("skip", "die", "ignore"),
    "encoding": ("utf-8", "cp1252", "latin-1", "utf-16"),
    "delimiter": ("comma", "semicolon", "tab", "pipe"),
    **dict.fromkeys(("active", "compress", "allow_empty", "trim", "publish", "trust_quotes", "trust_skip"), _YES_NO),
}
# What an empty cell means, or else an example.
_HINTS = {
    "files": "those named like the feed",
    "mode": "append",
    "unique_key": "such as id;day",
    "sla": "such as 07:00",
    "format": "by extension",
    "delimiter": "found from the header",
    "encoding": "utf-8",
    "decimal": ".",
    "trim": "Y",
    "active": "Y",
    "publish": "Y",
    "controlfile": "<name>.ctl",
    "table": "<name>",
    "inbox": "data/incoming",
    "archive": "data/archive",
    "fail": "data/fail",
    "compress": "N",
    "allow_empty": "N",
    "max_errors": "0",
    "on_error": "skip",
}


@dataclass(frozen=True)
class FormField:
    """The input for one column of rules.csv, with its placeholder and its suggested values."""

    column: str
    hint: str
    choices: tuple[str, ...]


def sections() -> dict[str, list[FormField]]:
    """The form's sections, by title. Every column is in one of them, and the first is always open."""
    named = {"Feed": _MAIN, "Reading": ("controlfile", *LAYOUT_SETTINGS), "Loading": (), "Folders": _FOLDERS}
    named |= {"Schedule and alerts": tuple(OPERATIONS_SETTINGS), "Storage in targets": tuple(STORAGE_SETTINGS)}
    choices = _CHOICES | {"format": tuple(plugins.available("readers"))}
    found: dict[str, list[FormField]] = {title: [] for title in named}
    for column in dict.fromkeys([*_MAIN, *COLUMNS]):
        title = next((title for title, columns in named.items() if column in columns), "Loading")
        found[title].append(FormField(column, _HINTS.get(column, ""), choices.get(column, ())))
    return found
