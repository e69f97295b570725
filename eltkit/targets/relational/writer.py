"""Applying one delivery's rows. Rows that stay are updated in place, so the table's own columns survive."""

from collections.abc import Sequence

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql.text import all_of, listed, quote
from eltkit.sql.types import TEXT, Column, is_discrete
from eltkit.targets.base import TableRefusedError
from eltkit.targets.comparing import count_rows
from eltkit.targets.relational.connection import Connection, TableInfo
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.matching import Matcher, matcher_for
from eltkit.targets.relational.sender import Sender

_MOST_SEARCHED = 8


class Writer:
    """Chooses and runs the statements that apply one delivery to its table."""

    def __init__(self, sender: Sender, definition: Definition) -> None:
        self.sender, self.definition, self.sent = sender, definition, definition.sent
        self.connection, self.delivery, self.table = sender.connection, sender.delivery, sender.sql
        self.names, self.key = sender.names(), sender.names(sender.delivery.key)
        self.file_id = sender.dialect.quote(sender.names([FILE_ID])[0])
        if self.delivery.adopt and self.delivery.from_files and self.sent.adopted:
            definition.notes["last_foreign_id"] = last_file_id(self.connection, sender.table)
        if self.delivery.given:
            self.sent.adopted = True
            highest = self.delivery.rows.max(FILE_ID).fetchall()[0][0] if self.delivery.from_files else None
            definition.notes["last_foreign_id"] = max(definition.notes.get("last_foreign_id", 0), highest or 0)
        self.last_foreign_id = definition.notes.get("last_foreign_id", 0)

    def write(self) -> None:
        delivery, has_rows = self.delivery, self.definition.has_rows
        if has_rows and delivery.portion:
            first = f"SELECT 1 FROM {self.sender.covered} own {self.sender.dialect.first_row}"
            has_rows = bool(self.connection.rows(first))
        if has_rows and delivery.unique and not delivery.given:
            if delivery.scope == "delta":
                self._merge_delta()
            else:
                self._merge_whole()
        # Rows that have file ids may be eltkit's own, in a table that has lost its cursor.
        elif has_rows and delivery.scope == "whole" and (delivery.adopt != "beside" or self.last_foreign_id):
            self._match_whole()
        else:
            if has_rows and delivery.scope == "replace":
                # DELETE, since TRUNCATE commits on Redshift and Oracle, and on Postgres shows older readers no rows.
                self._delete(f"DELETE FROM {self.table}")
            elif has_rows and delivery.gone is not None:
                self._delete_groups(delivery.gone)
            self._insert()

    def ours(self, alias: str) -> str | None:
        """True of a row that eltkit surely wrote. None if it wrote them all."""
        if not self.sent.adopted:
            return None
        if not self.delivery.from_files:
            return "1 = 0"
        return f"COALESCE(CAST({alias}.{self.file_id} AS DECIMAL(38,0)), 0) > {self.last_foreign_id}"

    def _insert(self) -> None:
        self.sent.rows += self.sender.insert(self.delivery.rows)

    def _write(self, statement: str) -> None:
        self.sent.rows += self.connection.execute(statement)

    def _delete(self, statement: str) -> int:
        self.sent.deleted += (count := self.connection.execute(statement))
        return count

    def _delete_groups(self, gone: DuckDBPyRelation) -> None:
        withdrawn = self.delivery.withdrawn
        shared_ids = self.delivery.from_files and (gone.min(FILE_ID).fetchall()[0][0] or 0) <= self.last_foreign_id
        if self.sent.adopted and shared_ids and withdrawn is not None:
            self._withdraw(gone, withdrawn)
            return
        # A database joins quickly only where no value is NULL, so the keys go in lots that lack the same columns.
        tests = {name: self._is_filled(name) for name in self.delivery.key}
        for pattern in gone.project(", ".join(tests.values())).distinct().fetchall():
            filled = dict(zip(tests, pattern, strict=True))
            lot = gone.filter(all_of(f"({tests[name]}) = {own}" for name, own in filled.items()))
            self._delete_alike(lot, [n for n in filled if filled[n]], [n for n in filled if not filled[n]])

    def _is_filled(self, name: str) -> str:
        """A test of the engine's column. Oracle takes empty text for NULL."""
        is_text = self.delivery.column(name, "the key").type == TEXT
        return f"coalesce({quote(name)} <> '', false)" if is_text else f"{quote(name)} IS NOT NULL"

    def _delete_alike(self, rows: DuckDBPyRelation, filled: Sequence[str], others: Sequence[str]) -> int:
        """Delete the rows that equal one of these in the `filled` columns, and in the `others`, which may be NULL."""
        sender = self.sender
        sender.searched, before = filled[:_MOST_SEARCHED], sender.searched
        staged, sender.searched = sender.stage(rows), before
        return self._delete(
            sender.statements.delete_matching(staged, sender.names(filled), nulls_match=sender.names(others))
        )

    def _withdraw(self, gone: DuckDBPyRelation, withdrawn: DuckDBPyRelation) -> None:
        """Adopted rows have these file ids too, so eltkit's are picked out by their content."""
        key, columns = list(self.delivery.key), self.delivery.columns
        plain = [column.name for column in columns if column.name in key or self._can_be_indexed(column)]
        found = withdrawn.aggregate(", ".join(f"bool_and({self._is_filled(name)})" for name in plain)).fetchall()[0]
        filled = [*key, *(name for name, is_filled in zip(plain, found, strict=True) if is_filled and name not in key)]
        others = [name for name, _ in columns if name not in key]
        if self._delete_alike(withdrawn, filled[:_MOST_SEARCHED], others) > count_rows(withdrawn):
            raise TableRefusedError(
                "rows that must go can't be told from adopted rows with the same values and file_id. "
                f"Set file_id to NULL in the adopted rows of {self.table}."
            )

    def _can_be_indexed(self, column: Column) -> bool:
        """A DBA may keep text in a column of another kind, such as JSON."""
        is_plain = column.type != TEXT or self.sender.dialect.made_for(TEXT, self.sender.type_of(column))
        return is_plain and is_discrete(column.type)

    def _merge_delta(self) -> None:
        gone = self.delivery.gone
        # Keys that are new in the engine are new here too, unless somebody has added one. The index would tell.
        only_new = gone is None and self.definition.indexed and not self.sent.adopted
        # An index takes keys fastest in their order. A trigger or a foreign key may need the rows in the file's.
        table = self.sender.table
        self.sender.order = self.delivery.key if only_new and not (table.referenced or table.intercepts) else ()
        if only_new and self.connection.attempt(self._insert, "duplicate"):
            return
        if gone is not None and gone.limit(1).fetchall():
            self._delete(self.sender.statements.delete_matching(self.sender.stage(gone), self.key))
        self._upsert(self.sender.stage(self.delivery.rows))

    def _merge_whole(self) -> None:
        key = listed(self.delivery.key)
        counted = self.delivery.rows.aggregate(f"concat_ws(', ', {key}), count(*) AS n", key)
        for found, _ in counted.filter("n > 1").limit(1).fetchall():
            raise TableRefusedError(
                f"a hook has left two rows with the key {found} in the engine. "
                "Delete one of them with eltkit run-operation --sql."
            )
        statements, staged = self.sender.statements, self.sender.stage(self.delivery.rows)
        self._delete(statements.delete_missing(staged, self.ours(statements.deleted)))
        if not self.definition.indexed:
            repeats = statements.repeated_keys(self.table)
            if self.sent.adopted:
                first = f"{repeats} {self.sender.dialect.first_row}"
                self._refuse_if(first, "has two rows with the key", "Delete one of them.")
            else:
                self._drop_repeats(repeats)
        self._upsert(staged)
        if self.sent.adopted:
            self.sent.adopted = bool(self.connection.rows(statements.first_missing(staged)))

    def _drop_repeats(self, repeats: str) -> None:
        """Every copy goes, and the upsert brings one back."""
        self._delete(self.sender.statements.delete_matching(f"({repeats})", self.key))

    def _upsert(self, staged: str) -> None:
        statements = self.sender.statements
        if self.sent.adopted and (identity := self.sender.names(self.delivery.identity)):
            key = self.sender.dialect.listed(self.key)
            remedy = (
                f"Give the adopted rows other ids: UPDATE {self.table} SET {key} = -{key} WHERE <the adopted rows>;"
            )
            self._refuse_if(statements.first_clash(staged, identity), "has another key's history under", remedy)
        # Under a unique index, each row that is updated accounts for one that was staged.
        self.sent.rows += (updated := self._update(staged))
        if updated != self.sender.last_staged or not self.definition.indexed:
            self._write(statements.insert(staged, only_new=True))

    def _update(self, staged: str) -> int:
        statements = self.sender.statements
        for name in statements.unchangeable:
            change = f"ALTER COLUMN {self.sender.dialect.quote(name)} SET GENERATED BY DEFAULT"
            remedy = f"To allow that, run in the target: ALTER TABLE {self.table} {change};"
            problem = f"always generates its column {name}, which would have to change for"
            self._refuse_if(statements.first_clash(staged, [name]), problem, remedy)
        return self.connection.execute(update) if (update := statements.update(staged)) else 0

    def _refuse_if(self, query: str, problem: str, advice: str) -> None:
        for found in self.connection.rows(query):
            shown = ", ".join(f"{name}={value}" for name, value in zip(self.key, found, strict=True))
            raise TableRefusedError(f"the table {problem} {shown}. {advice}")

    def _match_whole(self) -> None:
        """With no row ids, a file that has a wrong row is written again whole. The other files' rows stay."""
        matcher, statements = matcher_for(self.sender), self.sender.statements
        if self.delivery.from_files and self.delivery.adopt == "reclaim":
            self._reclaim_files(matcher)
            return
        ours = self.ours(statements.deleted)
        if self.delivery.from_files:
            wrong = self._of_files(matcher.surplus(any_file=False), "IN")
            self._delete(statements.delete(f"{wrong} AND {ours}" if ours else wrong))
        elif not ours and matcher.has_surplus():
            self._delete(statements.delete())
        self.sent.rows += matcher.insert(only_lacking=True)
        if self.sent.adopted and not self.delivery.portion:
            self.sent.adopted = matcher.has_surplus()

    def _reclaim_files(self, matcher: Matcher) -> None:
        """Another engine file numbered the same files in its own way. Those that this one has too are replaced."""
        lacking = matcher.count_lacking()
        matched = self._delete(self.sender.statements.delete(self._of_files(matcher.surplus(any_file=True), "NOT IN")))
        if matched + lacking != count_rows(self.delivery.rows):
            raise TableRefusedError(
                "some of its files match the engine's only in part, so their rows can't be told apart. "
                f"Load every archived file, or delete the rows of those files from {self.table}, then adopt again."
            )
        self.sent.adopted = self.connection.has_rows(self.sender.table.name)
        self.sent.rows += matcher.insert(only_lacking=False)

    def _of_files(self, rows: str, operator: str) -> str:
        own = f"COALESCE({self.sender.statements.deleted}.{self.file_id}, 0)"
        return f"{own} {operator} (SELECT COALESCE({self.file_id}, 0) FROM ({rows}) uneven)"


