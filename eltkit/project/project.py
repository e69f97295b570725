"""A whole project, read and cross-checked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project.complaints import misspelling_of
from eltkit.project.config import hooks
from eltkit.project.controlfile import Controlfile
from eltkit.project.data_tests import DataTest, generic_tests, singular_tests
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.macros import read_macros
from eltkit.project.dbt.project_file import DbtProject
from eltkit.project.dbt.scope import Scope
from eltkit.project.default_rule import with_default_rule_expanded
from eltkit.project.exposures import Exposure, read_exposures
from eltkit.project.feeds import RULES, Feed, read_feeds
from eltkit.project.graph import Graph, place_of_ref, reach
from eltkit.project.hooks import Hook, read_hooks
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model, ModelDraft, feeds_behind, find_drafts, read_model
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.project.profiles import DBT_PROJECT, ENGINE_TYPE, PROFILES, Profile, read_profile
from eltkit.project.properties import ColumnDoc, read_columns, read_docs, read_documents, read_entries
from eltkit.project.selectors import Selector
from eltkit.project.sources import Source, read_sources
from eltkit.project.text import read_text, shown
from eltkit.project.unit_tests import UnitTest, unit_tests
from eltkit.project.yaml_file import Section

Test = DataTest | UnitTest
_T = TypeVar("_T")

_RESERVED_SCHEMAS = ("temp", "system", "information_schema", "pg_catalog", "_eltkit")


@dataclass(frozen=True)
class Project:
    """Everything that a project's files declare: its profile, feeds, models, tests and hooks.

    `tests_by_node` gives the tests that each node or source must pass, and a test that reads nothing is under "".
    `columns` is what the YAML says of each column. `functions` has the text of each Python file, by its path.
    """

    root: Path
    profile: Profile
    feeds: Mapping[str, Feed]
    models: Mapping[str, Model]
    graph: Graph
    scope: Scope
    tests: Sequence[Test]
    tests_by_node: Mapping[str, Sequence[Test]]
    columns: Mapping[str, Sequence[ColumnDoc]]
    hooks: Mapping[str, Sequence[Hook]]
    run_hooks: Mapping[str, Sequence[Template]]
    analyses: Sequence[Template]
    exposures: Sequence[Exposure]
    documents: Sequence[Section]
    functions: Mapping[str, str]
    target_path: str
    notices: Sequence[str]
    _derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def derived(self, derive: "Callable[[Project], _T]") -> _T:
        """What a function makes of the project, worked out once."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(_T, self._derived[derive])

    def table(self, node: Node) -> TableName:
        """The node's table in the engine."""
        return node.table_in(self.profile.schema)

    def referenced(self, name: str) -> Node:
        """The node that a `references` rule means."""
        return _referenced(name, self.graph.nodes, self.profile.schema, None)


def read_project(folder: str | Path, target: str | None = None, vars: Mapping[str, Any] | None = None) -> Project:
    root = Path(folder).resolve()
    if not any((root / part).exists() for part in (RULES, "models", "seeds", "snapshots", PROFILES, DBT_PROJECT)):
        above = next((up for up in root.parents if (up / RULES).exists() or (up / DBT_PROJECT).exists()), None)
        advice = f"Run it in {above}, or give that as --project-dir." if above else "Start a project with: eltkit init"
        raise ProjectError(f"{root} has no {RULES}, models folder or {PROFILES}. {advice}")
    dbt, profile = DbtProject(root), read_profile(root, target)
    complaints, feeds = dbt.complaints, with_default_rule_expanded(read_feeds(root), root)
    documents = read_documents(dbt)
    drafts = find_drafts(dbt, documents, [feed.name for feed in feeds])
    scope = _scope(dbt, profile, vars or {}, feeds, drafts)
    scope = replace(scope, sources=_sources(documents, scope, dbt))
    entries = read_entries(documents, scope.nodes, dbt)
    models, unread = _models(drafts, entries, feeds, scope, dbt)
    nodes: dict[str, Node] = {**{feed.name: feed for feed in feeds}, **models}
    entries = {name: entry for name, entry in entries.items() if name in nodes or name in unread}
    entries |= {source.id: source.entry for source in scope.sources.values()}
    tests, columns = _tests(entries, documents, nodes, scope, dbt), _columns(entries, scope, dbt)
    run_hooks = _run_hooks(dbt, scope)
    for node in nodes.values():
        with complaints.collecting():
            _check_node(node, nodes.keys() | unread, profile)
    complaints.raise_refusals()
    if profile.implied and (root / DBT_PROJECT).exists():
        _refuse_other_dialect(profile, models)
    feeds = [_with_parents(feed, nodes, profile.schema) for feed in feeds]
    graph = Graph(nodes | {feed.name: feed for feed in feeds})
    project = Project(
        root=root,
        profile=profile,
        feeds={feed.name: feed for feed in feeds},
        models=models,
        graph=graph,
        scope=scope,
        tests=tests,
        tests_by_node=_gates(tests, graph, scope, profile.schema),
        columns=columns,
        hooks=read_hooks(root, graph.nodes, profile),
        run_hooks=run_hooks,
        analyses=[dbt.template(path) for path, _ in dbt.files("analysis", ".sql")],
        exposures=read_exposures(
            (one for one in documents if not dbt.owner_of(one).package), scope, complaints.notices
        ),
        documents=documents,
        functions={shown(path, root): read_text(path, root) for path, _ in dbt.files("function", ".py")},
        target_path=dbt.target_path,
        notices=list(
            dict.fromkeys([*complaints.notices, *dbt.unapplied(), *_misnamed_controlfiles(root, feeds, models)])
        ),
    )
    selector = Selector(project)
    for feed in feeds:
        selector.select(feed.next, feed.place)
    return project


