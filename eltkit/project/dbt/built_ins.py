"""The functions and objects of dbt's that depend on the rendering, such as `ref`, `var`, `config` and `run_query`."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eltkit.errors import SourceLocation, suggest
from eltkit.project.dbt.adapter import Adapter, Relations, public_part, response
from eltkit.project.dbt.helpers import HELPERS, fail
from eltkit.project.dbt.objects import Package, QueryResult, Record, Relation, RelationColumn
from eltkit.project.dbt.rendering import Rendering
from eltkit.project.dbt.scope import PREFIXES
from eltkit.project.jinja_text import rendered
from eltkit.project.profiles import env_var

_UNSET = object()
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def _ref(names: Rendering, *parts: str, v: object = None, version: object = None) -> Relation:
    """A package's model is known as `package.name` where an earlier one has taken its name."""
    scope, version = names.scope, v if version is None else version
    if not 0 < len(parts) <= 2:
        raise ValueError("ref takes the name of a model, which may follow the name of its package.")
    *package, name = map(str, parts)
    if package and package[0] not in scope.packages:
        names.missing.append(name)
        raise ValueError(f'there is no package "{package[0]}".{scope.advice or suggest(package[0], scope.packages)}')
    if not package and scope.flags.get("require_ref_searches_node_package_before_root"):
        package = [names.own_package]
    tries = [*(f"{owner}.{name}" for owner in package), name]
    tries = [scope.latest.get(one, one) if version is None else f"{one}.v{version}" for one in tries]
    if not (found := next((one for one in tries if one in scope.nodes), None)):
        names.missing.append(tries[-1])
        raise ValueError(f'there is no model or feed "{tries[-1]}".{suggest(tries[-1], scope.nodes)}{scope.advice}')
    names.refs.append(found)
    return names.ref(found)


def _source(names: Rendering, source_name: str, table_name: str) -> Relation:
    if (key := f"{source_name}.{table_name}") not in names.scope.sources:
        names.missing.append(key)
        raise ValueError(f"no YAML file in models/ declares the source {key}.{suggest(key, names.scope.sources)}")
    names.sources.append(names.scope.sources[key])
    return names.source(names.scope.sources[key])


class _Var:
    """dbt's `var`."""

    def __init__(self, names: Rendering) -> None:
        self._names = names
        self._given = {**names.scope.package_vars.get(names.own_package, names.scope.vars)}
        self._given |= names.overrides.get("vars", {})

    def has_var(self, var_name: str) -> bool:
        return var_name in self._given

    def __call__(self, var_name: str, default: object = _UNSET) -> object:
        if self.has_var(var_name):
            return rendered(self._given[var_name], self._names, SourceLocation(f"var {var_name}"))
        if default is not _UNSET:
            return default
        problem = f'the var "{var_name}" has no value. Pass it with --vars, or give var() a default.'
        # As in dbt, a model or test needs its vars only if it is run.
        if self._names.scope.like_dbt and self._names.name and not self._names.query:
            self._names.used.add("execute")
            self._names.put_off = self._names.put_off or problem
            return None
        raise ValueError(problem)


def _env_var(names: Rendering, var: str, default: object = None) -> object:
    if var.startswith("DBT_ENV_SECRET"):
        raise ValueError(f"{var} is a secret, so only profiles.yml may read it: SQL is logged and stored.")
    given = names.overrides.get("env_vars", {})
    return given[var] if var in given else env_var(var, default)


def _doc(names: Rendering, *parts: str) -> str:
    docs = names.scope.docs
    for key in (".".join(parts[-2:]) if parts[1:] else f"{names.own_package}.{parts[0]}", parts[-1]):
        if key in docs:
            return docs[key]
    raise ValueError(f'there is no docs block "{parts[-1]}".{suggest(parts[-1], docs)}')


def _run_query(names: Rendering, sql: str) -> QueryResult | None:
    names.used.add("execute")
    return names.query(str(sql)).printing_to(lambda text: _log(names, text, True)) if names.query else None


def _statement(
    names: Rendering,
    name: str = "",
    fetch_result: bool = False,
    auto_begin: bool = True,
    language: str = "sql",
    *,
    caller: Any,
) -> str:
    # The body is rendered even with no engine, for the sake of its refs.
    names.used.add("execute")
    if (table := _run_query(names, caller())) is not None:
        _store_result(names, name, response(), table)
    return ""