class QueryWriter(Writer):
    """Fills a table from a query that runs in the target itself, so that its rows never travel."""

    def write(self) -> None:
        query, sender, statements = self.delivery.query, self.sender, self.sender.statements
        assert query
        mappings = sender.mappings([name for name, _ in self.delivery.columns])
        # Staged first, since the query may read the very table that it is to change.
        stage, names = sender.empty_stage(mappings), sender.dialect.listed(self.names)
        self.connection.execute(f"INSERT INTO {sender.dialect.quote(stage)} ({names})\n{query.sql}")
        staged = (
            self._with_sound_keys(sender.dialect.quote(stage)) if self.delivery.unique else sender.dialect.quote(stage)
        )
        if self.definition.has_rows and query.deletes_missing:
            self._delete(statements.delete_missing(staged, None) if self.delivery.unique else statements.delete())
        elif self.definition.has_rows and self.key and not self.delivery.unique:
            self._delete(statements.delete_matching(staged, self.key))
        if self.delivery.unique and self.definition.has_rows and query.updates:
            self.sent.updated = self._update(staged)
        only_new = self.delivery.unique and self.definition.has_rows
        self.sent.rows = self.sent.updated + self.connection.execute(statements.insert(staged, only_new=only_new))

    def _with_sound_keys(self, stage: str) -> str:
        """As in the engine: no NULL in a key, no key with two different rows, and exact repeats count once."""
        dialect, statements = self.sender.dialect, self.sender.statements
        for name in self.key:
            if self.connection.rows(f"SELECT 1 FROM {stage} WHERE {dialect.quote(name)} IS NULL {dialect.first_row}"):
                raise TableRefusedError(f"it has rows with a NULL {name}, which is in its unique_key.")
        if not self.connection.rows(f"{statements.repeated_keys(stage)} {dialect.first_row}"):
            return stage
        distinct = f"({statements.distinct(stage)})"
        repeats = f"{statements.repeated_keys(distinct)} {dialect.first_row}"
        self._refuse_if(repeats, "would have different rows with the duplicate key", "Make the query give one.")
        return distinct


