"""Having a query read other rows in place of a table's. Only the table's name changes in its text."""

from collections.abc import Mapping
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from eltkit.project.names import TableName
from eltkit.sql.analysis.dependencies import table_references
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.text import quote


@dataclass(frozen=True)
class _Mention:
    """A table's name at `sql[start:end]`, with the alias that its stand-in needs, if it has none."""

    id: str
    start: int
    end: int
    alias: str


class Substitution:
    """Rewrites queries and the `views` behind them, whose SQL is given by id. It makes temporary views to do so."""

    def __init__(self, connection: DuckDBPyConnection, views: Mapping[str, str]) -> None:
        self.connection, self.views = connection, views
        self._mentions: dict[str, list[_Mention]] = {}
        self._made: list[str] = []

    def reading(self, sql: str, rows: Mapping[str, str]) -> str:
        """The query with each table in `rows` replaced by the query given for it."""
        # A view has a scope of its own, in which no CTE of the query can hide a table.
        return self._rewritten(sql, {id: self._view(query) for id, query in rows.items()})

    def close(self) -> None:
        if self._made:
            self.connection.execute("; ".join(f"DROP VIEW {name}" for name in self._made))
            self._made = []

    def _view(self, query: str) -> str:
        self._made.append(name := f'temp."#stand-in {len(self._made)}"')
        self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")
        return name

    def _rewritten(self, sql: str, names: dict[str, str]) -> str:
        if sql not in self._mentions:
            self._mentions[sql] = _mentions(self.connection, sql)
        for mention in self._mentions[sql]:
            if mention.id in self.views and mention.id not in names:
                inner = self._rewritten(self.views[mention.id], names)
                names[mention.id] = "" if inner == self.views[mention.id] else self._view(inner)
            if name := names.get(mention.id):
                sql = f"{sql[: mention.start]}{name}{mention.alias}{sql[mention.end :]}"
        return sql


def _mentions(connection: DuckDBPyConnection, sql: str) -> list[_Mention]:
    """From the last to the first. Raises ValueError for a name that is not where the parser says."""
    tokens, encoded, found = tokenize(sql), sql.encode(), set()
    starts = {token.start: at for at, token in enumerate(tokens)}
    for node in table_references(connection, sql):
        path = node["qualified_name"]["path"]
        # The parser counts bytes.
        at = starts.get(len(encoded[: node.get("query_location")].decode(errors="replace")), len(tokens))
        if node.get("alias") and [token.text for token in tokens[at + 1 : at + 2]] == [":"]:
            at += 2
        written = tokens[at : at + 2 * len(path) - 1]
        spelt = [token.text.lower() for token in written[::2]]
        if len(spelt) != len(path) or any(
            text not in (part.lower(), quote(part.lower())) for text, part in zip(spelt, path, strict=True)
        ):
            raise ValueError(f"the name {path[-1]} can't be found in the query's text")
        id = TableName(".".join(path[:-1]) or "main", path[-1]).id
        found.add(_Mention(id, written[0].start, written[-1].end, "" if node.get("alias") else f" {quote(path[-1])}"))
    return sorted(found, key=lambda mention: -mention.start)
