"""Sending rows to MySQL, straight into the table where they are all new."""

from typing import TYPE_CHECKING, cast

from duckdb import DuckDBPyRelation

from eltkit.targets.mysql.dialect import MySql
from eltkit.targets.relational.sender import Sender, TypeMappings

if TYPE_CHECKING:
    from eltkit.targets.relational.statements import Statements


class MySqlSender(Sender):
    def insert(self, rows: DuckDBPyRelation) -> int:
        return self.connection.load(self.table.name, self.batches(rows, self.checked_mappings(rows)), ())

    def stage_columns(self, mappings: TypeMappings) -> str:
        """A stage that is searched has its index from the start, since CREATE INDEX would commit."""
        key, columns = self.names(self.searched), super().stage_columns(mappings)
        # The table may have no index on the key, and MariaDB makes no hash join in a DELETE or an UPDATE.
        if key and set(key) <= set(map(self.own, mappings)):
            return f"{columns}, KEY ({cast(MySql, self.dialect).prefixes({n: self.table.columns[n] for n in key})})"
        return columns

    def statements_class(self) -> "type[Statements]":
        from eltkit.targets.mysql.statements import MySqlStatements

        return MySqlStatements