def _scope(
    dbt: DbtProject, profile: Profile, vars: Mapping[str, Any], feeds: list[Feed], drafts: list[ModelDraft]
) -> Scope:
    filling = defaultdict[str, list[str]](list)
    for feed in (feed for feed in feeds if not feed.is_default_rule):
        filling[feed.table_in(profile.schema).id].append(feed.name)
    path = str(profile.engine.get("path", "warehouse.duckdb", lenient=True))
    name = (profile.target or profile.engine).name
    # Models run in the engine, whichever target their rows go on to.
    target = {"name": name, "target_name": name, "profile_name": profile.name, "type": ENGINE_TYPE, "path": path}
    target |= {"schema": profile.schema, "database": profile.database}
    target |= {"external_root": str(profile.engine.get("external_root", ".", lenient=True))}
    advice = ""
    if missing := ", ".join(dbt.uninstalled()):
        advice = f" These packages are not installed: {missing}. Run: eltkit deps"
        dbt.notice(advice.strip())
    return Scope(
        root=dbt.root,
        name=dbt.name,
        vars={**dbt.vars_for(dbt.name), **vars},
        target={**target, "threads": profile.engine.get("threads", 1, lenient=True)},
        packages={owner.name: read_macros(owner) for owner in dbt.with_packages},
        package_vars={key: {**one.vars_for(key), **dbt.vars_for(key), **vars} for key, one in dbt.packages.items()},
        search_orders=dbt.search_orders,
        flags=dbt.file.section("flags"),
        versions={owner.name: str(owner.file.get("version", "")) for owner in dbt.with_packages},
        advice=advice,
        like_dbt=dbt.present or bool(dbt.packages),
        docs=read_docs(dbt),
        nodes=dict.fromkeys([*(feed.name for feed in feeds), *(draft.node_name for draft in drafts)]),
        latest={d.family: d.node_name for d in drafts if d.version and d.version.standing == "latest"},
        feeds=dict(filling),
    )


def _sources(documents: list[Section], scope: Scope, dbt: DbtProject) -> dict[str, Source]:
    """A source of the project's takes the place of a package's that has the same name."""
    sources: dict[str, Source] = {}
    for document in documents:
        owner = dbt.owner_of(document)
        with dbt.complaints.collecting():
            for source in read_sources(document, Names(scope, package=owner.package), owner):
                if source.enabled and sources.setdefault(source.name, source) is not source and not owner.package:
                    raise ProjectError(f"the source {source.name} is declared twice.", source.place)
    return sources


