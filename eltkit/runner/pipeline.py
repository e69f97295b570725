"""Going through a run's feeds and models in the order of the graph, and keeping track of those that have failed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from eltkit.build.builder import Builder
from eltkit.build.functions import register_functions
from eltkit.build.job import Job
from eltkit.build.model_hooks import run_project_hooks, run_start_hooks
from eltkit.build.partitions import release_logs
from eltkit.build.reading import keep_logs
from eltkit.build.workers import Workers
from eltkit.engine.pending import PostScripts, pending_actions
from eltkit.engine.released import ReleasedFiles
from eltkit.engine.schema import awaits_first_file
from eltkit.errors import EltkitError, LedgerMovedError, ProjectError, plural
from eltkit.inboxes.inbox import kind_of
from eltkit.load.feed_tables import create_missing_tables
from eltkit.project.data_tests import DataTest
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.feeds import Feed
from eltkit.project.models import Model
from eltkit.project.node import Node
from eltkit.project.passing import NEEDS_RUNNER, lacks_rows, passing_inputs
from eltkit.publish.destinations import Destination, is_pushed
from eltkit.results import Check, CheckResult, ModelResult
from eltkit.runner.chains import Chains
from eltkit.runner.feeds import FeedTurns
from eltkit.runner.plan import RunPlan
from eltkit.runner.selection import Selection
from eltkit.session import Session, explain

if TYPE_CHECKING:
    from eltkit.pushdown.offline import DryPushdown
    from eltkit.pushdown.online import Pushdown


class Pipeline:
    """The nodes of one run, and how far it has come with them. `run.run_stages` gives the order of its steps."""

    def __init__(
        self, session: Session, plan: RunPlan, selection: Selection, destinations: Sequence[Destination] = ()
    ) -> None:
        self.session, self.plan, self.selection, self.destinations = session, plan, selection, destinations
        self.chains = Chains.of(session.project, plan, selection)
        self.feeds = FeedTurns(session, plan, selection, self.chains)
        self._said: set[str] = set()
        invocation = Invocation(
            full_refresh=plan.full_refresh,
            dry_run=session.dry_run,
            say=self._say,
            selected=selection.chosen,
            results=self._results,
        )
        self.builder = Builder(session, invocation, selection.excluded, warn_error=plan.warn_error)
        self.workers = Workers(self.builder, self._finish, plan.threads)
        # The nodes that are to run, those that have had their turn, and the models that are up to date.
        self.due = selection.chosen - self.chains.callers.keys()
        self.done = {name for name, model in session.project.models.items() if plan.publish_only and model.stores_rows}
        self.built: set[str] = set()
        self.broken = self.builder.broken
        # The nodes that a skipped test reads, though it belongs to a later one.
        self._unproven: set[str] = set()
        # Why nothing more is loaded, built or published.
        self.stopped: str | None = None
        # The nodes that `next` calls for after the next publish, by their caller.
        self._deferred: dict[str, set[str]] = {}
        self._unchanged: list[ModelResult] = []
        self._opened = ExitStack()

    @cached_property
    def pushdown(self) -> "Pushdown | DryPushdown | None":
        """None unless the run's target is a database, and some model is to run there."""
        if not (self.session.project.profile.target and any(map(is_pushed, self.session.project.models.values()))):
            return None
        from eltkit.pushdown.offline import pushdown_for

        pushdown = pushdown_for(self.builder, self.destinations, adopt=self.plan.adopt)
        return pushdown and self._opened.enter_context(closing(pushdown))

    def start(self) -> None:
        """Make ready what any model may read, and run the project's start hooks."""
        session = self.session
        session.report.warn("project", *session.project.notices)
        register_functions(session.project, session.engine.connection)
        create_missing_tables(session)
        self.builder.staleness.session = run_start_hooks(self.builder.renderer)
        self.builder.look_ahead(self.due)

    def load_and_build(self) -> None:
        """Give a turn to each node that is due and has not had one."""
        while self._go_through():
            pass
        self._check_the_rest()
        self._report()

    @property
    def awaits_targets(self) -> bool:
        """Whether `next` has called for nodes that can run only after a publish."""
        return bool(self._deferred) and not self.stopped

    def close(self) -> None:
        with self._opened:
            self.workers.close()

    def end(self) -> None:
        """Run the project's end hooks, and complete the report on the models."""
        report, project = self.session.report, self.session.project
        release_logs(project, self.session.engine)
        keep_logs(project, self.session.engine)
        run_project_hooks(self.builder.renderer, "on-run-end")
        position = {name: at for at, name in enumerate(project.graph.order)}
        report.models.sort(key=lambda result: position[result.name])
        if not self.plan.watch:
            self.feeds.report_lack_of_input()
        if self.stopped:
            nothing = "nothing more" if report.published else "nothing"
            report.fail("run", f"{self.stopped}, so the run stopped there, and {nothing} was published.")
        else:
            self._note_views()

    def ready(self) -> set[str]:
        """The nodes whose tables may be published now, once any tests that were picked alone have run."""
        graph = self.session.project.graph
        for test in self._run_loose_tests():
            for name in graph.with_descendants([test.model]) if test.status == "failed" else ():
                self.broken.setdefault(name, f"the test {test.name} failed")
        sound = graph.with_ancestors(self.due) - self.selection.excluded - self.broken.keys() - self._held()
        return sound - self._untested(sound) if self.destinations else sound

    def _untested(self, names: set[str]) -> set[str]:
        """Those of these nodes that must wait for a skipped test, and all that are made from them."""
        graph = self.session.project.graph
        waiting = [n.name for n in graph.in_order(names) if n.name in self._unproven or self.builder.awaits_tests(n)]
        if waiting:
            self._say(f"Not published until their skipped tests pass: {', '.join(waiting)}.", False)
        return graph.with_descendants(waiting)

    def _run_loose_tests(self) -> list[CheckResult]:
        if not self.selection.loose_tests:
            return []
        from eltkit.build.stored_tests import run_tests

        session, ran = self.session, {test.name for test in self.session.report.tests}
        ids = {test.id for test in session.project.tests if test.name not in ran} & self.selection.loose_tests
        results = list(run_tests(session.project, session.engine, ids, session.report, warn_error=self.plan.warn_error))
        session.finished(results)
        return results

    def _held(self) -> set[str]:
        """The feeds that wait for the next round, and the nodes that read them."""
        feeds = self.session.project.feeds.keys() & set().union(*self._deferred.values())
        return self.session.project.graph.with_descendants(feeds) - self._deferred.keys()

    def _call_next(self, caller: Feed) -> bool:
        """Take on the nodes that a feed's `next` names. Returns whether there are any.

        A job, a database feed, and any feed that comes after a `post` script, wait until the targets have the rows.
        """
        session, project = self.session, self.session.project
        added = self.selection.next[caller.name] - self.due - set().union(*self._deferred.values())
        feeds, jobs = added & project.feeds.keys(), self.chains.jobs_after(caller.name)
        scripts = any(due.feed == caller.name for due in pending_actions(session.engine, PostScripts))
        later = {name for name in feeds if scripts or name in jobs or kind_of(project.feeds[name]) == "database"}
        if later and (self.destinations or scripts):
            self._deferred[caller.name] = added & project.graph.with_descendants(later)
        self._add(added - self._deferred.get(caller.name, set()))
        return bool(added)

    def call_deferred(self) -> None:
        """After a publish, take on the nodes whose callers' rows have arrived, and whose scripts have run."""
        session, report = self.session, self.session.report
        unfinished = {due.feed for due in pending_actions(session.engine, PostScripts)}
        unfinished |= {hook.node for hook in report.hooks if hook.status == "failed"}
        unsent = {table.table for table in report.published if table.status == "failed"}
        deferred, self._deferred = self._deferred, {}
        for caller, added in deferred.items():
            if caller not in unfinished and session.project.feeds[caller].table not in unsent:
                self._add(added)

    def _add(self, names: set[str]) -> None:
        """What `next` adds may belong before the rest, and what it feeds must run after it."""
        project = self.session.project
        self.due |= names
        self.done -= (project.graph.with_descendants(names) - project.feeds.keys()) | names

    def _go_through(self) -> bool:
        """Returns whether a feed's `next` has added to the work."""
        graph = self.session.project.graph
        todo = graph.in_order(graph.with_ancestors(self.due) - self.done - self._held())
        with self.feeds.looking_ahead(todo, self.due, self._load_threads) as ahead:
            for at, node in enumerate(todo):
                ahead.reach(at)
                self.done.add(node.name)
                if isinstance(node, Model):
                    with self._contained(node):
                        self._build(node, last=node is todo[-1])
                elif isinstance(node, Feed) and not self.stopped and self._visit(node):
                    return True
        self.workers.wait()
        return False

    def _visit(self, feed: Feed) -> bool:
        """Give a feed its turn, and test it. Returns whether its `next` has added to the work."""
        self.workers.wait()
        if not self.feeds.recover(feed):
            self.broken[feed.name] = f"{feed.name} could not be recovered from the archive"
            return False
        loaded = False
        with self._contained(feed):
            loaded = feed.name in self.due and self._load(feed)
        if not awaits_first_file(self.session.project, self.session.engine, feed):
            self._check(feed.name)
        return loaded and feed.name not in self.broken and self._call_next(feed)

    def _load_threads(self) -> int:
        return self.workers.size if self.workers.connections_alike else 1

    @contextmanager
    def _contained(self, node: Node) -> Iterator[None]:
        """Keep an error that nothing has foreseen to the feed or model that met it."""
        try:
            yield
        except (ProjectError, LedgerMovedError):
            raise
        except Exception as error:
            if isinstance(node, Feed):
                self.session.report.fail("feed", explain(error), node=node.name)
            else:
                self.builder.blame(job := self.builder.checking(node.name), error)
                self._finish(job)

    def _load(self, feed: Feed) -> bool:
        if not feed.active:
            return False
        engine, project = self.session.engine, self.session.project
        unready = [
            p for p in feed.parents if p in self.broken or not engine.kind(project.table(project.graph.nodes[p]))
        ]
        planned = self.due.union(*(self.selection.next.get(name, ()) for name in feed.team or [feed.name]))
        return self.feeds.take_turn(feed, unready, planned)

    def _build(self, model: Model, *, last: bool) -> None:
        session, chosen = self.session, model.name in self.due
        self.workers.wait(session.project.graph.waits[model.name])
        if not chosen and model.stores_rows:
            self.builder.read_back(model)
            # It is published along with the models that read it, so it must pass the tests that it has now.
            table = session.project.table(model)
            sent = self.destinations and session.engine.kind(table) and not is_pushed(model)
            if sent or self.builder.failed_its_tests(model):
                self._check(model.name)
        elif reason := self._held_up(model):
            self._skip(model, reason)
        elif chosen and is_pushed(model) and (feed := self._lacking_feed(model)):
            if self.pushdown:
                self._skip(model, f"a dry run can't reach the rows of {feed.name}, which have left the engine")
            else:
                error = EltkitError(f"it {lacks_rows(feed)} {NEEDS_RUNNER}")
                self.builder.blame(job := self.builder.checking(model.name), error)
                self._finish(job)
        elif chosen and is_pushed(model) and self.pushdown:
            session.observer.progress(f"Building {model.name}", len(self.done), len(self.due))
            self.workers.wait()
            outcome = self.pushdown.build(model)
            if isinstance(outcome, str):
                self._skip(model, outcome)
            else:
                self._finish(outcome)
        elif model.storage.dialect != "duckdb":
            self._skip(model, f"it is written for {model.storage.dialect}", harmless=not model.stores_rows)
        elif chosen:
            session.observer.progress(f"Building {model.name}", len(self.done), len(self.due))
            job = self.builder.plan(model)
            if self.workers.writing(job.inputs):
                # It names a table without ref(), and that table is changing.
                self.workers.wait()
                job = self.builder.plan(model)
            self.workers.submit(job, last=last)
        elif model.materialized == "ephemeral" or session.engine.kind(session.project.table(model)):
            # Rows pass through a view whether or not it is selected, so it must pass its tests.
            self._check(model.name)

    def _lacking_feed(self, model: Model) -> Feed | None:
        """A feed whose rows the engine would need for the model, and lacks or is about to."""
        project, session = self.session.project, self.session
        if (self.pushdown and not session.dry_run) or model.storage.dialect != "duckdb":
            return None
        unserved = project.profile.target and not self.pushdown
        feeds = passing_inputs(project, model)
        return next((own for own in feeds if unserved or ReleasedFiles(session.engine, project.table(own))), None)

    def _skip(self, model: Model, reason: str, *, harmless: bool = False) -> None:
        if harmless and self.pushdown:
            self.built.add(model.name)
        else:
            self.broken[model.name] = reason
        if model.name in self.due and model.name in self.broken and not self.stopped:
            self._skip_shared_tests(model.name)
        if model.name in self.due and model.materialized != "ephemeral":
            skipped = ModelResult(name=model.name, status="skipped", materialized=model.materialized, message=reason)
            self._report(skipped)

    def _skip_shared_tests(self, gate: str) -> None:
        """Report the tests that were to run with a broken model, and that vouch for other nodes too."""
        tests = {test.name: test for test in self.builder.tests(gate, DataTest)}
        for result in self.builder.skipped_tests(gate):
            if result.name in tests and (others := self._also_judged(gate, tests[result.name]) - self.broken.keys()):
                self._unproven |= others
                self.session.finished([result])

    def _held_up(self, model: Model) -> str | None:
        feeds = self.session.project.feeds
        for source in model.sources:
            if source.id not in self.done and not self.stopped:
                self.done.add(source.id)
                if is_pushed(model) and self.pushdown and self.pushdown.reads_there(source):
                    self._finish(self.pushdown.check(source))
                else:
                    self._check(source.id)
        names = [*model.parents, *(source.id for source in model.sources)]
        waiting = (
            name
            for name in model.parents
            if name in feeds and awaits_first_file(self.session.project, self.session.engine, feeds[name])
        )
        reasons = [self.stopped, *map(self.broken.get, names)]
        reasons += [f"{name} has no controlfile and no file yet, so its columns are unknown" for name in waiting]
        return next(filter(None, reasons), None)

    def _check(self, name: str) -> None:
        if self.builder.has_tests(name) and not self.stopped:
            self.workers.submit(self.builder.checking(name))

    def _check_the_rest(self) -> None:
        """Selected tests that guard no model: those of a source that nothing reads, or of nothing at all."""
        project = self.session.project
        for name, tests in project.tests_by_node.items():
            if (
                name not in self.done
                and name not in project.graph.nodes
                and any(t.id in self.selection.items for t in tests)
            ):
                self.done.add(name)
                self._check(name)

    def _finish(self, job: Job) -> None:
        self.builder.finish(job)
        listed = job.model and job.name in self.due and job.model.materialized != "ephemeral"
        if job.failed:
            self.broken[job.name] = f"{job.name} failed" if job.model else f"{job.name} failed its tests"
            tests = [verdict.result for verdict in job.verdicts if verdict.result.status == "failed"]
            self._suspect_others(job.name, {test.name for test in tests})
            if not job.verdicts and not job.skipped and job.model:
                self._skip_shared_tests(job.name)
            if fatal := next((test for test in tests if test.severity == "fatal"), None):
                self.stopped = self.stopped or f"the fatal test {fatal.name} failed"
            elif self.plan.fail_fast:
                self.stopped = self.stopped or self.broken[job.name]
        elif job.name in self.due:
            self.built.add(job.name)
        if listed and job.result.status == "unchanged":
            self._unchanged.append(job.result)
        elif listed or (job.failed and job.model):
            self._report(job.result)
        elif job.failed and not job.verdicts:
            self.session.report.fail("check", str(job.result.message), node=job.name)
        self.session.report.checks.add(Check("check", job.name))

    def _report(self, *results: ModelResult) -> None:
        """Unchanged models go with the next result, since each entry in the history costs a commit."""
        if waiting := [*self._unchanged, *results]:
            self._unchanged.clear()
            self.session.finished(waiting)

    def _suspect_others(self, gate: str, failed: set[str]) -> None:
        """A SQL test can't say which of its tables is at fault, so those that `gate` isn't made from wait too."""
        project = self.session.project
        for test in project.tests_by_node.get(gate, ()) if gate in project.graph.nodes else ():
            if test.name in failed and isinstance(test, DataTest):
                for name in project.graph.with_descendants(self._also_judged(gate, test)):
                    self.broken.setdefault(name, f"the test {test.name} failed")

    def _also_judged(self, gate: str, test: DataTest) -> set[str]:
        """The nodes besides `gate` that one of its tests passes judgement on."""
        graph = self.session.project.graph
        if test.subject:
            # Any other was built before the test could run, since that reads a descendant of it.
            return graph.nodes.keys() & {test.subject} - {gate}
        return (graph.nodes.keys() & test.parents) - graph.with_ancestors([gate])

    def _results(self) -> Sequence[Mapping[str, Any]]:
        from eltkit.artifacts.graph import results_so_far

        return results_so_far(self.session.project, self.session.report, self.selection.excluded)

    def _say(self, text: str, warning: bool) -> None:
        if warning:
            self.session.report.warn("log", text)
        elif text not in self._said:
            # A template is rendered more than once.
            self._said.add(text)
            self.session.report.notes += self.session.report.mask(text).split("\n")

    def _note_views(self) -> None:
        project = self.session.project
        models = project.graph.in_order(self.due & project.models.keys())
        views = [m.name for m in models if isinstance(m, Model) and m.materialized == "view" and not m.publish]
        if views and project.profile.target:
            self.session.report.notes.append(f"{plural(len(views), 'view')} not published: {', '.join(views)}.")
