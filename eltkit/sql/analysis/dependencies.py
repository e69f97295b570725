"""What a query's result depends on, by DuckDB's own parser: its tables, and anything volatile in it."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from duckdb import DuckDBPyConnection

from eltkit.project.names import TableName
from eltkit.sql.analysis.file_reads import DATED_READERS, paths_read
from eltkit.sql.text import literal

# DuckDB's own stability flags don't tell these from, say, year(), which depends only on the time zone.
OF_THE_MOMENT = re.compile(
    r"now|today|ago|(get_)?current_(date|time|timestamp|localtime|localtimestamp|setting|query)|localtime(stamp)?"
    r"|transaction_timestamp|txid_current|getvariable|getenv|pg_\w+"
)
_WITHOUT_BRACKETS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_GENERATORS = ("range", "generate_series", "unnest", "json_each", "json_tree", "repeat", "repeat_row")
# The parser's names for syntax, which the catalog doesn't list; and error(), which is only marked as volatile.
_HARMLESS = ("unnest", "unlist", "error", "count_star", "if", "ifnull", "coalesce", "date", "struct_pack", "row")


@dataclass
class QueryDependencies:
    """The tables, functions and files that a query uses.

    Each table is given as the parts of its name, as they are written, since DuckDB may take them for a file's.
    `files` has the function that reads each path or pattern.
    `volatile` names what can make the result differ while the tables stay the same, such as `now()`.
    """

    tables: list[list[str]] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    volatile: str | None = None
    files: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[TableName]:
        return [TableName(".".join(path[:-1]) or "main", path[-1]) for path in self.tables]


@dataclass(frozen=True)
class Locality:
    """Which partitions of a query's result an input row can reach, by the id of the input table.

    `keys` has SQL over one input row for each partition that it can reach. `reasons` says why a table's rows can reach
    any partition. `fingerprint` is of the query and columns that this was worked out for.
    """

    keys: dict[str, list[str]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    fingerprint: str | None = None


@dataclass(frozen=True)
class PartitionKeys:
    """The `Locality` of all the columns by which a query's result can be partitioned, by the id of the input table.

    `keys` has, for each such column, SQL over one input row for each of its values that the row can reach.
    """

    keys: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    fingerprint: str | None = None


class QueryAnalyzer:
    """Finds the dependencies of queries. `deterministic` has the functions that are known not to be volatile."""

    def __init__(self, deterministic: Collection[str] = ()) -> None:
        self.deterministic, self._listed = {*_HARMLESS, *deterministic}, False
        self._parsed: dict[str, str] = {}

    def parse(self, connection: DuckDBPyConnection, queries: Collection[str]) -> None:
        """Parse queries ahead of `analyze`. One statement for them all costs a tenth of one for each."""
        if rows := "), (".join(map(literal, queries)):
            trees = connection.execute(f"SELECT sql, {_tree('sql')} FROM (VALUES ({rows})) AS given(sql)")
            self._parsed.update(trees.fetchall())

    def analyze(self, connection: DuckDBPyConnection, sql: str) -> QueryDependencies:
        if (text := self._parsed.pop(sql, None)) is None:
            text = connection.execute(f"SELECT {_tree(literal(sql))}").fetchall()[0][0]
        found = QueryDependencies()
        try:
            tree = json.loads(text)
            _walk(tree, frozenset(), lambda node, ctes: _note(node, ctes, found))
        except RecursionError:
            tree = {"error": True}
        if tree["error"] or not tree.get("statements"):
            return QueryDependencies(volatile="SQL whose inputs can't be worked out, such as a PIVOT without IN")
        if not found.volatile and not self.deterministic.issuperset(found.functions):
            if not self._listed:
                self.deterministic.update(_deterministic_functions(connection))
                self._listed = True
            found.volatile = next((f"{name}()" for name in found.functions if name not in self.deterministic), None)
        return found


def table_references(connection: DuckDBPyConnection, sql: str) -> list[Mapping[str, Any]]:
    """The parser's node for each place where a query names a table or a view."""
    found: list[Mapping[str, Any]] = []
    tree = json.loads(connection.execute(f"SELECT {_tree(literal(sql))}").fetchall()[0][0])
    _walk(tree, frozenset(), lambda node, ctes: found.append(node) if _names_table(node, ctes) else None)
    return found


def _names_table(node: Mapping[str, Any], ctes: frozenset[str]) -> bool:
    if node.get("type") != "BASE_TABLE":
        return False
    path = node["qualified_name"]["path"]
    return len(path) > 1 or path[0].lower() not in ctes


def _tree(sql: str) -> str:
    return f"json_serialize_sql({sql}, skip_null := true, skip_empty := true)"


def _deterministic_functions(connection: DuckDBPyConnection) -> list[str]:
    deterministic = "bool_and(internal AND stability IS DISTINCT FROM 'VOLATILE')"
    found = connection.execute(f"SELECT function_name FROM duckdb_functions() GROUP BY 1 HAVING {deterministic}")
    return [name for (name,) in found.fetchall()]


def _walk(node: Any, ctes: frozenset[str], visit: Callable[[Mapping[str, Any], frozenset[str]], None]) -> None:
    if isinstance(node, list):
        for item in node:
            _walk(item, ctes, visit)
    elif isinstance(node, dict):
        for cte in node.get("cte_map", {}).get("map", ()):
            _walk(cte["value"], ctes, visit)
            ctes |= {cte["key"].lower()}
        if node.get("type") == "RECURSIVE_CTE_NODE":
            ctes |= {node["cte_name"].lower()}
        visit(node, ctes)
        for key, value in node.items():
            if key == "function" and node.get("type") == "TABLE_FUNCTION":
                _walk(value.get("arguments"), ctes, visit)
            elif key != "cte_map" and isinstance(value, list | dict):
                _walk(value, ctes, visit)


def _note(node: Mapping[str, Any], ctes: frozenset[str], found: QueryDependencies) -> None:
    kind = node.get("type")
    if "sample" in node:
        found.volatile = "a random sample"
    if kind == "BASE_TABLE":
        path = node["qualified_name"]["path"]
        if path not in found.tables and _names_table(node, ctes):
            found.tables.append(path)
    elif kind == "SHOW_REF":
        found.volatile = "the catalog"
    elif kind == "TABLE_FUNCTION":
        name = node["function"].get("function_name", "").lower()
        if paths := paths_read(node["function"]):
            found.files |= {path: name for path in paths if found.files.get(path) not in DATED_READERS}
        elif name not in _GENERATORS:
            found.volatile = f"{name}()"
    elif kind == "COLUMN_REF" and node["column_names"][0].lower() in _WITHOUT_BRACKETS:
        found.volatile = node["column_names"][0].lower()
    elif name := node.get("function_name", "").lower():
        if OF_THE_MOMENT.fullmatch(name) or (name == "age" and len(node.get("arguments", ())) < 2):
            found.volatile = f"{name}()"
        elif name not in found.functions and not node.get("is_operator") and kind in ("FUNCTION", "WINDOW_AGGREGATE"):
            found.functions.append(name)