def _models(
    drafts: list[ModelDraft], entries: Mapping[str, Section], feeds: list[Feed], scope: Scope, dbt: DbtProject
) -> tuple[dict[str, Model], set[str]]:
    """The enabled models, and the names of those that were refused.

    A package's model that can't be built is refused only if the project reads it. Otherwise it is left out.
    """
    models: list[Model] = []
    faults: dict[str, tuple[str | None, ProjectError]] = {}
    for draft in drafts:
        try:
            entry = entries.get(draft.node_name) or Section(draft.template.place)
            models += filter(None, [read_model(draft, entry, scope, dbt)])
        except ProjectError as error:
            faults[draft.node_name] = draft.package, error
    parents = defaultdict[str, Sequence[str]](tuple, {model.name: model.parents for model in models})
    needed = reach([model.name for model in models if not model.package], parents)
    for name, (package, fault) in faults.items():
        (dbt if name in needed else dbt.owner(package)).leave_out(f"the model {name}, with all that reads it,", fault)
    if lost := faults.keys() - needed:
        models = [model for model in models if not model.package or lost.isdisjoint(reach([model.name], parents))]
    with dbt.complaints.collecting():
        _unique(models, feeds, scope.target["schema"])
    refused = {name for name, (package, _) in faults.items() if name in needed or not package}
    return {model.name: model for model in models}, refused


def _tests(
    entries: Mapping[str, Section], documents: list[Section], nodes: Mapping[str, Node], scope: Scope, dbt: DbtProject
) -> list[Test]:
    data_tests: list[DataTest] = []
    for name, entry in entries.items():
        with dbt.complaints.collecting():
            data_tests += generic_tests(name, entry, scope, dbt)
    tests = _named_apart([*data_tests, *singular_tests(scope, dbt)], nodes)
    models = {name: node for name, node in nodes.items() if isinstance(node, Model)}
    for document in (document for document in documents if "unit_tests" in document):
        with dbt.complaints.collecting():
            tests += unit_tests(document, models, scope, dbt)
    return tests


def _columns(entries: Mapping[str, Section], scope: Scope, dbt: DbtProject) -> dict[str, list[ColumnDoc]]:
    columns = {}
    for name, entry in entries.items():
        with dbt.complaints.collecting():
            owner = dbt.owner_of(entry)
            columns[name] = read_columns(entry, Names(scope, package=owner.package), owner)
    return columns


def _misnamed_controlfiles(root: Path, feeds: list[Feed], models: Mapping[str, Model]) -> Iterator[str]:
    """Any other spare one may be there for `validate --controlfile`, and the default rule may take any."""
    if any(feed.is_default_rule for feed in feeds):
        return
    given = [*(feed.layout.controlfile for feed in feeds), *(model.controlfile for model in models.values())]
    used = {Path(controlfile.path).name for controlfile in given if controlfile}
    for path in sorted(path for path in (root / "controlfiles").glob("*.ctl") if path.name not in used):
        if meant := misspelling_of(path.stem, (name for name, model in models.items() if not model.controlfile)):
            yield f"{shown(path, root)}: no feed or model has this name, so it checks nothing. Did you mean {meant}?"


def _run_hooks(dbt: DbtProject, scope: Scope) -> dict[str, list[Template]]:
    """As in dbt, the packages' hooks come before the project's."""
    found: dict[str, list[Template]] = {}
    for owner in (*dbt.packages.values(), dbt):
        for point in ("on-run-start", "on-run-end"):
            for hook in hooks(owner.file.get(point), owner.file.place_of(point), owner.package):
                try:
                    hook.render(Names(scope, package=owner.package))
                    found.setdefault(point, []).append(hook)
                except ProjectError as error:
                    owner.leave_out(f"this {point} hook", error)
    return found


def _unique(models: list[Model], feeds: list[Feed], schema: str) -> None:
    names: dict[str, Node] = {}
    tables: dict[str, Node] = {}
    for node in [*feeds, *models]:
        if (other := names.setdefault(node.name.lower(), node)) is not node:
            raise ProjectError(f'the name "{node.name}" is taken by {other.place}.', node.place)
        if (own := node.table_in(schema).schema).lower() in _RESERVED_SCHEMAS:
            raise ProjectError(f'the schema "{own}" is reserved in the engine. Choose another.', node.place)
        other = tables.setdefault(node.table_in(schema).id, node)
        alike = isinstance(node, Feed) and other.strategy == node.strategy and not node.strategy.deletes
        if other is not node and not alike:
            advice = "Only feeds with the same mode and key, which delete nothing, can share a table."
            raise ProjectError(f"the table {node.table} is also filled by {other.place}. {advice}", node.place)


