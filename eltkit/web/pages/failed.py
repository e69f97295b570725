"""Failed files: their errors, correcting them, and resubmitting."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress

from flask import Blueprint, abort, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from eltkit.errors import EltkitError, MachineError
from eltkit.history import views
from eltkit.history.edits import trails_of
from eltkit.history.failed_files import FailedFile, unmended
from eltkit.history.file_report import printable
from eltkit.project.destinations import has_pre_script
from eltkit.readers.text_lines import Edit
from eltkit.web import file_editor
from eltkit.web.excerpts import find_excerpts
from eltkit.web.file_editor import ChangedError
from eltkit.web.pages import number
from eltkit.web.resubmission import Resubmission
from eltkit.web.site import history, project, project_cache, site

pages = Blueprint("failed", __name__, url_prefix="/failed")
PAGE = 50


def _file() -> FailedFile:
    name = request.args["name"]
    return project_cache().folders.find(request.args["feed"], name) or abort(
        404, f"{name} is not in the fail folder. It may have loaded since."
    )


@pages.get("")
def index() -> str:
    failed, start = project_cache().folders.files(), (number("page") or 0) * PAGE
    rows = [(file, views.last_of_file(history(), file.feed.name, file.name)) for file in failed[start : start + PAGE]]
    return render_template("failed_files.html", rows=rows, total=len(failed), page=start // PAGE, size=PAGE)


@pages.get("/file")
def file() -> str:
    return _page(_file())


def _page(failed: FailedFile, problem: str | None = None, *, keep_typed: bool = False) -> str:
    # The version is taken first, so that a change while the page is made is noticed at the next save.
    version, validation, lines, group = failed.version, None, [], None
    try:
        validation = project_cache().validations.of(failed, history())
        group = dict(enumerate(validation.groups, 1)).get(number("group") or 0)
        lines = validation.within(group)
    except MachineError as error:
        problem = problem or f"The file can't be checked now: {error}"
    page = min(number("page") or 0, max(len(lines) - 1, 0) // PAGE)
    return render_template(
        "failed_file.html",
        failed=failed,
        version=version,
        validation=validation,
        group=group,
        excerpts=find_excerpts(failed.content, [error for errors in lines[page * PAGE :][:PAGE] for error in errors]),
        paging=(page, PAGE, len(lines)),
        trails=trails_of(failed.path)[::-1],
        problem=problem,
        superseded=not unmended(history(), [failed]),
        typed=request.form if keep_typed else {},
    )


def _edits() -> Iterator[Edit]:
    for key, value in request.form.items():
        if found := re.fullmatch("text-([1-9][0-9]{0,9})-([1-9][0-9]{0,3})", key):
            yield Edit(int(found[1]), int(found[2]), None if f"remove-{found[1]}" in request.form else value)


@pages.post("/file")
def change() -> ResponseReturnValue:
    failed, action, version = _file(), request.form["action"], request.form["version"]
    try:
        if action == "restore":
            file_editor.restore(failed, version)
        elif action == "dismiss":
            file_editor.dismiss(failed, version)
            return redirect(url_for(".index"), 303)
        elif action == "replace":
            if not (upload := request.files.get("corrected")):
                abort(400, "Choose the corrected file first.")
            file_editor.replace_file(failed, version, upload.stream)
        elif action in ("resubmit", "force"):
            if not file_editor.edit_lines(failed, version, list(_edits()), project_cache().mask) or not _still_fails(
                failed
            ):
                return _resubmit(failed, force=action == "force")
            action = "held"
        else:
            file_editor.edit_lines(failed, version, list(_edits()), project_cache().mask)
            _still_fails(failed)
    except ChangedError as error:
        return _page(failed, f"Nothing was saved: {error}"), 409
    except EltkitError as error:
        return _page(failed, f"Nothing was saved: {error}", keep_typed=True), 422
    return redirect(url_for(".file", feed=failed.feed.name, name=failed.name, did=action), 303)


def _still_fails(failed: FailedFile) -> bool:
    """Validate the file again, and say whether it is known to fail.

    Validation may need the engine. While a run holds that, it is left to the resubmission, which waits its turn. So is
    the validation of a file that a `pre` script must first put in shape.
    """
    if has_pre_script(project(), failed.feed):
        return False
    with suppress(MachineError):
        return not project_cache().validations.check(failed).passes
    return False


def _resubmit(failed: FailedFile, *, force: bool) -> ResponseReturnValue:
    jobs = site().jobs
    if not (started := next((job for job in jobs if job.failed.path == failed.path and not job.poll()), None)):
        jobs.append(started := Resubmission(project(), failed, site().target, site().vars, force=force))
    return redirect(url_for(".job", id=jobs.index(started) + 1), 303)


@pages.get("/jobs/<int:id>")
def job(id: int) -> str:
    found = dict(enumerate(site().jobs, 1)).get(id) or abort(404, "There is no such resubmission.")
    return render_template("job.html", job=found, ended=found.poll(), run=views.run_of_process(history(), found.pid))


@pages.get("/errors.csv")
def errors() -> ResponseReturnValue:
    failed = _file()
    data = file_editor.errors_csv(failed, project_cache().validations.of(failed, history()), project_cache().mask)
    return send_file(io.BytesIO(data), "text/csv", True, f"{printable(failed.name)}.errors.csv")


@pages.get("/download")
def download() -> ResponseReturnValue:
    failed = _file()
    return send_file(failed.path.open("rb"), "application/octet-stream", True, printable(failed.name))
