"""The order of a run: feeds and models in graph order, each feed's `next`, then the targets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from eltkit.errors import plural
from eltkit.flow.arrivals import Arrival, find_arrivals
from eltkit.flow.feed_tables import awaits_first_file, create_missing_tables
from eltkit.flow.session import Session
from eltkit.project.feeds import Feed
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.project.selectors import select
from eltkit.results import ModelResult

Selectors = str | Iterable[str] | None


@dataclass(frozen=True)
class Selection:
    """`chosen` runs in any case. `next` holds what each feed that may run adds to that, once it has succeeded."""

    chosen: set[str]
    excluded: set[str]
    next: Mapping[str, set[str]]

    @property
    def possible(self) -> set[str]:
        return self.chosen.union(*self.next.values())


def choose(project: Project, wanted: Selectors, unwanted: Selectors) -> Selection:
    def pick(selectors: Selectors) -> set[str]:
        return select(project.graph, [selectors] if isinstance(selectors, str) else selectors or ())

    excluded = pick(unwanted)
    chosen = (pick(wanted) if wanted else set(project.graph.nodes)) - excluded
    following: dict[str, set[str]] = {}
    while feeds := chosen.union(*following.values()) & project.feeds.keys() - following.keys():
        following |= {name: pick(project.feeds[name].next) - excluded - {name} for name in feeds}
    return Selection(chosen, excluded, following)


@dataclass
class Pipeline:
    session: Session
    selection: Selection
    full_refresh: bool = False
    arrivals: dict[str, list[Arrival]] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)
    # Each model that has no fresh table, with the reason that its children are given.
    broken: dict[str, str] = field(default_factory=dict)

    def find_files(self) -> None:
        """First of all, since it refuses an inbox that serves another engine."""
        session = self.session
        self.arrivals = find_arrivals(session.project, self.selection.possible, session.engine_path, session.report)

    def put_first(self, arrivals: Sequence[Arrival]) -> None:
        for arrival in reversed(arrivals):
            self.arrivals.setdefault(arrival.route.feed.name, []).insert(0, arrival)

    def run(self) -> set[str]:
        """Returns the nodes whose tables may be published."""
        graph, due = self.session.project.graph, set(self.selection.chosen)
        create_missing_tables(self.session)
        while todo := graph.in_order(due - self.done):
            for node in todo:
                if isinstance(node, Model):
                    self._build(node)
                elif isinstance(node, Feed) and self._load(node) and (added := self.selection.next[node.name] - due):
                    # What `next` adds may belong before the rest, and what it feeds must run after it.
                    due |= added
                    self.done = (self.done - (graph.with_descendants(added) - self.session.project.feeds.keys())) | {
                        node.name
                    }
                    break
                self.done.add(node.name)
        self._note_views()
        return graph.with_ancestors(due) - self.selection.excluded - self.broken.keys()

    def _load(self, feed: Feed) -> bool:
        arrivals = self.arrivals.get(feed.name, [])
        if not feed.active:
            return False
        engine, project = self.session.engine, self.session.project
        unready = [
            p for p in feed.parents if p in self.broken or not engine.kind(project.table(project.graph.nodes[p]))
        ]
        from eltkit.flow.load import load_feed

        return load_feed(self.session, feed, arrivals, unready)

    def _build(self, model: Model) -> None:
        from eltkit.flow.build import build_model

        feeds = self.session.project.feeds
        reasons = [self.broken[parent] for parent in model.parents if parent in self.broken]
        waiting = [
            parent for parent in model.parents if parent in feeds and awaits_first_file(self.session, feeds[parent])
        ]
        reasons += [f"{name} has no controlfile and no file yet, so its columns are unknown" for name in waiting]
        if reasons:
            self.broken[model.name] = reasons[0]
            result = ModelResult(name=model.name, status="skipped", materialized=model.materialized, message=reasons[0])
        else:
            result = build_model(self.session, model, full_refresh=self.full_refresh)
            if result.status == "failed":
                self.broken[model.name] = f"{model.name} failed"
        self.session.finished([result])

    def _note_views(self) -> None:
        project = self.session.project
        models = project.graph.in_order(self.done & project.models.keys())
        views = [m.name for m in models if isinstance(m, Model) and m.materialized == "view" and not m.publish]
        if views and project.profile.target:
            self.session.report.notes.append(f"{plural(len(views), 'view')} not published: {', '.join(views)}.")