def _named_apart(tests: list[DataTest], nodes: Mapping[str, Node]) -> list[Test]:
    """As in dbt, a test of a model that is not enabled is not enabled either."""
    named: dict[str, Test] = {}
    for test in tests:
        if all(parent in nodes or parent.startswith("source:") for parent in test.parents):
            name, copy = test.name, 1
            while name.lower() in named:
                name = f"{test.name}_{(copy := copy + 1)}"
            named[name.lower()] = test if name == test.name else replace(test, name=name)
    return list(named.values())


def _gates(tests: list[Test], graph: Graph, scope: Scope, schema: str) -> dict[str, list[Test]]:
    """The tests by node. A test goes with the node that declares it or, if it reads a later one, with the last."""
    for node in graph.nodes.values():
        if isinstance(node, Model) and node.controlfile:
            graph.wait(node.name, _looked_up(node.controlfile, graph.nodes, schema))
    reads = [[parent for parent in test.parents if parent in graph.nodes] for test in tests]
    subjects = [test.model if isinstance(test, UnitTest) else test.subject or "" for test in tests]
    for at, subject in enumerate(subjects):
        if source := scope.sources.get(subject.removeprefix("source:")):
            subjects[at] = next(reversed(feeds_behind(source, scope)), subject)
    own = [name in graph.nodes and graph.wait(name, others) for name, others in zip(subjects, reads, strict=True)]
    graph.sort()
    position = {name: at for at, name in enumerate(graph.order)}
    tests_by_node = defaultdict[str, list[Test]](list)
    for test, subject, others, is_own in zip(tests, subjects, reads, own, strict=True):
        last = max(others, key=position.__getitem__, default=next(iter(test.parents), ""))
        if others and not is_own:
            # They are all before it in the order. This keeps them so when models run side by side.
            graph.wait(last, others)
        tests_by_node[subject if is_own else last].append(test)
    return dict(tests_by_node)


def _referenced(name: str, nodes: Mapping[str, Node], schema: str, place: SourceLocation | None) -> Node:
    spellings = ((node, (node.name, node.table, str(node.table_in(schema)))) for node in nodes.values())
    found = nodes.get(name) or next((n for n, known in spellings if name.lower() in map(str.lower, known)), None)
    if not found:
        raise ProjectError(f'references names "{name}", which is no feed or model.{suggest(name, nodes)}', place)
    return found


def _looked_up(controlfile: Controlfile | None, nodes: Mapping[str, Node], schema: str) -> list[str]:
    rules = controlfile.rules("references") if controlfile else []
    return [_referenced(rule.args[0], nodes, schema, own.place).name for own, rule in rules]


def _with_parents(feed: Feed, nodes: Mapping[str, Node], schema: str) -> Feed:
    """A feed loads after the tables that its `references` rules name, and those of the feeds that it loads with."""
    team = [node for name in feed.team or [feed.name] if isinstance(node := nodes[name], Feed)]
    parents = [name for mate in team for name in _looked_up(mate.layout.controlfile, nodes, schema)]
    own = _looked_up(feed.layout.controlfile, nodes, schema)
    kept = (name for name in dict.fromkeys(parents) if name != feed.name and (name in own or name not in feed.team))
    return replace(feed, parents=tuple(kept))


def _check_node(node: Node, nodes: Collection[str], profile: Profile) -> None:
    for name in node.targets:
        if profile.output(name, node.place).type == ENGINE_TYPE:
            raise ProjectError(f'targets names "{name}", which is an engine, not a target.', node.place)
    for parent in node.parents:
        if parent not in nodes:
            raise ProjectError(f"it reads {parent}, which is not enabled.", place_of_ref(node, parent))


def _refuse_other_dialect(profile: Profile, models: Mapping[str, Model]) -> None:
    """A dbt project's SQL is written for its profile's database. In DuckDB, even 7 / 2 means something else."""
    if any(model.kind != "seed" and model.storage.dialect == "duckdb" for model in models.values()):
        output = profile.target or next(own for own in profile.outputs.values() if own is not profile.engine)
        raise ProjectError(
            f"this dbt project's profile has no duckdb output, so its SQL seems written for {output.type}, "
            "and DuckDB would give it another meaning.",
            output.place,
            advice=f"To run the models in that database, set +dialect: {output.type} under models in {DBT_PROJECT}. "
            "If their SQL is DuckDB's, add this output: local: {type: duckdb, path: warehouse.duckdb}",
        )
