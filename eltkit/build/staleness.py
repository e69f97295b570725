"""Whether a model or its tests are out of date: fingerprints of what they would run now, against the stored ones."""

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import duckdb

from eltkit.build import outside
from eltkit.build.functions import deterministic_functions
from eltkit.engine.build_state import BuildState
from eltkit.engine.connection import CATALOG
from eltkit.engine.digests import signature
from eltkit.engine.engine import Engine
from eltkit.engine.external_writes import epoch
from eltkit.errors import EltkitError, ProjectError
from eltkit.project.models import LABELS, Model, feeds_behind
from eltkit.project.names import TableName
from eltkit.project.project import Project
from eltkit.sql.analysis.dependencies import QueryAnalyzer, QueryDependencies
from eltkit.sql.analysis.file_reads import DATED_READERS

if TYPE_CHECKING:
    from eltkit.build.model_sql import Compiled, Renderer

_NO_BEARING = (*LABELS, "publish", "targets", "grants", "full_refresh")


def digest(*parts: object) -> str:
    text = json.dumps(parts, default=lambda value: getattr(value, "text", None) or str(value))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def test_fingerprints(project: Project, model: Model, excluded: Collection[str] = ()) -> list[str]:
    """A digest of each of the model's tests as it is written. Moving a test within its file changes nothing."""
    tests = [test for test in project.tests_by_node.get(model.name, ()) if test.id not in excluded]
    macros = [project.scope.macros.get(f"test_{getattr(test, 'macro', None)}") for test in tests]
    written: list[object] = [*zip(tests, macros, strict=True), *filter(None, [model.controlfile])]
    return [hashlib.sha256(json.dumps(one, default=_placeless).encode()).hexdigest()[:12] for one in written]


def incremental_fingerprint(renderer: "Renderer", model: Model, sql: "Compiled") -> str | None:
    """A digest of what an incremental model's later runs render, leaving out what they would ask the engine."""
    if model.incremental and "is_incremental" in sql.used:
        with suppress(EltkitError):
            later = replace(renderer, engine=None).model(model, incremental=True)
            return digest(later) if later.is_repeatable else None
    return None


def _placeless(value: object) -> object:
    if is_dataclass(value):
        return {key: part for key, part in vars(value).items() if key != "place"}
    return getattr(value, "text", None) or str(value)


@dataclass(frozen=True)
class Fingerprint:
    """A digest of everything that decides a result, such as a model's rows or the outcome of its tests.

    Work is skipped if its fingerprint matches the one stored when it last ran. `digest` is None for volatile work,
    which matches nothing. Engines and targets hold digests, so a change to the parts or their order rebuilds tables.
    """

    digest: str | None = None

    @classmethod
    def of(cls, *parts: object, volatile: object = False) -> "Fingerprint":
        return cls(None if volatile else digest(*parts))

    def matches(self, stored: str | None) -> bool:
        return self.digest is not None and self.digest == stored


@dataclass
class Inputs:
    """The tables and views that a query reads, directly or through views, by id.

    `tokens` has each table's token and each view's SQL fingerprint, and `views` has each view's SQL. `outside` has a
    digest of each table, view or set of files that eltkit does not fill, and `signatures` says how those files were.
    `dependencies` is the analysis of the query itself, by its digest, to be stored for the next run. `roundabout` is
    a table that is not plainly named as schema.table, or a view that eltkit did not make.
    """

    tokens: dict[str, str] = field(default_factory=dict)
    views: dict[str, str] = field(default_factory=dict)
    outside: dict[str, str] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    volatile: str | None = None
    dependencies: dict[str, QueryDependencies] = field(default_factory=dict)
    roundabout: str | None = None

    @property
    def versions(self) -> dict[str, str]:
        return self.tokens | self.outside