def _store_result(names: Rendering, name: str, response: object, agate_table: QueryResult | None = None) -> str:
    table = QueryResult((), ()) if agate_table is None else agate_table
    names.results[name] = {"response": response, "table": table, "data": [row.values() for row in table]}
    return ""


def _log(names: Rendering, msg: object, info: bool = False, warning: bool = False) -> str:
    if info:
        text = _COLOUR.sub("", str(msg))
        names.invocation.say(" ".join(text.split()) if warning else text, warning)
    return ""


def _read_file(names: Rendering, path: str) -> str:
    """The text of a file in the project, for the library's macros."""
    file = (names.scope.root / path).resolve()
    if not file.is_relative_to(names.scope.root) or not file.is_file() or file.name in ("profiles.yml", ".env"):
        raise ValueError(f"{path} is not a data file inside the project.")
    return file.read_text(encoding="utf-8-sig")


def _dispatch(names: Rendering, macro_name: str, macro_namespace: str | None = None) -> Any:
    if not (chosen := names.scope.dispatched(macro_name, macro_namespace, names.own_package)):
        candidates = " or ".join(prefix + macro_name for prefix in PREFIXES)
        raise ValueError(f"there is no macro {candidates} to dispatch to.{names.scope.advice}")
    return names.macro(*chosen)


