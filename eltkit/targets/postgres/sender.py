"""Binary COPY, straight into the table where its columns allow."""

from collections.abc import Mapping, Sequence

from duckdb import DuckDBPyRelation

from eltkit.sql.text import literal, quote
from eltkit.sql.types import TEXT, Column, family
from eltkit.targets.postgres.dialect import as_text
from eltkit.targets.relational.sender import Sender, TypeMappings

_MANY_ROWS = 200_000
_SPELT_ALIKE = (TEXT, "BOOLEAN", "INTEGER", "BIGINT")


class PostgresSender(Sender):
    def insert(self, rows: DuckDBPyRelation) -> int:
        routes = self.checked_routes(rows)
        # COPY passes rules by, and is refused under row security.
        if self.table.intercepts or any(way.staged_as for way in routes.values()):
            return self.connection.execute(self.statements.insert(self._stage(rows, routes)))
        constants = self._constants(rows, list(routes)[1:])
        self._alter({column: f"SET DEFAULT {value}" for column, value in constants.items()})
        varying = {column: way for column, way in routes.items() if column not in constants}
        count = self.connection.load(self.table.name, self.batches(rows, varying), ())
        self._alter(dict.fromkeys(constants, "DROP DEFAULT"))
        return count

    def _constants(self, rows: DuckDBPyRelation, columns: Sequence[Column]) -> dict[Column, str]:
        """The columns that have one value throughout, as `file_id` often does. COPY's cost goes by the fields sent.

        Only a table that nobody can see yet may have its defaults borrowed, and only if no hook has given it any.
        """
        if not self.is_new or not rows.limit(1, offset=_MANY_ROWS).fetchall():
            return {}
        if self.connection.rows(f"SELECT 1 FROM pg_attrdef WHERE adrelid = {literal(self.sql)}::regclass"):
            return {}
        found = {}
        for column in (column for column in columns if column.type in _SPELT_ALIKE):
            own = rows.project(f"{quote(column.name)} AS v")
            ((value,),) = own.limit(1).fetchall()
            spelt = "NULL" if value is None else literal(value)
            # As bytes, since a collation could take two texts for one.
            exact = "encode({}::VARCHAR)" if column.type == TEXT else "{}"
            others = f"{exact.format('v')} IS DISTINCT FROM {exact.format(spelt)}"
            if "\0" not in spelt and not own.filter(others).limit(1).fetchall():
                found[column] = spelt
        return found

    def _alter(self, changes: Mapping[Column, str]) -> None:
        if actions := [f"ALTER COLUMN {quote(self.own(column))} {change}" for column, change in changes.items()]:
            self.connection.execute(f"ALTER TABLE {self.sql} {', '.join(actions)}")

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
