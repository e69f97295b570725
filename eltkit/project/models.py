"""Models, seeds and snapshots: whatever is built from the project's own files."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project import values
from eltkit.project.config import HOOKS, Config, hooks, mapping
from eltkit.project.controlfile import Controlfile, read_controlfile
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.objects import Relation, call_macro
from eltkit.project.dbt.project_file import DbtProject
from eltkit.project.dbt.scope import PREFIXES, Scope
from eltkit.project.external import EXTERNAL_SETTINGS, External, parse_external
from eltkit.project.jinja_text import Template, blaming
from eltkit.project.materializations import (
    INCREMENTAL_SETTINGS,
    SNAPSHOT_SETTINGS,
    Incremental,
    Snapshot,
    own_strategy,
    parse_incremental,
    parse_snapshot,
    supported,
)
from eltkit.project.names import TableName
from eltkit.project.node import NODE_SETTINGS, Node, parse_node_settings
from eltkit.project.python_models import Script
from eltkit.project.sources import Source
from eltkit.project.strategy import STRATEGY_SETTINGS, Strategy
from eltkit.project.text import shown
from eltkit.project.versions import Version, read_versions
from eltkit.project.yaml_file import Section

_SNAPSHOT_BLOCK = re.compile(r"\{%-?\s*snapshot\s+(\w+)\s*-?%\}(.*?)\{%-?\s*endsnapshot\s*-?%\}", re.DOTALL)


@dataclass(frozen=True)
class ModelDraft:
    """A model, seed or snapshot whose Jinja has not been run. A seed's template is empty.

    A package's draft is `shadowed` if the project or an earlier package has taken its name.
    """

    kind: str
    name: str
    folders: tuple[str, ...]
    template: Template
    shadowed: bool = False
    version: Version | None = None

    @property
    def package(self) -> str | None:
        return self.template.package

    @property
    def family(self) -> str:
        """The name that all of a model's versions share."""
        return f"{self.package}.{self.name}" if self.shadowed else self.name

    @property
    def node_name(self) -> str:
        return f"{self.family}.v{self.version.v}" if self.version else self.family

    @property
    def path(self) -> tuple[str, ...]:
        """Its place in the tree of folder configs."""
        return (*self.folders, self.name, *([f"v{self.version.v}"] if self.version else []))


@dataclass(frozen=True, kw_only=True)
class Model(Node):
    """A model, seed or snapshot with its settings parsed. `config` has them as given, and `entry` is its YAML.

    `database` is the attached one that gets a copy of its table, if any.
    """

    kind: str
    folders: tuple[str, ...]
    template: Template = field(repr=False)
    config: Config = field(repr=False)
    entry: Section = field(repr=False)
    materialized: str = "view"
    sources: tuple[Source, ...] = ()
    incremental: Incremental | None = None
    snapshot: Snapshot | None = None
    controlfile: Controlfile | None = None
    full_refresh: bool | None = None
    external: External | None = None
    version: Version | None = None
    database: str | None = None
    schema_rule: Callable[[str], str] | None = field(default=None, repr=False)

    @property
    def package(self) -> str | None:
        """The installed package that it comes from, if any."""
        return self.template.package

    @property
    def script(self) -> Script | None:
        """Its file, if it is a Python model."""
        return self.template if isinstance(self.template, Script) else None

    def table_in(self, default_schema: str) -> TableName:
        """The name of its database goes before that of its schema, since two databases may have the same table."""
        table = self.table_within(default_schema)
        return TableName(f"{self.database}__{table.schema}", table.name) if self.database else table

    def table_within(self, default_schema: str) -> TableName:
        """As in dbt, a model's own schema is added to the output's, unless the project has a rule of its own."""
        if self.schema_rule:
            return TableName(self.schema_rule(default_schema), self.table)
        return TableName(f"{default_schema}_{self.schema}" if self.schema else default_schema, self.table)

    @property
    def stores_rows(self) -> bool:
        return self.materialized not in ("view", "ephemeral")

    def refreshes(self, *, asked: bool) -> bool:
        """Whether this run rebuilds the model from nothing. An incremental one's `full_refresh` counts unasked."""
        return asked if self.full_refresh is None else self.full_refresh and (asked or self.incremental is not None)

    @property
    def has_hooks(self) -> bool:
        return any(self.config.get(point) for point in HOOKS)