def last_file_id(connection: Connection, table: TableInfo) -> int:
    """The highest `file_id` in a table, or 0."""
    if not (column := table.column(FILE_ID)):
        return 0
    dialect = connection.dialect
    highest = f"COALESCE(MAX(CAST({dialect.quote(column)} AS DECIMAL(38,0))), 0)"
    return max(int(connection.rows(f"SELECT {highest} FROM {dialect.qualified(table.name)}")[0][0]), 0)


def clear_lost_columns(sender: Sender, definition: Definition) -> None:
    """Empty the columns that the engine's table has lost. They are not dropped, since others' views may name them.

    Rows that eltkit did not write keep their values. In an adopted table, its own rows are known by their keys.
    """
    delivery, dialect = definition.delivery, sender.dialect
    if not definition.lost or not definition.has_rows or (delivery.scope == "replace" and not delivery.unique):
        return
    columns = [dialect.quote(name) for name in definition.lost]
    condition = " OR ".join(f"{column} IS NOT NULL" for column in columns)
    if definition.sent.adopted:
        names = list(delivery.key) or [name for name, _ in delivery.columns]
        keys = sender.stage(delivery.everything.project(listed(names)).distinct())
        types = {dialect.quote(name): sender.table.columns[name] for name in sender.names(names)}
        same = " AND ".join(dialect.same(f"own.{name}", f"{sender.sql}.{name}", type) for name, type in types.items())
        condition = f"({condition}) AND EXISTS (SELECT 1 FROM {keys} own WHERE {same})"
    emptied = ", ".join(f"{column} = NULL" for column in columns)
    sender.connection.execute(f"UPDATE {sender.sql} SET {emptied} WHERE {condition}")
