"""The settings, variables and temporary objects that users' SQL leaves on a connection, and undoing them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from eltkit.errors import DataError
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.text import literal, quote

_SETTING = ("SET", "RESET", "PRAGMA", "USE")
_FILLERS = ("OR", "REPLACE", "LOCAL", "RECURSIVE", "IF", "NOT", "EXISTS")
# A temporary secret is not among them, since it belongs to the whole database.
_OBJECTS = ("TABLE", "VIEW", "MACRO", "FUNCTION", "SEQUENCE", "TYPE")
# The value of each setting, and whether that is the SESSION's or the GLOBAL one.
_Settings = dict[str, tuple[str, str]]


class HookState:
    """What the hooks and templates of one model or file have changed for their connection alone.

    Nothing else may depend on it. Nothing is read until a statement may change something, since few projects have one.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._settings: _Settings | None = None
        # The kind and name of each variable and temporary object that is to go, and of those that are to stay.
        self._made: list[tuple[str, str]] = []
        self._kept: set[tuple[str, str]] = set()
        self._in_file = False

    def note(self, statement: str) -> None:
        """Call it before a user's statement runs."""
        words = [token.text for token in tokenize(statement) if token.text.upper() not in _FILLERS]
        match [word.upper() for word in words[:4]]:
            case ["CREATE", "TEMP" | "TEMPORARY", kind, _] if kind in _OBJECTS:
                last = next((at for at in range(3, len(words), 2) if words[at + 1 : at + 2] != ["."]), 3)
                self._made.append(("TABLE" if kind == "VIEW" else kind, _unquoted(words[last])))
            case ["SET", "VARIABLE", _, *_]:
                self._made.append(("VARIABLE", _unquoted(words[2])))
            case [first, *_] if first in _SETTING and self._settings is None:
                self._settings = self._read_settings()

    def keep(self) -> None:
        """Let all that has been changed so far last for the whole run."""
        self._kept.update(self._made)
        self._settings, self._made = None, []

    def require_lasting_variables(self, view: str) -> None:
        """A variable that has gone is NULL, so the models that read the view would store that with no error."""
        for kind, name in set(self._made) - self._kept:
            if kind == "VARIABLE" and re.search(rf"(?i)getvariable\s*\(\s*{re.escape(literal(name))}", view):
                raise DataError(
                    f"it is a view, and reads the variable {name}, which ends once the view is made.",
                    advice="Make it a table, or give the value with var().",
                )

    @contextmanager
    def of_one_file(self) -> Iterator[None]:
        """A file's rows must not depend on the other files of its run. A late file's replay is part of its load."""
        if self._in_file:
            yield
            return
        # A try that failed has left its settings.
        self.undo()
        self._in_file = True
        try:
            yield
        finally:
            self._in_file = False
        self.undo()

    def undo(self) -> None:
        """A setting that a connection can't have for itself, such as `threads`, stays, as it does in dbt."""
        made, settings, self._made, self._settings = self._made, self._settings, [], None
        for kind, name in (own for own in reversed(made) if own not in self._kept):
            self._drop(kind, name)
        if settings:
            # A value as it is shown can't always be set, so the default is tried first.
            self._restore(settings, "RESET SESSION {name}")
            self._restore(settings, "SET {scope} {name} = {value}")

    def _restore(self, settings: _Settings, form: str) -> None:
        now = self._read_settings()
        for name, (value, scope) in (pair for pair in settings.items() if now.get(pair[0]) != pair[1]):
            if self._can_run(form.format(scope="SESSION", name=quote(name), value=literal(value))):
                self.connection.execute(form.format(scope=scope, name=quote(name), value=literal(value)))

    def _drop(self, kind: str, name: str) -> None:
        views = f"FROM duckdb_views() WHERE temporary AND lower(view_name) = {literal(name)}"
        if kind == "VARIABLE":
            self.connection.execute(f"RESET VARIABLE {quote(name)}")
        else:
            kind = "VIEW" if kind == "TABLE" and self.connection.execute(views).fetchall() else kind
            self.connection.execute(f"DROP {kind} IF EXISTS temp.main.{quote(name)}")

    def _can_run(self, statement: str) -> bool:
        """It is tried on another connection, since any error would end this one's transaction."""
        try:
            with self.connection.cursor() as trial:
                trial.execute(statement)
        except duckdb.Error:
            return False
        return True

    def _read_settings(self) -> _Settings:
        rows = self.connection.execute("SELECT name, value, scope FROM duckdb_settings() ORDER BY name").fetchall()
        return {name: (value or "", "SESSION" if scope == "LOCAL" else scope) for name, value, scope in rows}


def _unquoted(name: str) -> str:
    return name.strip("\"'").replace('""', '"').lower()
