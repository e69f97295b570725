"""The statements that a template runs while it is rendered, through `run_query`."""

from contextlib import suppress
from dataclasses import dataclass

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.hooks.sql import fetch, in_dry_run, only_reads, run_statement
from eltkit.project.dbt_objects import QueryResult
from eltkit.project.project import Project


@dataclass
class TemplateQueries:
    """Those of one rendering. Close it afterwards.

    What they write is part of the open transaction, so it is undone if the model fails. With none open, the template
    is only being looked at: it sees its own writes, and `close` takes them back.
    """

    project: Project
    engine: Engine
    dry_run: bool
    wrote: bool = False
    _rehearsing: bool = False

    def run(self, sql: str) -> QueryResult:
        connection, result = self.engine.connection, QueryResult([], [])
        try:
            for statement in connection.extract_statements(sql):
                if statement.type == duckdb.StatementType.TRANSACTION:
                    continue
                if writes := not only_reads(statement):
                    self._begin()
                if query := in_dry_run(statement) if self.dry_run or self._rehearsing else statement.query:
                    kept = writes and not self._rehearsing
                    result = run_statement(self.project, self.engine, query) if kept else fetch(self.engine, query)
        except duckdb.Error as error:
            raise ValueError(f"run_query: {brief(error)}") from None
        return result

    def _begin(self) -> None:
        # Outside a transaction, each statement has a number of its own.
        if not self.wrote and len({self.engine.value("SELECT txid_current()") for _ in range(2)}) > 1:
            self.engine.connection.begin()
            self._rehearsing = True
        self.wrote = True

    def close(self) -> None:
        if self._rehearsing:
            with suppress(duckdb.Error):
                self.engine.connection.rollback()