class _Config:
    """dbt's `config`: a call sets keys, and `get` and `require` read them."""

    def __init__(self, names: Rendering) -> None:
        self._names = names

    def __call__(self, given: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        self._names.configured.append({**(given or {}), **more})
        return ""

    def set(self, name: str, value: object) -> str:
        return self({name: value})

    def get(self, name: str, default: Any = None, validator: object = None) -> Any:
        if self._names.settings is None:
            return ""
        layers = [*reversed(self._names.configured), self._names.settings]
        return next((layer[name] for layer in layers if name in layer), default)

    def require(self, name: str, validator: object = None) -> object:
        return _required(name, self.get(name))

    def meta_get(self, name: str, default: object = None, validator: object = None) -> object:
        metas = [layer.get("meta") or {} for layer in (*reversed(self._names.configured), self._names.settings or {})]
        return next((meta[name] for meta in metas if name in meta), default)

    def meta_require(self, name: str, validator: object = None) -> object:
        return _required(name, self.meta_get(name))

    def persist_relation_docs(self) -> bool:
        return bool((self.get("persist_docs") or {}).get("relation"))

    def persist_column_docs(self) -> bool:
        return bool((self.get("persist_docs") or {}).get("columns"))


def _required(name: str, value: object) -> object:
    if value is None:
        raise ValueError(f'the config "{name}" is needed, and not set.')
    return value


def _this(names: Rendering) -> Relation:
    if names.this is None:
        raise KeyError("this")
    return names.this


def _graph(names: Rendering) -> Mapping[str, Any]:
    if names.describe:
        return names.describe().graph
    names.used.add("execute")
    return {kind: {} for kind in ("nodes", "sources", "exposures", "metrics", "groups")}


def _nodes(names: Rendering) -> Mapping[str, Any]:
    return names.describe().nodes if names.describe else {}


def _model(names: Rendering) -> Mapping[str, Any]:
    kind, package = "test" if names.name.startswith("test:") else "operation", names.own_package
    name = names.name.removeprefix("test:") or kind
    bare = {"name": name, "package_name": package, "resource_type": kind, "unique_id": f"{kind}.{package}.{name}"}
    node: Mapping[str, Any] = names.node or _nodes(names).get(names.name) or bare
    return {**node, "config": {**(names.settings or {}), **node.get("config", {})}}


def _results(names: Rendering) -> list[Record]:
    nodes = _graph(names)["nodes"]
    known = (result for result in names.invocation.results() if result["unique_id"] in nodes)
    return [Record(one, node=Record(nodes[one["unique_id"]]), timing=[*map(Record, one["timing"])]) for one in known]


def _schemas(names: Rendering) -> list[str]:
    built = (result["node"] for result in _results(names) if result["status"] == "success")
    return list(dict.fromkeys(node["schema"] for node in built))


def _flags(names: Rendering) -> dict[str, Any]:
    off = dict.fromkeys(("STORE_FAILURES", "EMPTY", "DEBUG", "QUIET", "FAIL_FAST", "WARN_ERROR", "USE_COLORS"), False)
    given = {str(name).upper(): value for name, value in names.scope.flags.items() if isinstance(value, bool)}
    run = {"FULL_REFRESH": names.invocation.full_refresh, "WHICH": names.invocation.command, "PRINTER_WIDTH": 80}
    return off | given | run


def _exceptions(names: Rendering) -> Package:
    raising = ("raise_compiler_error", "raise_database_error", "raise_not_implemented", "raise_fail_fast_error")
    return Package(
        "exceptions", dict.fromkeys(raising, fail) | {"warn": lambda msg, node=None: _log(names, msg, True, True)}
    )


def _adapter(names: Rendering) -> Package:
    target, flags = names.scope.target, _flags(names)
    behavior = {name.lower(): value for name, value in flags.items()}
    return public_part("adapter", Adapter(_bound(_run_query)(names), target, behavior, _bound(_dispatch)(names)))


def _ref_with_config(names: Rendering) -> Any:
    """Packages reach dbt's settings through `ref.config`."""
    ref, scope = _bound(_ref)(names), names.scope
    versions = {name: {"version": version} for name, version in scope.versions.items()}
    ref.config = Record(project_name=scope.name, dependencies=versions, vars=Record(scope.vars), cli_vars={}, args={})
    return ref


def _context(names: Rendering) -> Package:
    return Package("context", ChainMap({"update": names.added.update}, names))  # type: ignore[arg-type]


def _bound(function: Callable[..., Any]) -> Callable[[Rendering], Any]:
    """Bind a function to a context. A `partial` won't do: its public `args` would lead out of the sandbox."""
    return lambda names: lambda *args, **kwargs: function(names, *args, **kwargs)


class _BuiltIns(Mapping[str, Any]):
    """dbt's `builtins`: its own functions, for a macro that has taken the name of one."""

    def __init__(self, names: Rendering) -> None:
        self.names = names

    def __getitem__(self, name: str) -> Any:
        return HELPERS[name] if name in HELPERS else BUILT_IN[name](self.names)

    def __iter__(self) -> Iterator[str]:
        return iter([*BUILT_IN, *HELPERS])

    def __len__(self) -> int:
        return len(BUILT_IN) + len(HELPERS)


# The functions and objects that dbt gives every template. Each is made from the names of one rendering.
BUILT_IN: dict[str, Callable[[Rendering], Any]] = {
    "ref": _ref_with_config,
    "source": _bound(_source),
    "builtins": lambda names: Package("builtins", _BuiltIns(names)),
    "context": _context,
    "config": _Config,
    "var": _Var,
    "env_var": _bound(_env_var),
    "doc": _bound(_doc),
    "render": lambda names: lambda string: rendered(string, names, SourceLocation("render")),
    "this": _this,
    "database": lambda names: (names.this and names.this.database) or names.scope.target["database"],
    "schema": lambda names: (names.this and names.this.schema) or names.scope.target["schema"],
    "is_incremental": lambda names: lambda: names.incremental,
    "should_full_refresh": lambda names: lambda: names.invocation.full_refresh,
    "flags": _flags,
    "invocation_args_dict": lambda names: {name.lower(): value for name, value in _flags(names).items()},
    "dbt_metadata_envs": lambda _: {},
    "target": lambda names: dict(names.scope.target),
    "project_name": lambda names: names.scope.name,
    "model": _model,
    "graph": _graph,
    "selected_resources": lambda names: [
        node["unique_id"] for name, node in _nodes(names).items() if name in names.invocation.selected
    ],
    "results": _results,
    "schemas": _schemas,
    "database_schemas": lambda names: [(names.scope.target["database"], schema) for schema in _schemas(names)],
    "run_started_at": lambda names: names.invocation.started,
    "invocation_id": lambda names: names.invocation.id,
    "execute": lambda names: names.query is not None,
    "run_query": _bound(_run_query),
    "statement": _bound(_statement),
    "store_result": _bound(_store_result),
    "load_result": lambda names: lambda name: names.results.get(name),
    "adapter": _adapter,
    "api": lambda names: Package(
        "api", {"Relation": Relations(names.scope.target["database"]), "Column": RelationColumn}
    ),
    "log": _bound(_log),
    "print": lambda names: lambda msg: _log(names, msg, True),
    "exceptions": _exceptions,
    "read_file": _bound(_read_file),
}
