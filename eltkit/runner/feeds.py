"""A feed's turn in a run: its files are found and loaded or, if it is a job, its hooks are run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from eltkit.engine.fetched import FetchedFiles
from eltkit.engine.pending import clear_pending
from eltkit.engine.receipts import receipts_of
from eltkit.engine.released import ReleasedFiles
from eltkit.errors import EltkitError, LedgerMovedError, ProjectError, plural
from eltkit.inboxes.inbox import folder_of, kind_of
from eltkit.inboxes.incoming import IncomingFile, with_teams
from eltkit.ingest.discovery import Discovery
from eltkit.load.feed_tables import default_feeds
from eltkit.project.destinations import has_listeners
from eltkit.project.feeds import Feed
from eltkit.project.node import Node
from eltkit.project.text import shown
from eltkit.results import Check
from eltkit.runner.chains import Chains, calls_for
from eltkit.runner.look_ahead import LookAhead
from eltkit.runner.plan import RunPlan
from eltkit.runner.releasing import pass_on
from eltkit.runner.selection import Selection
from eltkit.session import Session, explain
from eltkit.sql.text import qualified

if TYPE_CHECKING:
    from eltkit.load.file_load import FileLoad
    from eltkit.load.loader import Loader


class FeedTurns:
    """The ingest and load stages of one run. Making one refuses an inbox that serves another engine."""

    _ahead: LookAhead

    def __init__(self, session: Session, plan: RunPlan, selection: Selection, chains: Chains) -> None:
        self.session, self.plan, self.selection, self.chains = session, plan, selection, chains
        wanted = with_teams(session.project, selection.possible if plan.takes_input else ())
        self.discovery = Discovery(session, wanted, read_locally=plan.read_locally, watch=plan.watch)
        # Failed files to load ahead of new ones, and the outcome of each turn, both by the feed's `queue`.
        self._retried = defaultdict[str, list[IncomingFile]](list)
        self._outcomes: dict[str, bool] = {}
        self._unrecovered: set[str] = set()
        self._hooks_seen = 0
        # The feeds that looked for input and had none. Jobs are not among them.
        self._idle: list[str] = []

    @contextmanager
    def looking_ahead(
        self, nodes: Sequence[Node], due: Collection[str], threads: Callable[[], int]
    ) -> Iterator[LookAhead]:
        """Call it around a pass through these nodes. `threads` says how many loads may run at once."""

        def is_plain(feed: Feed) -> bool:
            calls = self.selection.next.get(feed.name) or feed.name in self.chains.callers
            return feed.name in due and not calls and not (self.plan.watch and feed.operations.schedule)

        with closing(LookAhead(self.session, self.discovery, nodes, is_plain, threads)) as self._ahead:
            yield self._ahead

    def find_corrections(self) -> Callable[[], object]:
        """Put first in line the files that the plan retries. Returns what makes its changes to loaded ones."""
        if self.plan.corrects:
            from eltkit.runner.corrections import Corrections

            return Corrections(self.session, self.plan, self.selection).make
        if self.plan.retry is not None:
            from eltkit.load.retry import files_to_retry

            for file in files_to_retry(self.session, self.selection.chosen, self.plan.retry, force=self.plan.force):
                self._retried[file.route.feed.queue].append(file)
            if not self._retried:
                self.session.report.found.append("There is no failed file to retry.")
        return bool

    def report_lack_of_input(self) -> None:
        """Say which inboxes had nothing, and which feeds were empty when a model was built on them."""
        project, engine, report = self.session.project, self.session.engine, self.session.report
        if not any(self._retried.values()):
            report.found += self.discovery.describe_idle(self._idle)
        built = [model.name for model in report.models if model.status == "built"]
        read = project.graph.with_ancestors(built) & project.feeds.keys()
        read -= {file.feed for file in report.files if file.status == "loaded" and file.rows}
        tables = {name: project.table(project.feeds[name]) for name in sorted(read)}
        for name, table in tables.items():
            has_all_rows = engine.kind(table) and not ReleasedFiles(engine, table).count_rows()
            if has_all_rows and not engine.rows(f"SELECT 1 FROM {qualified(table)} LIMIT 1"):
                report.found.append(f"The feed {name} has no rows, so its models were built without any.")

    def recover(self, feed: Feed) -> bool:
        """Give the feed's table, and those that load with it, any loads that they lack. Returns whether that worked."""
        session, project = self.session, self.session.project
        for own in [project.feeds[name] for name in feed.team] or [feed]:
            table = project.table(own)
            behind = session.engine.state(table).load.applied is not None
            wanted_back = own.keep_rows and ReleasedFiles(session.engine, table)
            if (behind or wanted_back) and table.id not in self._unrecovered:
                from eltkit.load.recovery import recover, take_rows_back

                session.report.checks.add(Check("feed", own.name))
                try:
                    (recover if behind else take_rows_back)(session, own)
                except (ProjectError, LedgerMovedError):
                    raise
                except Exception as error:
                    cause = f"the engine lacks some of its loads, and can't replay them: {explain(error)}"
                    session.report.fail("feed", cause, node=own.name)
                    self._unrecovered.add(table.id)
                session.engine.hook_state.undo()
            if table.id in self._unrecovered:
                return False
        return True

    def take_turn(self, feed: Feed, unready: Sequence[str], planned: Collection[str]) -> bool:
        """Returns whether the feed succeeded. Feeds that load together have one turn between them.

        `unready` models are ones that its rules need, and `planned` nodes are those that the run goes on to.
        """
        if feed.queue not in self._outcomes:
            self._outcomes[feed.queue] = False
            self._outcomes[feed.queue] = self._turn(feed, unready, planned)
            self.session.engine.hook_state.undo()
        return self._outcomes[feed.queue]

    def _turn(self, feed: Feed, unready: Sequence[str], planned: Collection[str]) -> bool:
        engine = self.session.engine
        calls = [call for call in calls_for(engine, feed.name) if not call.waits]
        if not self.plan.takes_input:
            return False
        if self.plan.publish_only and not (calls and feed.name in self.chains.callers):
            # So that a job which was waiting for a target to come back is called for.
            return any(calls_for(engine, job) for job in self.chains.jobs_after(feed.name))
        if self.plan.watch and feed.operations.schedule and not self.chains.is_called(self.session, feed.name):
            return False
        if passed := self._ingest_and_load(feed, unready, planned):
            clear_pending(engine, calls)
        return passed

    def _ingest_and_load(self, feed: Feed, unready: Sequence[str], planned: Collection[str]) -> bool:
        session, retried = self.session, self._retried[feed.queue]
        if any(not hook.hook.endswith(".sql") for hook in session.report.hooks[self._hooks_seen :]):
            # A script may have brought files.
            self.discovery.forget_listings()
        self._hooks_seen = len(session.report.hooks)
        files, complete = self.discovery.take_files(feed)
        if feed.name in session.project.hooks and complete and not retried and not files:
            from eltkit.runner.jobs import is_job, run_job

            if is_job(session, feed):
                return self.chains.is_called(session, feed.name) and run_job(session, feed)
        if not files:
            self._idle += feed.team or [feed.name]
        waiting = [(feed, [*retried, *files])]
        if feed.is_default_rule:
            waiting = default_feeds(session, feed, [*retried, *files])
        outcomes = [self.recover(own) and self._load(own, its_files, unready, planned) for own, its_files in waiting]
        if files:
            self.discovery.clear_server(feed)
        return all(outcomes) and complete

    def _load(self, feed: Feed, files: list[IncomingFile], unready: Sequence[str], planned: Collection[str]) -> bool:
        """Returns whether every file is now loaded or a duplicate."""
        from eltkit.load.loader import Loader

        with closing(Loader(self.session, feed, files)) as loader:
            try:
                if files and self._ahead.commit(loader, partial(self._commit_with, loader.team, planned)):
                    return True
                loader.prepare(unready)
                return not files or self._load_batches(loader, planned)
            except (ProjectError, LedgerMovedError):
                raise
            except Exception as error:
                project = self.session.project
                spool = "" if kind_of(feed) == "folder" else f" in {shown(folder_of(project, feed), project.root)}"
                left = f" {plural(loader.waiting, 'file')} left waiting{spool}." if loader.waiting else ""
                # The advice goes last, since it may end with a command to copy.
                advice = error.advice if isinstance(error, EltkitError) else None
                cause = explain(error).removesuffix(advice or "").rstrip().removesuffix(".")
                self.session.report.fail("feed", f"{cause}.{left}", node=feed.name, advice=advice)
                return False

    def _load_batches(self, loader: "Loader", planned: Collection[str]) -> bool:
        between, passed = None, True
        if any(feed.name in self.session.project.hooks for feed in loader.team):
            from eltkit.runner.between_files import BetweenFiles

            between = BetweenFiles(self.session, loader.team, adopt=self.plan.adopt)
        if between and not between.before_first():
            return False
        for batch in loader.batches(partial(self._commit_with, loader.team, planned)):
            passed &= all(result.status != "failed" for result in batch.results)
            more = bool(loader.waiting) and not batch.fatal
            if (between and not between.after(batch.results, more=more)) or batch.fatal:
                break
            if more:
                pass_on(self.session, loader.team, adopt=self.plan.adopt)
        return passed and not loader.waiting and (not between or between.scripts_passed)

    def _commit_with(self, team: Sequence[Feed], planned: Collection[str], loads: Sequence["FileLoad"]) -> None:
        """Record, in the transaction of the files' verdicts, what must follow them whatever happens next."""
        project = self.session.project
        busy = (f.name in project.hooks or f.operations.reply or self.chains.jobs_after(f.name) for f in team)
        if any(busy) or has_listeners(project):
            from eltkit.runner.pending import note_pending

            note_pending(self.session, loads, self.chains, planned)
        if kind_of(team[0]) == "remote":
            decided = [load for load in loads if load.result.status != "waiting" and not load.incoming.retried]
            verdicts = {load.incoming.name: load.result.status != "failed" for load in decided}
            entries = FetchedFiles(self.session.engine, folder_of(project, team[0]).name).decide(verdicts)
            receipts_of(project, self.session.engine, team[0]).record("download", *entries)
