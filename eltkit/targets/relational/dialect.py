"""How one database differs from another. Pure: names and types in, SQL out. The defaults are the standard's."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cached_property
from typing import ClassVar

from eltkit.errors import TargetError
from eltkit.project.names import TableName
from eltkit.sql import text
from eltkit.sql.types import TEXT
from eltkit.targets.base import Delivery, TableRefusedError
from eltkit.targets.fitting import ColumnLimits
from eltkit.targets.model_runner import OPAQUE, QueryDialect

# The `back` of a column whose bytes are read as text, in which every byte is escaped.
BLOB_FROM_TEXT = "coalesce(TRY_CAST({0} AS BLOB), encode({0}::VARCHAR))"
_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)


@dataclass(frozen=True)
class TypeMapping:
    """How values reach a column, and come back. In each template, `{0}` stands for the value.

    The engine applies `send`. If the stage's column is `staged_as` another type, the target then applies `store`.
    To compare, the target applies `fetch` and the engine `back`. A value is `normalized` if that can't undo what the
    target does to it.
    """

    limits: ColumnLimits
    send: str = "{0}"
    staged_as: str | None = None
    store: str = "{0}"
    fetch: str = "{0}"
    back: str = "{0}"
    normalized: bool = False


@dataclass(frozen=True)
class Size:
    """The length of a column's longest value. `declared` is a controlfile's limit on its characters."""

    characters: int = 0
    octets: int = 0
    declared: int | None = None


class Dialect(QueryDialect):
    """One database's names, column types and DDL. It needs no connection."""

    longest_name: int
    # Where text columns have a size, so that values must be measured: the most, in bytes.
    longest_text: ClassVar[int] = 0
    # Whether a change of type is so costly that it waits until some value needs it.
    retypes_late: ClassVar[bool] = False
    indexes: ClassVar[bool] = True
    # Whether a column keeps its type for as long as it is in an index.
    index_stops_retyping: ClassVar[bool] = False
    has_users: ClassVar[bool] = True
    # Whether the catalog gives each table an identity.
    tells_tables_apart: ClassVar[bool] = False
    delete_alias: ClassVar[bool] = True
    # DELETE ... USING and UPDATE ... FROM. Without them: EXISTS and MERGE.
    joins_in_changes: ClassVar[bool] = True
    cursor_table = "_eltkit_cursors"
    cursor_columns: str
    cursor_options: ClassVar[str] = ""
    # The most characters of a cursor's details that one row holds.
    cursor_piece: ClassVar[int] = 1 << 30
    begin: ClassVar[str] = "BEGIN"
    now: ClassVar[str] = "CURRENT_TIMESTAMP"
    add_column: ClassVar[str] = "ALTER TABLE {table} ADD COLUMN {column} {type}"
    resize_column: ClassVar[str] = "ALTER TABLE {table} ALTER COLUMN {column} TYPE {type}"
    create_schema: ClassVar[str] = "CREATE SCHEMA {name}"
    drop_table: ClassVar[str] = "DROP TABLE {table}"
    drop_index: ClassVar[str] = "DROP INDEX {qualified}"
    savepoint: ClassVar[str] = "SAVEPOINT attempt"
    rollback_to_savepoint: ClassVar[str] = "ROLLBACK TO SAVEPOINT attempt"
    stage_prefix: ClassVar[str] = "eltkit_stage_"
    create_stage: ClassVar[str]
    drop_stage: ClassVar[str] = ""
    row_after = "LIMIT 1 OFFSET {count}"
    # What lets an INSERT give a value to an identity column.
    overriding: ClassVar[str] = ""
    # The words that start a statement which would end the transaction.
    committing: ClassVar[tuple[str, ...]] = ("COMMIT", "ROLLBACK", "ABORT", "END", "BEGIN", "START", "VACUUM")

    @property
    def sqlglot_name(self) -> str:
        """The dialect that sqlglot uses to write the load statements and to split scripts."""
        return self.name

    def split(self, script: str) -> Iterator[str]:
        """A script's statements, without the comments before each."""
        # Only now, since sqlglot is slow to import.
        import sqlglot

        try:
            tokens = sqlglot.tokenize(script, read=self.sqlglot_name)
        except sqlglot.errors.SqlglotError:
            raise TargetError("its SQL has a quote or a comment that is not closed.") from None
        start = 0
        for end in [*(token.start for token in tokens if token.token_type == sqlglot.TokenType.SEMICOLON), len(script)]:
            if self.starts_block(rest := _COMMENTS.sub("", script[start:], count=1)):
                yield rest.strip()
                return
            if statement := _COMMENTS.sub("", script[start:end], count=1).strip():
                yield statement
            start = end + 1

    def starts_block(self, sql: str) -> bool:
        """Whether the rest of a script is one statement, whatever semicolons it has."""
        return False

    def ends_transaction(self, statement: str) -> bool:
        words = statement.upper().split()
        return words[0] in self.committing and words[:2] != ["ROLLBACK", "TO"]

    def literal(self, value: object) -> str:
        return text.literal(value)

    def typed_literal(self, value: object) -> str:
        """A cursor's value. A time says that it is one, since a plain text may be read by the session's date format."""
        if isinstance(value, datetime):
            return f"TIMESTAMP '{value.astimezone(UTC) if value.tzinfo else value}'"
        if isinstance(value, date):
            return f"DATE '{value}'"
        return str(value) if isinstance(value, int | Decimal) else self.literal(value)

    def renaming_table(self, table: TableName, name: str) -> str:
        return f"ALTER TABLE {self.qualified(table)} RENAME TO {self.quote(name)}"

    def renaming_column(self, table: str, column: str, name: str) -> str:
        """`table` and `column` are SQL, and the new `name` is plain."""
        return f"ALTER TABLE {table} RENAME COLUMN {column} TO {self.quote(name)}"

    def indexing(self, beside: TableName, name: str, table: str, key: str) -> str:
        """The statement that makes a unique index. `table` and `key` are SQL."""
        return f"CREATE UNIQUE INDEX {self.quote(name)} ON {table} ({key})"

    @cached_property
    def restated(self) -> dict[tuple[str, str], str]:
        """What a column would lose by a change of type that left it out, such as NOT NULL, by its table's and its SQL.

        The catalog fills it in, where the database is like that.
        """
        return {}

    def resizing(self, table: str, column: str, column_type: str) -> str:
        """The statement that gives a column another type, in place."""
        statement = self.resize_column.format(table=table, column=column, type=column_type)
        return statement + self.restated.get((table, column), "")

    def check_name(self, name: str) -> None:
        if len(self.fold(name).encode()) > self.longest_name:
            raise TableRefusedError(
                f'{self.title} would shorten the name "{name}" to {self.longest_name} bytes. Use a shorter one.'
            )

    def role(self, name: str) -> str:
        return "PUBLIC" if name.lower() == "public" else self.quote(self.fold(name.strip('"')))

    def table_options(self, delivery: Delivery) -> str:
        """What follows the columns in CREATE TABLE."""
        return ""

    @abstractmethod
    def column_type_for(self, type: str, size: Size | None = None) -> str:
        """The column for an engine's type, as the catalog spells it. With no size, text gets the most room."""

    def engine_type(self, column_type: str) -> str:
        """The engine's type that behaves as a column does. Padded text, for one, has none."""
        mapping = self.mapping_for(TEXT, column_type)
        odd = not self.comparable(column_type) or re.match(r"character\(|bpchar|json|N?CHAR", column_type)
        return mapping.limits.type if mapping and not odd else OPAQUE

    def made_for(self, type: str, column_type: str) -> bool:
        """Whether a column is what `column_type_for` gives for the type, at any size."""
        return self.column_type_for(type) == column_type

    def outgrown(self, column_type: str, size: Size) -> bool:
        """Whether a text column is too short, and could be made long enough."""
        return False

    @abstractmethod
    def mapping_for(self, type: str, column_type: str) -> TypeMapping | None:
        """How values of the engine's `type` reach a column. None if nothing can show that they arrive exactly."""

    @abstractmethod
    def retyping(self, table: str, column: str, old: str, new: str, column_type: str, *, empty: bool) -> list[str]:
        """Statements that take a column from one engine type to another. Empty if that can't be done safely."""

    @abstractmethod
    def remedy(self, table: str, column: str, column_type: str, type: str, size: Size | None) -> str:
        """What a DBA can run to make a column hold the engine's values. Empty if nothing would."""

    def same(self, left: str, right: str, column_type: str) -> str:
        """Equality of two values that are not NULL."""
        pairs = zip(self.grouped(left, column_type), self.grouped(right, column_type), strict=True)
        return " AND ".join(f"{one} = {other}" for one, other in pairs)

    def grouped(self, value: str, column_type: str) -> list[str]:
        """What to group by, so that only equal values fall together."""
        return [value]

    def differ(self, pairs: Sequence[tuple[str, str, str]]) -> str:
        """Whether any of these (left, right, column type) differ, where NULL equals NULL."""
        return " OR ".join(
            f"NOT ({self.same(left, right, type)}) OR ({left} IS NULL AND {right} IS NOT NULL) "
            f"OR ({left} IS NOT NULL AND {right} IS NULL)"
            for left, right, type in pairs
        )

    def comparable(self, column_type: str) -> bool:
        """Whether rows can be grouped by such a column."""
        return True

    def swapping(self, table: str, column: str, type: str, value: str) -> list[str]:
        """Put a new column in the place of one whose type can't be altered."""
        new = self.quote(self.fold("eltkit_new"))
        return [
            self.add_column.format(table=table, column=new, type=type),
            f"UPDATE {table} SET {new} = {value}",
            f"ALTER TABLE {table} DROP COLUMN {column}",
            f"ALTER TABLE {table} RENAME COLUMN {new} TO {column}",
        ]


def rounded_size(needed: int, least: int, most: int) -> int:
    """A power of two, so that a column is seldom widened."""
    return min(max(least, 1 << max(needed - 1, 0).bit_length()), most)