class Staleness:
    """Works out the fingerprints of a project's models, and says why a stored table is out of date."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.tables = {project.table(node).id: node for node in project.graph.nodes.values()}
        self.analyzer = QueryAnalyzer(deterministic_functions(project))
        engine = project.profile.engine
        settings = [engine.get(key, lenient=True) for key in ("settings", "config_options", "extensions")]
        starting = list(project.run_hooks.get("on-run-start", ()))
        # A digest of the settings that those hooks have changed and of the users' own types, if there are any.
        self.session: str | None = None
        self._settings = digest(duckdb.__version__, settings, starting, dict(project.functions))

    @cached_property
    def epoch(self) -> str:
        """The engine's epoch of outside writes. Ask only while holding the run lock."""
        try:
            return epoch(self.project.profile.engine_path(self.project.root))
        except ProjectError:
            # Only a dry run gets this far without the variables in its engine's path.
            return ""

    @property
    def behaviour(self) -> list[str | None]:
        """What may change the result of any query, though its SQL and the rows of its tables are the same."""
        return [self._settings, self.session]

    @property
    def conditions(self) -> list[str | None]:
        """What may change the result of any query, though its SQL and the versions of its tables are the same."""
        return [*self.behaviour, self.epoch]

    def definition(self, model: Model, sql: str) -> tuple[Fingerprint, Fingerprint]:
        """The fingerprints of a model's SQL and of its config. `sql` is what a full refresh would run."""
        config = sorted((key, value) for key, value in model.config.items() if key not in _NO_BEARING)
        if model.kind == "seed":
            with (self.project.root / model.place.path).open("rb") as file:
                sql = hashlib.file_digest(file, "sha256").hexdigest()
        if model.config.get("contract") or model.config.get("persist_docs"):
            columns = [(c.name, c.data_type, c.description) for c in self.project.columns.get(model.name, ())]
            config.append(("columns", [model.description, columns]))
        config += [("hook", hook) for hook in self.project.hooks.get(model.name, ()) if not hook.target]
        # What is inside is_incremental() is not in `sql`.
        written = model.incremental and "is_incremental" in model.template.text and model.template.text
        if model.script:
            # Its code may read any part of its config.
            written, config = model.script.text, [*config, ("all", model.config.plain())]
        config += [("location", model.external.location)] if model.external else []
        return Fingerprint.of(sql, written), Fingerprint.of(model.materialized, config, self._settings)

    def inputs(self, engine: Engine, sql: str, built: BuildState) -> Inputs:
        """What a query reads now. It is parsed only if `built` has no analysis of it."""
        key, dependencies = self._analysis(engine, sql, built)
        self._collect(engine, dependencies, found := Inputs(dependencies={key: dependencies}), built)
        return found

    def _analysis(self, engine: Engine, sql: str, built: BuildState) -> tuple[str, QueryDependencies]:
        key = digest(sql, self._settings)
        if known := built.dependencies.get(key) or built.test_dependencies.get(key):
            return key, known
        if built.settings == self._settings:
            # This saves listing the engine's functions for an edited query that calls no new ones.
            for old in built.dependencies.values():
                if not old.volatile:
                    self.analyzer.deterministic.update(old.functions)
        return key, self.analyzer.analyze(engine.connection, sql)

    def _collect(
        self,
        engine: Engine,
        dependencies: QueryDependencies,
        found: Inputs,
        built: BuildState,
        home: outside.Address = outside.MAIN,
    ) -> None:
        """Add what a query reads to `found`. `home` is the database and schema of the view that it belongs to."""
        found.volatile = found.volatile or dependencies.volatile
        for path, table in zip(dependencies.tables, dependencies.names, strict=True):
            if home[0] == CATALOG and self._own(engine, table, found) and (len(path) > 1 or home == outside.MAIN):
                continue
            # Once the work must be done in any case, reading a source for its digest would gain nothing.
            if found.volatile or not engine.digests:
                found.volatile = found.volatile or f"{'.'.join(path)}, which eltkit does not fill"
            elif not [at for at in outside.meanings(engine, path, home) if self._table(engine, at, found, built)]:
                self._files(engine, ".".join(path), found)
        for pattern, reader in dependencies.files.items():
            self._files(engine, pattern, found, dated=reader in DATED_READERS)

    def _own(self, engine: Engine, table: TableName, found: Inputs) -> bool:
        """Add the table if eltkit fills it, and say whether it does."""
        if table.id in found.tokens:
            return True
        kind = engine.kind(table) if table.id in self.tables else None
        if not kind or not (state := engine.state(table)).columns:
            return False
        if kind != "VIEW":
            found.tokens[table.id] = state.token
        elif state.build.view and state.build.sql:
            found.tokens[table.id], found.views[table.id] = state.build.sql, state.build.view
            home = (CATALOG, table.schema.lower())
            self._collect(engine, self._analysis(engine, state.build.view, state.build)[1], found, state.build, home)
        return table.id in found.tokens

    def _table(self, engine: Engine, address: outside.Address, found: Inputs, built: BuildState) -> bool:
        """Add the table or view at `address`, and say whether there is one."""
        if address[0] == CATALOG and self._own(engine, TableName(*address[-2:]), found):
            found.roundabout = address[-1]
            return True
        if not (entry := outside.find(engine, address)) or (name := f"/{entry.label}") in found.outside:
            return bool(entry)
        # A plan names a table without its database.
        if entry.is_view or (entry.database != CATALOG and TableName(entry.schema, entry.name).id in self.tables):
            found.roundabout = entry.label
        if not entry.is_local:
            found.volatile = found.volatile or f"{entry.label}, which eltkit can't watch"
        elif entry.is_view:
            key, dependencies = self._analysis(engine, entry.query, built)
            found.outside[name], found.dependencies[key] = digest(entry.definition), dependencies
            self._collect(engine, dependencies, found, built, address[:2])
        else:
            found.outside[name] = outside.table_digest(engine, entry)
        return True

    def _files(self, engine: Engine, pattern: str, found: Inputs, *, dated: bool = False) -> None:
        paths = outside.local_files(engine, pattern) if engine.digests and not found.volatile else []
        found.signatures |= {path: signature(path) for path in paths}
        if paths and (content := outside.files_digest(engine, paths, dated=dated)):
            found.outside[f"/{pattern}"] = found.outside.get(f"/{pattern}", "") + content
        else:
            # The rest of an address may hold a secret.
            shown = pattern.partition("?")[0] if outside.is_remote(pattern) else pattern
            found.volatile = found.volatile or f"{shown}, which eltkit can't watch"

    @cached_property
    def has_sources(self) -> bool:
        """Whether the project declares a source that none of its feeds fills."""
        scope = self.project.scope
        return any(not feeds_behind(source, scope) for source in scope.sources.values())

    def are_sound(self, engine: Engine, inputs: Inputs) -> bool:
        """Whether it is known that no other program has changed those of the inputs that eltkit fills."""
        builds = [(id, engine.state(self.project.table(self.tables[id])).build) for id in inputs.tokens]
        return all(
            b.epoch == self.epoch and (b.view or (b.content and b.token == inputs.tokens[id])) for id, b in builds
        )

    def build_state(self, model: Model, sql: str, inputs: Inputs) -> BuildState:
        """The state that the model would have if it were built now."""
        query, config = self.definition(model, sql)
        return BuildState(
            sql=query.digest,
            config=config.digest,
            settings=self._settings,
            session=self.session,
            inputs=inputs.versions,
            epoch=self.epoch,
            view=sql if model.materialized == "view" else None,
            snapshot=bool(model.snapshot),
            dependencies=inputs.dependencies,
        )

    def redefined(self, engine: Engine, model: Model, now: BuildState) -> str | None:
        """Why the stored table is not a build of the model as it is now written, if it is not."""
        table = self.project.table(model)
        built = engine.state(table).build
        if not built.sql:
            return "new"
        if not engine.kind(table):
            return "its table is missing"
        if built.sql != now.sql:
            return "its file changed" if model.kind == "seed" or model.script else "its SQL changed"
        if built.config != now.config:
            return "its config changed"
        if built.session != now.session:
            return "a setting or a type changed"
        return None if is_as_built(engine, table) else "a hook wrote to its table"

    def outdated(self, engine: Engine, model: Model, inputs: Inputs) -> str | None:
        """Why the model's inputs may give other rows than at its last build, if they may."""
        before = engine.state(self.project.table(model)).build.inputs
        changed = [id for id, token in inputs.versions.items() if before.get(id) != token]
        if not inputs.volatile:
            changed += [id for id in before if id.startswith("/") and id not in inputs.outside]
        if changed := [self.tables[id].name if id in inputs.tokens else id[1:] for id in changed]:
            return f"{', '.join(changed[:3])}{' and more' if len(changed) > 3 else ''} changed"
        return inputs.volatile and f"it uses {inputs.volatile}"


def is_as_built(engine: Engine, table: TableName) -> bool:
    """Whether the table exists, and nothing has written to it since its last build."""
    state = engine.state(table)
    return bool(engine.kind(table)) and state.build.token == state.token


def target_fingerprint(model: Model, sql: str, tokens: Mapping[str, str | None], *, volatile: bool) -> Fingerprint:
    """The fingerprint of a query that runs in a target. `tokens` has None for an input that eltkit does not fill."""
    volatile = volatile or model.has_hooks or not all(tokens.values())
    return Fingerprint.of(sql, sorted(tokens.items()), sorted(model.config.items()), volatile=volatile)
