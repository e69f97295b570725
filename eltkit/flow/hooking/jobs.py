"""Plain jobs: feeds that have hooks and no files."""

from contextlib import closing

from eltkit.errors import TargetError
from eltkit.flow.hooking.hooks import HookError, Hooks
from eltkit.flow.hooking.target_hooks import Call, TargetHooks
from eltkit.flow.loading.feed_tables import awaits_first_file, receipts_of
from eltkit.flow.publishing.publish import find_destinations
from eltkit.flow.session import Session
from eltkit.project.feeds import Feed
from eltkit.project.hooks import looks_like_job


def is_job(session: Session, feed: Feed) -> bool:
    if not looks_like_job(feed, session.project.hooks.get(feed.name, ())):
        return False
    return bool(feed.files) or (awaits_first_file(session, feed) and not receipts_of(session, feed).failures())


def run_job(session: Session, feed: Feed) -> bool:
    """Returns whether it succeeded. Its SQL in the engine is one transaction, and so is that in each target."""
    hooks, first = Hooks(session, feed), len(session.report.hooks)

    def work() -> None:
        with session.engine.transaction():
            for point in ("pre", "audit_report", "audit_query", "post"):
                hooks.sql(point)
                if point.startswith("audit"):
                    hooks.scripts(point)
        _in_targets(session, feed)
        hooks.after_commit()

    try:
        hooks.around(work)
    except HookError:
        return False
    except TargetError as error:
        if all(result.status != "failed" for result in session.report.hooks[first:]):
            session.report.fail("feed", str(error), node=feed.name)
        return False
    return all(result.status != "failed" for result in session.report.hooks[first:])


def _in_targets(session: Session, feed: Feed) -> None:
    for place in find_destinations(session.project, [feed.name], dry_run=session.dry_run):
        hooks = TargetHooks(session, place.output.name, place.target.schema, [Call(feed)])
        # Tried once: there is no cursor to show whether a commit whose answer was lost went through.
        try:
            with closing(place.target):
                if hooks.due:
                    place.target.publish([], before=hooks.before, after=hooks.after)
        except TargetError as error:
            raise TargetError(place.output.scrub(f"{place.output.name}: {error}")) from None
        finally:
            hooks.report()
