"""What a query reads, by DuckDB's own parser: its tables, and whether it can differ while they stay the same."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.text import literal

# DuckDB's own marks don't tell these from, say, year(), which depends only on the time zone.
_OF_THE_MOMENT = re.compile(
    r"now|today|ago|(get_)?current_(date|time|timestamp|localtime|localtimestamp|setting|query)|localtime(stamp)?"
    r"|transaction_timestamp|txid_current|getvariable|getenv|pg_\w+"
)
_WITHOUT_BRACKETS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_GENERATORS = ("range", "generate_series", "unnest", "json_each", "json_tree", "repeat", "repeat_row")
# The parser's names for syntax, which the catalog doesn't list; and error(), which is only marked as volatile.
_HARMLESS = ("unnest", "unlist", "error", "count_star", "if", "ifnull", "coalesce", "date", "struct_pack", "row")


@dataclass
class QueryDependencies:
    """Each table is the parts of its name. `unsteady` names what makes the result differ from run to run."""

    tables: list[list[str]] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    unsteady: str | None = None

    @property
    def names(self) -> list[TableName]:
        return [TableName(".".join(path[:-1]) or "main", path[-1]) for path in self.tables]


class QueryAnalyzer:
    """`steady` has the functions that are known to give the same result each time."""

    def __init__(self, steady: Collection[str] = ()) -> None:
        self.steady, self._listed = {*_HARMLESS, *steady}, False
        self._parsed: dict[str, str] = {}

    def parse(self, engine: Engine, queries: Collection[str]) -> None:
        """Ahead of their surveys. One statement for them all costs a tenth of one for each."""
        if rows := "), (".join(map(literal, queries)):
            self._parsed.update(engine.rows(f"SELECT sql, {_tree('sql')} FROM (VALUES ({rows})) AS given(sql)"))

    def survey(self, engine: Engine, sql: str) -> QueryDependencies:
        if (text := self._parsed.pop(sql, None)) is None:
            text = engine.value(f"SELECT {_tree(literal(sql))}")
        found = QueryDependencies()
        try:
            tree = json.loads(text)
            _walk(tree, frozenset(), found)
        except RecursionError:
            tree = {"error": True}
        if tree["error"] or not tree.get("statements"):
            return QueryDependencies(unsteady="SQL whose inputs can't be worked out, such as a PIVOT without IN")
        if not found.unsteady and not self.steady.issuperset(found.functions):
            if not self._listed:
                self.steady.update(_steady_functions(engine))
                self._listed = True
            found.unsteady = next((f"{name}()" for name in found.functions if name not in self.steady), None)
        return found


def _tree(sql: str) -> str:
    return f"json_serialize_sql({sql}, skip_null := true, skip_empty := true)"


def _steady_functions(engine: Engine) -> list[str]:
    steady = "bool_and(internal AND stability IS DISTINCT FROM 'VOLATILE')"
    return [name for (name,) in engine.rows(f"SELECT function_name FROM duckdb_functions() GROUP BY 1 HAVING {steady}")]


def _walk(node: Any, ctes: frozenset[str], found: QueryDependencies) -> None:
    if isinstance(node, list):
        for item in node:
            _walk(item, ctes, found)
    elif isinstance(node, dict):
        for cte in node.get("cte_map", {}).get("map", ()):
            _walk(cte["value"], ctes, found)
            ctes |= {cte["key"].lower()}
        if node.get("type") == "RECURSIVE_CTE_NODE":
            ctes |= {node["cte_name"].lower()}
        _note(node, ctes, found)
        for key, value in node.items():
            if key == "function" and node.get("type") == "TABLE_FUNCTION":
                _walk(value.get("arguments"), ctes, found)
            elif key != "cte_map" and isinstance(value, list | dict):
                _walk(value, ctes, found)


def _note(node: Mapping[str, Any], ctes: frozenset[str], found: QueryDependencies) -> None:
    kind = node.get("type")
    if "sample" in node:
        found.unsteady = "a random sample"
    if kind == "BASE_TABLE":
        path = [part.lower() for part in node["qualified_name"]["path"]]
        if path not in found.tables and (len(path) > 1 or path[0] not in ctes):
            found.tables.append(path)
    elif kind == "SHOW_REF":
        found.unsteady = "the catalog"
    elif kind == "TABLE_FUNCTION":
        if (name := node["function"].get("function_name", "").lower()) not in _GENERATORS:
            found.unsteady = f"{name}()"
    elif kind == "COLUMN_REF" and node["column_names"][0].lower() in _WITHOUT_BRACKETS:
        found.unsteady = node["column_names"][0].lower()
    elif name := node.get("function_name", "").lower():
        if _OF_THE_MOMENT.fullmatch(name) or (name == "age" and len(node.get("arguments", ())) < 2):
            found.unsteady = f"{name}()"
        elif name not in found.functions and not node.get("is_operator") and kind in ("FUNCTION", "WINDOW_AGGREGATE"):
            found.functions.append(name)
