"""Running a user's SQL inside a publish."""

import re
from collections.abc import Iterator, Mapping
from contextlib import nullcontext

from duckdb import DuckDBPyRelation
from sqlglot import Dialect, TokenType
from sqlglot.errors import SqlglotError

from eltkit.errors import TargetError
from eltkit.project.names import TableName
from eltkit.targets.base import Answer
from eltkit.targets.relational.connection import Connection
from eltkit.targets.relational.sender import Sender

_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)


class HookSession:
    def __init__(self, connection: Connection, senders: Mapping[TableName, Sender]) -> None:
        self.connection, self.dialect, self.senders = connection, connection.dialect, senders

    def spelt(self, table: TableName) -> str:
        found = self.senders[table].table if table in self.senders else self.connection.find_table(table)
        return self.dialect.qualified(found.name if found else self.dialect.stored(table))

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        return str(value) if type(value) is int else self.dialect.literal(value)

    def stage(self, table: TableName, rows: DuckDBPyRelation) -> str:
        return self.senders[table].stage(rows)

    def run(self, script: str, *, seconds: float | None = None, optional: bool = False) -> list[Answer]:
        statements = list(_statements(script, self.dialect.name))
        for statement in statements:
            words = statement.upper().split()
            if words[0] in self.dialect.committing and words[:2] not in (["ROLLBACK", "TO"], ["ALTER", "SESSION"]):
                raise TargetError(
                    f"{words[0]} would end the publish's transaction on {self.dialect.title}. Take it out of the hook."
                )
        with self.connection.undoable() if optional else nullcontext():
            return [self.connection.answer(statement, seconds) for statement in statements]


def _statements(script: str, dialect: str) -> Iterator[str]:
    """As in SQL*Plus, a PL/SQL block runs to a line that holds only a slash, or to the end."""
    for part in re.split(r"^[ \t]*/[ \t\r]*$", script, flags=re.MULTILINE) if dialect == "oracle" else [script]:
        try:
            tokens = Dialect.get_or_raise(dialect).tokenize(part)
        except SqlglotError:
            raise TargetError("its SQL has a quote or a comment that is not closed.") from None
        start = 0
        for end in [*(token.start for token in tokens if token.token_type == TokenType.SEMICOLON), len(part)]:
            rest = _COMMENTS.sub("", part[start:], count=1)
            if dialect == "oracle" and re.match(r"(BEGIN|DECLARE)\b", rest, re.IGNORECASE):
                yield rest.strip()
                break
            if statement := _COMMENTS.sub("", part[start:end], count=1).strip():
                yield statement
            start = end + 1
