"""Runs, steps and files."""

from dataclasses import replace
from datetime import date, timedelta

from flask import Blueprint, abort, render_template, request

from eltkit.history import views
from eltkit.history.overview import story_of
from eltkit.history.search import RUN_STATUSES, Filter, find_runs, find_steps
from eltkit.web.charts import timeline
from eltkit.web.pages import number, text
from eltkit.web.site import history, project, project_cache

pages = Blueprint("history", __name__)
PAGE = 50
_STEPS_OF_A_RUN = 200
_FILE_STATUSES = ("loaded", "failed", "duplicate", "waiting", "unloaded")
_STEP_STATUSES = (*_FILE_STATUSES, "built", "unchanged", "skipped", "passed", "warned", "ran", "ignored", "published")


def _filter() -> Filter:
    file = text("file")
    pattern = f"*{file}*" if file and not {"*", "?"} & set(file) else file
    return Filter(None, text("feed"), pattern, text("status"), text("kind"), _day("since", 0), _day("until", 1))


def _day(name: str, later: int) -> str | None:
    try:
        return str(date.fromisoformat(given) + timedelta(later)) if (given := text(name)) else None
    except (ValueError, OverflowError):
        abort(400, f"{name} must be a date like 2026-01-31.")


@pages.get("/runs")
def runs() -> str:
    found = find_runs(history(), _filter(), PAGE + 1, number("before"), steps=False)
    return render_template(
        "runs.html", runs=found[:PAGE], more=len(found) > PAGE, statuses=RUN_STATUSES, names=project().graph.nodes
    )


@pages.get("/runs/<int(max=999999999999999):id>")
def run(id: int) -> str:
    if not (found := id and find_runs(history(), Filter(run=id), 1, steps=False)):
        abort(404, f"There is no run {id}.")
    steps = views.steps_of_run(history(), id, text("kind"), text("status"), number("after") or 0, _STEPS_OF_A_RUN + 1)
    whole, placed = timeline(steps[:_STEPS_OF_A_RUN], found[0].seconds)
    return render_template("run.html", run=found[0], placed=placed, whole=whole, more=len(steps) > _STEPS_OF_A_RUN)


@pages.get("/steps")
def steps() -> str:
    found = find_steps(history(), _filter(), PAGE + 1, number("before"))
    choices = {"statuses": _STEP_STATUSES, "kinds": views.STEP_KINDS, "names": project().graph.nodes}
    return render_template("steps.html", steps=found[:PAGE], more=len(found) > PAGE, **choices)


@pages.get("/files")
def files() -> str:
    found = find_steps(history(), replace(_filter(), kind="file"), PAGE + 1, number("before"))
    return render_template(
        "files.html", steps=found[:PAGE], more=len(found) > PAGE, statuses=_FILE_STATUSES, names=project().feeds
    )


@pages.get("/files/story")
def story() -> str:
    feed, name = request.args["feed"], request.args["name"]
    found, failed = story_of(project(), history(), feed, name), project_cache().folders.find(feed, name)
    if not (found.steps or found.trails or failed):
        abort(404, f"The history has no file {name} of {feed}.")
    return render_template("story.html", story=found, feed=feed, failed=failed)
