"""Binary COPY, straight into the table where its columns allow."""

from duckdb import DuckDBPyRelation

from eltkit.sql.text import quote
from eltkit.sql.types import family
from eltkit.targets.postgres.dialect import as_text
from eltkit.targets.relational.sender import Sender, TypeMappings


class PostgresSender(Sender):
    def insert(self, rows: DuckDBPyRelation) -> int:
        routes = self.checked_routes(rows)
        # COPY passes rules by, and is refused under row security.
        if self.table.intercepts or any(way.staged_as for way in routes.values()):
            return self.connection.execute(self.statements.insert(self._stage(rows, routes)))
        return self.connection.load(self.table.name, self.batches(rows, routes), ())

    def reading(self, stage: str, routes: TypeMappings) -> str:
        """With the row ids, as `"#row"`."""
        return f'(SELECT ctid AS "#row", {self.stored_values(routes)} FROM pg_temp.{stage})'

    def checked_routes(self, rows: DuckDBPyRelation) -> TypeMappings:
        routes = super().checked_routes(rows)
        # The driver would turn an infinite time into a finite one.
        if moments := [column for column in routes if family(column.type) == "moment"]:
            infinite = rows.aggregate(", ".join(f"bool_or(isinf({quote(name)}))" for name, _ in moments)).fetchall()[0]
            for column in (column for column, found in zip(moments, infinite, strict=True) if found):
                routes[column] = as_text(routes[column].room, self.type_of(column))
        return routes
