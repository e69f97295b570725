"""What the project says of one feed, model or source. The engine file is not opened, since a run may hold it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from eltkit.api.lineage import ColumnOf, Lineage
from eltkit.build.model_sql import model_sql
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.models import Model
from eltkit.project.node import Node
from eltkit.project.project import Project, Test
from eltkit.project.selectors import kind_of
from eltkit.project.sources import Source
from eltkit.session import FAULTS, explain


@dataclass(frozen=True)
class ColumnDetails:
    """One column on a node's page. `origins` are the columns that it is made from, and `uses` those made from it."""

    name: str
    type: str
    rules: str
    description: str | None
    origins: list[ColumnOf]
    uses: list[ColumnOf]


@dataclass
class NodeDetails:
    """The content of a node's page. `row` is a feed's name in rules.csv, and `problems` say why a part is missing."""

    name: str
    kind: str
    description: str | None
    facts: list[str]
    tests: Sequence[Test]
    row: str | None = None
    sql: str | None = None
    compiled: str | None = None
    columns: list[ColumnDetails] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def details_of(project: Project, id: str) -> NodeDetails | None:
    source = project.scope.sources.get(id.removeprefix("source:")) if id.startswith("source:") else None
    if not (item := source or project.graph.nodes.get(id)):
        return None
    details = NodeDetails(
        item.name, kind_of(item), item.description, list(_facts(project, item)), project.tests_by_node.get(id, ())
    )
    if isinstance(item, Feed):
        details.row = DEFAULT_RULE if item.by_default else item.name
    try:
        if isinstance(item, Model) and item.kind != "seed":
            details.sql = item.template.text
            details.compiled = str(model_sql(project, item))
        # It is closed at once, since it locks any database that the profile attaches.
        with closing(Lineage(project)) as lineage:
            # In order, so that a long chain is not followed by recursion.
            for node in project.graph.in_order(project.graph.with_ancestors({id} & project.graph.nodes.keys())):
                lineage.columns(node.name)
            details.columns = list(_columns(project, lineage, id))
            details.problems += lineage.warnings
    except FAULTS as error:
        details.problems.append(explain(error))
    return details


def _facts(project: Project, item: Node | Source) -> Iterator[str]:
    if isinstance(item, Source):
        yield from ("source", str(item.table))
    else:
        how = item.materialized if isinstance(item, Model) else item.strategy.mode
        yield from (f"{kind_of(item)} ({how})", str(project.table(item)))
        if item.owner:
            yield f"owned by {item.owner}"
    yield from (f"#{tag}" for tag in item.tags)
    yield str(item.place)


def _columns(project: Project, lineage: Lineage, id: str) -> Iterator[ColumnDetails]:
    node = project.graph.nodes.get(id)
    controlfile = node.layout.controlfile if isinstance(node, Feed) else getattr(node, "controlfile", None)
    rules = {
        own.name.lower(): "; ".join([*(["required"] if not own.nullable else []), *(rule.text for rule in own.rules)])
        for own in (controlfile.columns if controlfile else ())
    }
    docs = {doc.name.lower(): doc for doc in project.columns.get(id, ())}
    known = {key: (name, type) for key, (name, type) in lineage.columns(id).items()}
    for key, (name, type) in (known or {key: (doc.name, doc.data_type or "") for key, doc in docs.items()}).items():
        description = docs[key].description if key in docs else None
        origins, uses = lineage.sources_of(id, key), lineage.users_of(id, key)
        yield ColumnDetails(name, type, rules.get(key, ""), description, origins, uses)
