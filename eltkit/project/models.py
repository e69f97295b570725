"""Models: one SELECT per file, with dbt's Jinja."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eltkit.errors import Place, ProjectError, suggest
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.node import NODE_SETTINGS, Node, parse_node_settings
from eltkit.project.profiles import env_var
from eltkit.project.sources import Source
from eltkit.project.strategy import Strategy, parse_strategy
from eltkit.project.text import read_text, shown

if TYPE_CHECKING:
    from jinja2 import Template

_UNSET = object()


@dataclass(frozen=True, kw_only=True)
class Model(Node):
    text: str
    template: "Template" = field(repr=False)
    materialized: str = "view"

    def table_in(self, default_schema: str) -> TableName:
        """As in dbt, a model's own schema is added to the output's."""
        return TableName(f"{default_schema}_{self.schema}" if self.schema else default_schema, self.table)


@dataclass(frozen=True)
class Scope:
    """What a model's Jinja can name. `feeds` gives the feeds that fill each table, by the table's id."""

    nodes: Sequence[str]
    feeds: Mapping[str, Sequence[str]]
    sources: Mapping[str, Source]
    vars: Mapping[str, Any]

    def var(self, name: str, default: object = _UNSET) -> object:
        if name not in self.vars and default is _UNSET:
            raise LookupError(f'the var "{name}" has no value. Pass it with --vars, or give var() a default.')
        return self.vars.get(name, default)

    def source(self, source: str, table: str) -> Source:
        if (key := f"{source}.{table}") not in self.sources:
            raise LookupError(f"no YAML file in models/ declares the source {key}.{suggest(key, self.sources)}")
        return self.sources[key]


def _grants(value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise ValueError("must map privileges to roles, like {'select': ['analyst']}.")
    privilege = values.one_of("select", "insert", "update", "delete", "truncate", "references", "trigger", "all")
    return {privilege(name.lstrip("+")): values.items(roles) for name, roles in value.items()}


MODEL_SETTINGS: dict[str, values.Parser] = {
    "materialized": values.one_of("view", "table", "incremental", "scd2"),
    "grants": _grants,
}


def render(
    template: "Template",
    scope: Scope,
    *,
    ref: Callable[[str], object],
    source: Callable[[Source], object],
    this: object,
    incremental: bool,
    config: dict[str, Any],
) -> str:
    """Render a model. Whatever it passes to `config()` is put in `config`."""
    from eltkit.project.jinja import blaming

    def configure(given: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        for key, value in {**(given or {}), **more}.items():
            if key not in (known := (*MODEL_SETTINGS, *NODE_SETTINGS, "alias")):
                raise LookupError(f'unknown config "{key}".{suggest(key, known)}')
            config["table" if key == "alias" else key] = value
        return ""

    def checked_ref(name: str) -> object:
        if name not in scope.nodes:
            raise LookupError(f'there is no model or feed "{name}".{suggest(name, scope.nodes)}')
        return ref(name)

    with blaming(str(template.name)):
        return template.render(
            config=configure,
            ref=checked_ref,
            source=lambda name, table: source(scope.source(name, table)),
            var=scope.var,
            env_var=env_var,
            this=this,
            is_incremental=lambda: incremental,
        )


def read_model(path: Path, root: Path, scope: Scope) -> Model:
    """Render the model once, with stand-ins for table names, to learn its config and its parents."""
    from eltkit.project.jinja import compile_template

    text, place = read_text(path, root), Place(shown(path, root))
    template = compile_template(text, place.path)
    config: dict[str, Any] = {}
    parents: list[str] = []

    def ref(name: str) -> TableName:
        parents.append(name)
        return TableName("", name)

    def source(found: Source) -> TableName:
        parents.extend(() if found.database else scope.feeds.get(found.table.id, ()))
        return found.table

    render(template, scope, ref=ref, source=source, this=TableName("", path.stem), incremental=False, config=config)
    settings = parse_node_settings(config, path.stem, place) | values.parse_settings(config, MODEL_SETTINGS, place)
    materialized = settings.get("materialized", "view")
    settings.setdefault("publish", materialized != "view")
    strategy = _strategy(materialized, {"name": path.stem} | config, place)
    ancestry = tuple(dict.fromkeys(parents))
    return Model(text=text, template=template, strategy=strategy, parents=ancestry, **settings)


def _strategy(materialized: str, config: Mapping[str, Any], place: Place) -> Strategy:
    if materialized == "view":
        return Strategy("replace")
    incremental = "upsert" if config.get("unique_key") else "append"
    usual = {"table": "replace", "scd2": "scd2", "incremental": incremental}[materialized]
    strategy = parse_strategy(config, usual, place)
    if strategy.mode != usual and materialized != "incremental":
        raise ProjectError(f"mode {strategy.mode} needs materialized='incremental'.", place)
    return strategy
