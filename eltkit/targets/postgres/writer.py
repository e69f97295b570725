"""Writing to Postgres: binary COPY, and statements that use its row ids."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql.text import listed, quote
from eltkit.sql.types import family
from eltkit.targets.postgres.catalog import PostgresTable
from eltkit.targets.postgres.dialect import as_text, row_text
from eltkit.targets.relational.sender import Sender, TypeMappings
from eltkit.targets.relational.writer import Writer

if TYPE_CHECKING:
    from eltkit.targets.relational.statements import Statements


def row_of(names: Sequence[str], alias: str) -> str:
    return row_text([listed(names, alias)])


class PostgresWriter(Writer):
    """A writer that tells equal rows apart by their row ids."""

    def _withdraw(self, gone: DuckDBPyRelation, withdrawn: DuckDBPyRelation) -> None:
        only = f"({listed(self.key, 't')}) IN (SELECT {listed(self.key)} FROM {self.sender.stage(gone)} g)"
        pairs = self._pair(self.sender.stage(withdrawn), self.names, only)
        self._delete_paired(pairs, "p.ours IS NOT NULL")

    def _drop_repeats(self, repeats: str) -> None:
        numbered = f"SELECT tableoid, ctid, row_number() OVER (PARTITION BY {listed(self.key)}) AS n FROM {self.table}"
        later = f"(tableoid, ctid) IN (SELECT tableoid, ctid FROM ({numbered}) r WHERE n > 1)"
        self._delete(f"DELETE FROM {self.table} WHERE {later}")

    def _delete_paired(self, pairs: str, condition: str) -> None:
        theirs = "(t.tableoid, t.ctid) = (p.part, p.theirs)"
        self._delete(f"DELETE FROM {self.table} t USING {pairs} p WHERE {theirs} AND {condition}")

    def _match_whole(self) -> None:
        """Keep the rows that are right already. Another engine file numbered the same files in its own way."""
        staged, file_id = self.sender.stage(self.delivery.rows), self.sender.names([FILE_ID])[0]
        renumber = self.delivery.from_files and self.delivery.adopt == "reclaim"
        compared = [name for name in self.names if not (renumber and name == file_id)]
        pairs = self._pair(staged, compared, self.sender.in_portion("t") or "true")
        theirs, names = "(t.tableoid, t.ctid) = (p.part, p.theirs)", listed(self.names)
        self._delete_paired(pairs, f"p.ours IS NULL AND {self.ours('t') or 'true'}")
        if renumber:
            change = f'{quote(file_id)} = s.{quote(file_id)} FROM {pairs} p JOIN {staged} s ON s."#row" = p.ours'
            differs = f"t.{quote(file_id)} IS DISTINCT FROM s.{quote(file_id)}"
            self.sent.rows += self.connection.execute(
                f"UPDATE {self.table} t SET {change} WHERE {theirs} AND {differs}"
            )
        lacking = f'SELECT {names} FROM {staged} s WHERE s."#row" IN (SELECT ours FROM {pairs} WHERE theirs IS NULL)'
        self._write(f"INSERT INTO {self.table} ({names}) {lacking}")
        if self.sent.adopted and not self.delivery.portion:
            self.sent.adopted = self.connection.rows(f"SELECT EXISTS (SELECT FROM {pairs} WHERE ours IS NULL)")[0][0]

    def _pair(self, staged: str, names: Sequence[str], only: str) -> str:
        """Match equal rows one to one, in a temporary table of row ids."""

        def numbered(ids: str, source: str, alias: str) -> str:
            text = row_of(names, alias)
            return f"(SELECT {ids}, {text} AS content, row_number() OVER (PARTITION BY {text}) AS n FROM {source})"

        theirs = numbered("t.tableoid AS part, t.ctid AS theirs", f"{self.table} t WHERE {only}", "t")
        ours = numbered('s."#row" AS ours', f"{staged} s", "s")
        self.connection.execute("DROP TABLE IF EXISTS pg_temp.eltkit_pairs")
        self.connection.execute(
            "CREATE TEMP TABLE eltkit_pairs ON COMMIT DROP AS "
            f"SELECT part, theirs, ours FROM {theirs} a FULL JOIN {ours} b USING (content, n)"
        )
        return "pg_temp.eltkit_pairs"


class PostgresSender(Sender):
    """A sender that copies straight into the table where its columns allow."""

    @cached_property
    def statements(self) -> "Statements":
        statements, others = super().statements, set(self.names()) - set(self.names(self.delivery.key))
        if isinstance(self.table, PostgresTable):
            statements.unchangeable = [name for name in self.table.always_generated if name in others]
        return statements

    def insert(self, rows: DuckDBPyRelation) -> int:
        mappings = self.checked_mappings(rows)
        # COPY passes rules by, and is refused under row security.
        if self.table.intercepts or any(mapping.staged_as for mapping in mappings.values()):
            return self.connection.execute(self.statements.insert(self._stage(rows, mappings)))
        return self.connection.load(self.table.name, self.batches(rows, mappings), ())

    def stage(self, rows: DuckDBPyRelation) -> str:
        staged = super().stage(rows)
        if self.searched and not self.delivery.unique:
            # The table has no index for these. With no statistics, Postgres would hash the table and not the stage.
            self.connection.execute(f"ANALYZE pg_temp.{self.connection.stages[-1]}")
        return staged

    def reading(self, stage: str, mappings: TypeMappings) -> str:
        """With the row ids, as `"#row"`."""
        return f'(SELECT ctid AS "#row", {self.stored_values(mappings)} FROM pg_temp.{stage})'

    def checked_mappings(self, rows: DuckDBPyRelation) -> TypeMappings:
        mappings = super().checked_mappings(rows)
        # The driver would turn an infinite time into a finite one.
        if moments := [column for column in mappings if family(column.type) == "moment"]:
            infinite = rows.aggregate(", ".join(f"bool_or(isinf({quote(name)}))" for name, _ in moments)).fetchall()[0]
            for column in (column for column, found in zip(moments, infinite, strict=True) if found):
                mappings[column] = as_text(mappings[column].limits, self.type_of(column))
        return mappings
