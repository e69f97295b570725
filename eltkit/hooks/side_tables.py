"""Undoing what hooks write to other tables in a replay, since they wrote it once when each file was loaded."""

import re

from eltkit.engine.connection import CATALOG
from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.analysis.tokens import may_write
from eltkit.sql.text import literal, qualified, quote

_BEFORE_AN_UNREAD_NAME = (
    r"""\b(?:insert\s+(?:or\s+\w+\s+)?into|table\s+if\s+not\s+exists|references)\s+(?:\w+\.|\{\{\s*ref\s*\(\s*)?['"]?"""
)


class SideTables:
    """The tables that hooks write to, besides the one that is `replaying`. `sql` is the text of all those hooks."""

    def __init__(self, engine: Engine, replaying: TableName, sql: str) -> None:
        self.engine, self.replaying, self.sql = engine, replaying, sql
        # The temporary table that has each one's rows.
        self._copies: dict[TableName, str] = {}
        self._tables: dict[tuple[str, ...], list[TableName]] = {}

    def admit(self, statement: str) -> bool:
        """Whether a hook's statement is to run. If so, the tables that it writes to are copied first.

        An insert into a table that no hook reads, such as a log, can have no effect on the rows, and is left out.
        """
        written = [self._named(parts) for parts in _written(statement)]
        if written and all(tables and all(map(self._is_only_added_to, tables)) for tables in written):
            return False
        for table in (table for tables in written for table in tables if table not in self._copies):
            copy = self._copies[table] = f"temp.{quote(f'#before:{table.id}')}"
            self.engine.execute(f"CREATE OR REPLACE TEMP TABLE {copy} AS FROM {CATALOG}.{qualified(table)}")
        return True

    def _is_only_added_to(self, table: TableName) -> bool:
        name = rf"\b{re.escape(table.name)}\b"
        harmless = len(re.findall(rf"(?i){_BEFORE_AN_UNREAD_NAME}{name}", self.sql))
        return 0 < harmless == len(re.findall(f"(?i){name}", self.sql))

    def _named(self, parts: tuple[str, ...]) -> list[TableName]:
        if parts not in self._tables:
            named = f"database_name = {literal(CATALOG)} AND lower(table_name) = {literal(parts[-1])}"
            found = self.engine.rows(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {named}")
            tables = (TableName(*own) for own in found if parts[-2:-1] in ((), (own[0].lower(),), (CATALOG,)))
            self._tables[parts] = [table for table in tables if table.id != self.replaying.id]
        return self._tables[parts]

    def restore(self) -> None:
        """Give the tables their rows back. One that the hooks have made meanwhile stays."""
        engine = self.engine
        for table, copy in self._copies.items():
            name = f"{CATALOG}.{qualified(table)}"
            if engine.kind(table) == "TABLE" and engine.describe(name) == engine.describe(copy):
                engine.execute(f"DELETE FROM {name}", f"INSERT INTO {name} FROM {copy}")
            else:
                engine.create(table, "TABLE", f"AS FROM {copy}")
            engine.execute(f"DROP TABLE {copy}")
            if engine.state(table).version:
                from eltkit.engine.edits import distrust

                distrust(engine, table)
            engine.distrust_sources()
        self._copies, self._tables = {}, {}


def _written(statement: str) -> set[tuple[str, ...]]:
    if not may_write(statement):
        return set()
    from eltkit.sql.analysis.writes import writes

    return {write.parts for write in writes(statement)}
