"""Why a model is out of date: what it would be built from now, against what it was last built from."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from typing import Any

import duckdb

from eltkit.build.functions import steady_functions
from eltkit.engine.dependencies import QueryAnalyzer, QueryDependencies
from eltkit.engine.engine import Engine
from eltkit.engine.external_writes import epoch
from eltkit.errors import ProjectError
from eltkit.project.models import LABELS, Model
from eltkit.project.project import Project

_NO_BEARING = (*LABELS, "publish", "targets", "grants", "full_refresh")


def digest(*parts: object) -> str:
    text = json.dumps(parts, default=lambda value: getattr(value, "text", None) or str(value))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def guards(project: Project, model: Model, excluded: Collection[str] = ()) -> list[str]:
    """A digest of each of the model's tests as it is written, wherever in its file that is."""
    tests = [test for test in project.gates.get(model.name, ()) if test.id not in excluded]
    macros = [project.scope.macros.get(f"test_{getattr(test, 'macro', None)}") for test in tests]
    written: list[object] = [*zip(tests, macros, strict=True), *filter(None, [model.controlfile])]
    return [hashlib.sha256(json.dumps(one, default=_placeless).encode()).hexdigest()[:12] for one in written]


def _placeless(value: object) -> object:
    if is_dataclass(value):
        return {key: part for key, part in vars(value).items() if key != "place"}
    return getattr(value, "text", None) or str(value)


@dataclass
class Inputs:
    """`marks` has each table's token and each view's digest, by id, through all views. `views` has their SQL."""

    marks: dict[str, str] = field(default_factory=dict)
    views: dict[str, str] = field(default_factory=dict)
    unsteady: str | None = None


class Staleness:
    """A table's recipe is in its state. It has the digests `sql` and `config`, the marks of its `inputs`, and its
    own `token`; the engine's `epoch`; the `tests` that have run on it; for a view, its `view` SQL;
    and the `footprints` of its queries, by digest, to save parsing them.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.tables = {project.table(node).id: node for node in project.graph.nodes.values()}
        self.analyzer = QueryAnalyzer(steady_functions(project))
        engine = project.profile.engine
        settings = [engine.get(key, lenient=True) for key in ("settings", "config_options", "extensions")]
        starting = list(project.run_hooks.get("on-run-start", ()))
        # A digest of the settings and types that those hooks have left in the session, if they have left any.
        self.session: str | None = None
        self._setting = digest(duckdb.__version__, settings, starting, dict(project.functions))

    @cached_property
    def epoch(self) -> str:
        """Ask once the engine is held."""
        try:
            return epoch(self.project.profile.engine_path(self.project.root))
        except ProjectError:
            # Only a dry run gets this far without the variables in its engine's path.
            return ""

    def definition(self, model: Model, sql: str) -> dict[str, str]:
        """`sql` is what a full refresh would run."""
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
        return {"sql": digest(sql, written), "config": digest(model.materialized, config, self._setting)}

    def footprint(self, engine: Engine, sql: str, recipe: dict[str, Any], kept: dict[str, Any]) -> QueryDependencies:
        """From the old `recipe` if it has this very query. It is added to `kept`."""
        key, known = digest(sql, self._setting), recipe.get("footprints", {})
        if key not in known and recipe.get("setting") == self._setting:
            self.analyzer.steady.update(
                name for old in known.values() if not old["unsteady"] for name in old["functions"]
            )
        kept[key] = known.get(key) or vars(self.analyzer.survey(engine, sql))
        return QueryDependencies(**kept[key])

    def inputs(self, engine: Engine, footprint: QueryDependencies, into: Inputs | None = None) -> Inputs:
        found = into or Inputs()
        found.unsteady = found.unsteady or footprint.unsteady
        for path, table in zip(footprint.tables, footprint.names, strict=True):
            if table.id in found.marks:
                continue
            kind = engine.kind(table) if table.id in self.tables else None
            state = engine.state(table) if kind else None
            if not state or not state.columns or (kind == "VIEW" and "view" not in state.recipe):
                found.unsteady = found.unsteady or f"{'.'.join(path)}, which eltkit does not fill"
            elif kind == "VIEW":
                found.marks[table.id], found.views[table.id] = state.recipe["sql"], state.recipe["view"]
                self.inputs(engine, self.footprint(engine, state.recipe["view"], state.recipe, {}), found)
            else:
                found.marks[table.id] = state.token
        return found

    def recipe(self, model: Model, sql: str, inputs: Inputs, footprints: dict[str, Any]) -> dict[str, Any]:
        recipe: dict[str, Any] = {
            "inputs": inputs.marks,
            "footprints": footprints,
            "setting": self._setting,
            "era": self.epoch,
        }
        recipe |= {"session": self.session} if self.session else {}
        return recipe | self.definition(model, sql) | ({"view": sql} if model.materialized == "view" else {})

    def redefined(self, engine: Engine, model: Model, recipe: dict[str, Any]) -> str | None:
        """Why the stored table is not even of this model, as it is now."""
        table = self.project.table(model)
        state = engine.state(table)
        if not engine.kind(table) or "sql" not in state.recipe:
            return "its table is missing" if "sql" in state.recipe else "new"
        if state.recipe["sql"] != recipe["sql"]:
            return "its file changed" if model.kind == "seed" else "its SQL changed"
        if state.recipe["config"] != recipe["config"]:
            return "its config changed"
        if state.recipe.get("session") != recipe.get("session"):
            return "a start hook changed a setting or a type"
        return None if state.recipe["token"] == state.token else "a hook wrote to its table"

    def outdated(self, engine: Engine, model: Model, inputs: Inputs) -> str | None:
        before = engine.state(self.project.table(model)).recipe.get("inputs", {})
        changed = [self.tables[id].name for id, mark in inputs.marks.items() if before.get(id) != mark]
        if changed:
            return f"{', '.join(changed[:3])}{' and more' if len(changed) > 3 else ''} changed"
        return inputs.unsteady and f"it uses {inputs.unsteady}"