_PRIVILEGES = ("select", "insert", "update", "delete", "truncate", "references", "trigger", "all")


def _grants(value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise ValueError("must map privileges to roles, like {'select': ['analyst']}.")
    privilege = values.one_of(*_PRIVILEGES)
    return {privilege(name.lstrip("+")): values.items(roles) for name, roles in value.items()}


_SETTINGS: dict[str, values.Parser] = {
    "materialized": supported("view", "table", "incremental", "ephemeral", "scd2", "external"),
    "grants": _grants,
    "full_refresh": values.flag,
}
# Labels have no effect on a table.
LABELS = ("meta", "docs", "group", "access", "tags", "owner", "description")
_CHECKED = dict.fromkeys(("meta", "contract", "persist_docs", "column_types"), mapping) | {"delimiter": values.text}
_COMMON = (*NODE_SETTINGS, *LABELS, *HOOKS, "alias", "database", "enabled", "grants", "full_refresh", "persist_docs")
_KNOWN = {
    "model": (*_COMMON, *INCREMENTAL_SETTINGS, "materialized", "contract", "sql_header"),
    "external": (*_COMMON, *EXTERNAL_SETTINGS, "materialized", "contract", "delimiter", "sql_header"),
    "seed": (*(key for key in _COMMON if key not in STRATEGY_SETTINGS), "column_types", "delimiter", "quote_columns"),
    "snapshot": (*_COMMON, *SNAPSHOT_SETTINGS, "target_schema", "target_database", "sql_header"),
}
# dbt-duckdb's ways to write the clauses of a MERGE by hand.
_MERGE_CLAUSES = (
    *("merge_clauses", "merge_on_using_columns"),
    *("merge_insert_condition", "merge_update_condition", "merge_update_set_expressions"),
)
# A slip in one of these would give other rows, so it is refused where other unknown keys are not.
_VITAL = {
    "incremental": ("unique_key", "incremental_strategy", "incremental_predicates", "on_schema_change"),
    "snapshot": ("hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current"),
    "seed": ("column_types", "delimiter"),
    "external": ("location", "format", "options"),
}


def find_drafts(dbt: DbtProject, documents: list[Section], taken: Collection[str]) -> list[ModelDraft]:
    """The drafts of the project, and then of its packages. `taken` has the names of the feeds."""
    drafts: list[ModelDraft] = []
    for owner in dbt.with_packages:
        earlier = {name.lower() for name in (*taken, *(draft.name for draft in drafts))} if owner.package else set()
        own = _drafts_of(owner, [document for document in documents if dbt.owner_of(document) is owner])
        drafts += [replace(draft, shadowed=True) if draft.name.lower() in earlier else draft for draft in own]
    return drafts


def _drafts_of(dbt: DbtProject, documents: list[Section]) -> Iterator[ModelDraft]:
    models = []
    for path, folders in dbt.files("model", ".sql", ".py"):
        file = dbt.template(path)
        if path.suffix.lower() == ".py":
            file = Script(file.text, file.place, file.package)
        models.append(ModelDraft("model", path.stem, folders, file))
    yield from _with_versions(models, documents, dbt)
    for path, folders in dbt.files("seed", ".csv"):
        yield ModelDraft("seed", path.stem, folders, Template("", SourceLocation(shown(path, dbt.root)), dbt.package))
    for path, folders in dbt.files("snapshot", ".sql"):
        file = dbt.template(path)
        if not (blocks := list(_SNAPSHOT_BLOCK.finditer(file.text))):
            problem = "a snapshot must be inside {% snapshot name %} ... {% endsnapshot %}."
            if dbt.present:
                dbt.notice(f"{file.place}: {problem} This file does nothing.")
            else:
                dbt.leave_out("this file", ProjectError(problem, file.place))
        for block in blocks:
            text = "\n" * file.text.count("\n", 0, block.start(2)) + block[2]
            yield ModelDraft("snapshot", block[1], (*folders, path.stem), Template(text, file.place, dbt.package))
    for document in documents:
        for entry in (entry for entry in document.sections("snapshots") if "relation" in entry):
            template = Template(f"select * from {{{{ {entry['relation']} }}}}", entry.place_of("relation"), dbt.package)
            folders = Path(shown(dbt.root / entry.place.path, dbt.folder)).parts[1:-1]
            yield ModelDraft("snapshot", str(entry.need("name")), folders, template)


def _with_versions(drafts: list[ModelDraft], documents: list[Section], dbt: DbtProject) -> list[ModelDraft]:
    """The drafts, with those that a YAML file gives as versions of a model named after that model."""
    files, versions = {draft.name for draft in drafts}, dict[str, Version]()
    for entry in (entry for document in documents for entry in document.sections("models") if "versions" in entry):
        for version in read_versions(entry):
            if file := next((file for file in version.files if file in files), None):
                versions[file] = version
            else:
                problem = f"version {version.v} of {version.name} has no file {version.files[0]}.sql."
                dbt.notice(f"{version.entry.place}: {problem}")
    return [replace(d, name=own.name, version=own) if (own := versions.get(d.name)) else d for d in drafts]


def read_model(draft: ModelDraft, entry: Section, scope: Scope, dbt: DbtProject) -> Model | None:
    """Render a draft without the engine, to learn its config and its parents. None if it is not enabled."""
    name, place, plain = draft.node_name, draft.template.place, Names(scope, package=draft.package)
    owner, where = dbt.owner(draft.package), (f"{draft.kind}s", draft.path)

    def configured(calls: list[dict[str, Any]], kind: str = draft.kind) -> Config:
        config = Config(_KNOWN[kind], place)
        for layer in [*owner.layers(*where), entry.only(*LABELS), entry.section("config")]:
            config.add_yaml(layer, plain, draft.package)
        config.add_calls(calls, draft.template)
        for layer in owner.final_layers(*where):
            config.add_yaml(layer, Names(scope))
        return configured(calls, "external") if (kind, config.get("materialized")) == ("model", "external") else config

    config = configured([])
    if not config.enabled and "enabled" not in draft.template.text:
        return None
    names = Names(
        scope,
        name,
        Relation(scope.target["schema"], draft.name, text="{{ this }}", home=scope.target["database"]),
        settings=config.plain(),
        package=draft.package,
        node=_outline(draft, config, scope),
    )
    try:
        draft.template.render(names)
    except ProjectError:
        # A model that is switched off may name what is not there.
        if configured(names.configured).enabled:
            raise
    config = configured(names.configured) if names.configured else config
    if names.put_off and (key := next((key for key, value in config.items() if value is None), None)):
        raise ProjectError(names.put_off, config.place_of(key))
    if not config.enabled:
        return None
    _check_config(draft, config, scope, owner, "is_incremental" in names.used)
    settings = config.parsed(_SETTINGS) | _storing(draft, config, dbt, "is_incremental" in names.used)
    if settings.get("incremental") and "is_incremental" in names.used:
        names.incremental = True
        draft.template.render(names)
    for hook in (hook for point in HOOKS for hook in config.get(point, ())):
        hook.render(names)
    given = {**config, "table": _alias(draft, config, scope)}
    if draft.kind == "snapshot":
        given["schema"] = config.get("target_schema") or config.get("schema")
    settings = parse_node_settings(given, name, place) | settings
    settings.setdefault("publish", settings["materialized"] not in ("view", "ephemeral"))
    settings["publish"] &= settings["materialized"] != "ephemeral"
    if settings["materialized"] != "ephemeral" and (database := _database(draft, config, scope)):
        # A view there could not see the engine's tables once the run has ended.
        kind = "table" if settings["materialized"] == "view" else settings["materialized"]
        settings |= {"database": database, "materialized": kind}
    _check_place(draft, config, settings)
    controlfile = scope.root / "controlfiles" / f"{name}.ctl"
    controlfile = controlfile if controlfile.exists() else controlfile.with_name(f"{draft.family}.ctl")
    fed = [feed for source in names.sources for feed in feeds_behind(source, scope)]
    in_hooks = {name} if name not in re.findall(r"""ref\(\s*['"](\w+)""", draft.template.text) else set()
    model = Model(
        kind=draft.kind,
        folders=draft.folders,
        template=draft.template,
        config=config,
        entry=entry,
        parents=tuple(parent for parent in dict.fromkeys([*names.refs, *fed]) if parent not in in_hooks),
        sources=tuple({source.name: source for source in names.sources}.values()),
        controlfile=read_controlfile(controlfile, scope.root) if controlfile.exists() else None,
        schema_rule=_schema_rule(draft, config, scope),
        version=draft.version,
        **settings,
    )
    return replace(model, external=_external(model, names)) if model.materialized == "external" else model


def _external(model: Model, names: Names) -> External:
    """A location is rendered last, since it may be made from the model's final schema and alias."""
    scope, config = names.scope, model.config
    table = model.table_within(scope.target["schema"])
    this = Relation(table.schema, table.name, home=model.database or scope.target["database"])
    names = Names(scope, model.name, this, settings=config.plain(), package=model.package, node=names.node)
    usual = None
    if "location" not in config and (macro := scope.macros.get("external_location")):
        with blaming(macro.place, names):
            usual = str(call_macro(names["external_location"], this, names["config"])).strip()
    return parse_external(config, f"{scope.target['external_root']}/{table.name}", usual, names)


def _check_config(draft: ModelDraft, config: Config, scope: Scope, dbt: DbtProject, by_hand: bool) -> None:
    materialized = str(config.get("materialized", "view")) if draft.kind == "model" else draft.kind
    for adapter in ("duckdb", "default"):
        if own := scope.macros.get(f"materialization_{materialized}_{adapter}"):
            problem = f'the materialization "{materialized}" of {own.place} is not supported: eltkit runs only its own.'
            raise ProjectError(problem, config.place_of("materialized"))
    # BigQuery and Spark have a partition_by too, which changes no row.
    foreign = by_hand or "incremental_strategy" in config or isinstance(config.get("partition_by"), Mapping)
    if dbt.package or (dbt.present and foreign):
        config.set_aside("partition_by")
    merges = materialized == "incremental" and config.get("incremental_strategy") == "merge"
    if merges and (key := next((key for key in _MERGE_CLAUSES if config.custom.get(key)), None)):
        advice = "Choose the rows in the model's query, or use merge_update_columns."
        raise ProjectError(f"{key} is not supported. {advice}", config.place_of(key))
    if scope.like_dbt and isinstance(grants := config.get("grants"), Mapping):
        config["grants"] = {name: roles for name, roles in grants.items() if name.lstrip("+").lower() in _PRIVILEGES}
        for name in (name for name in grants if name not in config["grants"]):
            dbt.notice(f'{config.place_of("grants")}: no target has the privilege "{name}", so it is not granted.')
    if header := config.pop("sql_header", None):
        config["pre_hook"] = [*config.get("pre_hook", ()), *hooks(header, config.place_of("sql_header"), dbt.package)]
    read = draft.template.keys_read if isinstance(draft.template, Script) else ()
    config.check_keys(dbt, ("enabled", "publish", *HOOKS, *_VITAL.get(materialized, ())), read)
    config.parsed(_CHECKED)


def _check_place(draft: ModelDraft, config: Config, settings: Mapping[str, Any]) -> None:
    """Refuse what needs the engine where the model is to run in a target, and what needs SQL where it has none."""
    is_python = isinstance(draft.template, Script)
    if is_python and (config.get("materialized") in ("view", "ephemeral") or settings["storage"].partition_by):
        key = "partition_by" if settings["storage"].partition_by else "materialized"
        raise ProjectError(f"a Python model has no SQL, so it can't have this {key}.", config.place_of(key))
    needs = {"a Python model": is_python, "an external model": "external" in settings}
    needs["a model with a database"] = "database" in settings
    pushed = settings["storage"].runs_on == "target" or settings["storage"].dialect != "duckdb"
    if pushed and (what := next((what for what, applies in needs.items() if applies), None)):
        raise ProjectError(f"{what} runs only in the engine. Remove its runs_on or dialect.", draft.template.place)


def feeds_behind(source: Source, scope: Scope) -> list[str]:
    return [] if source.database or source.external else list(scope.feeds.get(source.table.id, ()))


def _storing(draft: ModelDraft, config: Config, dbt: DbtProject, by_hand: bool) -> dict[str, Any]:
    if draft.kind == "seed":
        return {"materialized": "seed", "strategy": Strategy("replace")}
    if draft.kind == "snapshot":
        return {"materialized": "snapshot", "strategy": Strategy("append"), "snapshot": parse_snapshot(config)}
    materialized = config.parsed(_SETTINGS).get("materialized", "view")
    config.parsed(INCREMENTAL_SETTINGS)
    if materialized == "incremental":
        incremental, strategy = parse_incremental(config, draft.name, like_dbt=dbt.present or by_hand)
        if incremental.method == "partitions" and by_hand:
            problem = "partition_by finds the changed rows by itself. Remove is_incremental(), or partition_by."
            raise ProjectError(problem, config.place_of("partition_by"))
        return {"materialized": materialized, "strategy": strategy, "incremental": incremental}
    if materialized in ("view", "ephemeral", "external"):
        return {"materialized": materialized, "strategy": Strategy("replace")}
    usual = "scd2" if materialized == "scd2" else "replace"
    strategy = own_strategy(config, draft.name, usual)
    if strategy.mode != usual:
        raise ProjectError(f"mode {strategy.mode} needs materialized='incremental'.", config.place_of("mode"))
    return {"materialized": materialized, "strategy": strategy}


def _database(draft: ModelDraft, config: Config, scope: Scope) -> str | None:
    """The attached database that the model belongs in, or None for the engine's own."""
    name = config.get("target_database") or config.get("database")
    if _naming_macro("generate_database_name", draft, scope) and not config.get("target_database"):
        name = _generated("generate_database_name", name, draft, config, scope, scope.target["schema"])
    return str(name).strip() if name and str(name).strip().lower() != scope.target["database"].lower() else None


def _alias(draft: ModelDraft, config: Config, scope: Scope) -> object:
    alias = config.get("alias") or config.get("table")
    if _naming_macro("generate_alias_name", draft, scope):
        return _generated("generate_alias_name", alias, draft, config, scope, scope.target["schema"])
    return alias or (draft.version.table if draft.version else draft.name)


def _schema_rule(draft: ModelDraft, config: Config, scope: Scope) -> Callable[[str], str] | None:
    if fixed := config.get("target_schema"):
        return lambda _: str(fixed)
    if _naming_macro("generate_schema_name", draft, scope):
        return cache(partial(_generated, "generate_schema_name", config.get("schema"), draft, config, scope))
    return None


def _naming_macro(macro: str, draft: ModelDraft, scope: Scope) -> Template | None:
    """The file in which the draft's package, or else the project, replaces one of dbt's rules for names."""
    tries = [(draft.package or scope.name, macro), *((scope.name, start + macro) for start in ("", *PREFIXES))]
    return next((scope.packages[package][name] for package, name in tries if name in scope.packages[package]), None)


def _outline(draft: ModelDraft, config: Config, scope: Scope) -> dict[str, Any]:
    """dbt's node, as far as it is known while the project is read."""
    package, path = draft.package or scope.name, draft.template.place.path
    return {
        "name": draft.name,
        "alias": config.get("alias") or draft.name,
        "schema": scope.target["schema"],
        "database": scope.target["database"],
        "unique_id": f"{draft.kind}.{package}.{draft.name}" + (f".v{draft.version.v}" if draft.version else ""),
        "resource_type": draft.kind,
        "package_name": package,
        "fqn": [package, *draft.path],
        "path": "/".join([*draft.folders, Path(path).name]),
        "original_file_path": path,
        "config": {"materialized": "view" if draft.kind == "model" else draft.kind, "meta": {}} | config.plain(),
        "tags": config.get("tags", []),
        "meta": config.get("meta") or {},
        "columns": {},
        "description": "",
        "language": "python" if isinstance(draft.template, Script) else "sql",
        "raw_code": draft.template.text.strip(),
        "depends_on": {"nodes": [], "macros": []},
        "refs": [],
        "sources": [],
        "version": draft.version and draft.version.v,
        "latest_version": draft.version and draft.version.latest,
    }


def _generated(macro: str, custom: object, draft: ModelDraft, config: Config, scope: Scope, schema: str) -> str:
    names = Names(replace(scope, target={**scope.target, "schema": schema}), package=draft.package)
    with blaming((_naming_macro(macro, draft, scope) or draft.template).place, names):
        if not (name := str(call_macro(names[macro], custom, _outline(draft, config, scope))).strip()):
            raise ValueError(f"{macro} gave no name for {draft.name}.")
    return name


def keeps_rows(node: Node) -> bool:
    """Whether its table holds what no query could give again. Any other model's is made from its inputs alone."""
    if not isinstance(node, Model):
        return True
    incremental = node.incremental and node.incremental.method != "partitions"
    return bool(incremental or node.snapshot or node.strategy.mode == "scd2")
