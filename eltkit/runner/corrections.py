"""`unload`, `reload` and `forget`: changing what has been loaded, before the run goes on to the models and targets."""

from eltkit.errors import UsageError
from eltkit.load.reload import reload_feeds
from eltkit.load.unload import find_loads, unload_files
from eltkit.project.models import Model, keeps_rows
from eltkit.results import Difference
from eltkit.runner.plan import RunPlan
from eltkit.runner.selection import Selection
from eltkit.session import Session


class Corrections:
    """What a plan asks to have changed. Making one raises UsageError for a name that is not there."""

    def __init__(self, session: Session, plan: RunPlan, selection: Selection) -> None:
        self.session, self.plan, self.selection = session, plan, selection
        self.feeds = [feed for name, feed in session.project.feeds.items() if name in selection.chosen]
        self.unloads = find_loads(session, selection.chosen, plan.unload)
        if not self.feeds:
            raise UsageError(f"{plan.command[0]} works on feeds, and none is selected.")

    def make(self) -> None:
        """Raises ReplayError, having changed nothing."""
        session, plan = self.session, self.plan
        if plan.unload:
            unload_files(session, self.unloads, force=plan.force)
        elif plan.reload:
            reload_feeds(session, self.feeds, force=plan.force)
        elif plan.forget:
            from eltkit.erase.forget import forget

            forget(session, self.feeds, plan.forget, spared=self.selection.excluded)
        session.engine.hook_state.undo()
        if not plan.forget:
            self._warn_of_kept_rows()

    def _warn_of_kept_rows(self) -> None:
        """A history or a hand-written incremental model may hold rows that no query could give again."""
        project = self.session.project
        changed = [change.name for change in self.session.report.tables if change.diff != Difference()]
        for node in project.graph.in_order(project.graph.with_descendants(changed)):
            if isinstance(node, Model) and keeps_rows(node):
                advice = (
                    f" To make it again: eltkit run --select {node.name}+ --full-refresh" if node.incremental else ""
                )
                self.session.report.warn("kept", f"it keeps what it made of the old rows.{advice}", node=node.name)
