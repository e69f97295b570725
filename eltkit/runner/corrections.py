"""`unload`, `reload` and `forget`: changing what has been loaded, before the run goes on to the models and targets."""

from eltkit.errors import UsageError
from eltkit.load.recovery import reload_feeds
from eltkit.load.unload import find_loads, unload_files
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
