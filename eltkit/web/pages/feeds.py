"""The list of feeds, and the editor with its preview."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from eltkit.errors import EltkitError
from eltkit.project.feeds import COLUMNS
from eltkit.web import settings
from eltkit.web.feed_editing import FeedDraft
from eltkit.web.file_editor import ChangedError
from eltkit.web.preview import preview as preview_of
from eltkit.web.samples import inferred, samples_for
from eltkit.web.site import editor, history, project, project_cache, site

pages = Blueprint("feeds", __name__, url_prefix="/feeds")


@pages.get("")
def index() -> str:
    return render_template("feeds.html", feeds=[feed for feed in project().feeds.values() if not feed.by_default])


@pages.get("/edit")
def edit() -> str:
    name = request.args.get("name") or None
    if name and name not in editor().names():
        abort(404, f"rules.csv has no feed {name}.")
    samples = samples_for(project(), history(), project_cache().folders, name)
    return _page(editor().draft(name), samples, next(iter(samples), "") if name else "")


def _page(draft: FeedDraft, samples: Mapping[str, Path], sample: str, problem: str | None = None) -> str:
    sharers = editor().others_using_controlfile(draft.feed) if draft.feed else []
    shown = {"samples": samples, "sample": sample, "problem": problem, "sharers": sharers}
    return render_template("feed.html", draft=draft, sections=settings.sections(), **shown)


def _draft() -> FeedDraft:
    cells = {column: request.form.get(f"cell-{column}", "") for column in COLUMNS}
    return FeedDraft(request.args.get("name") or None, request.form["version"], cells, request.form.get("fields", ""))


def _samples(draft: FeedDraft, chosen: str) -> dict[str, Path]:
    """The sample files on offer, by key. A form names a sample only by its key, never by a path."""
    uploaded = {chosen: path} if (path := site().uploads.get(chosen)) else {}
    return uploaded | samples_for(project(), history(), project_cache().folders, draft.feed)


@pages.post("/edit")
def change() -> ResponseReturnValue:
    draft, action, sample = _draft(), request.form["action"], request.form.get("sample", "")
    try:
        if upload := request.files.get("upload"):
            sample = site().keep_upload(upload.filename or "", upload.stream)
        if action == "save":
            editor().save(draft)
            return redirect(url_for(".index", saved=draft.name), 303)
        is_blank = not draft.feed and not draft.controlfile.strip()
        if (path := _samples(draft, sample).get(sample)) and (action == "infer" or is_blank):
            draft = inferred(draft, path)
    except EltkitError as error:
        problem = f"Nothing was saved: {error}" if action == "save" else str(error)
        return _page(draft, _samples(draft, sample), sample, problem), 409 if isinstance(error, ChangedError) else 422
    return _page(draft, _samples(draft, sample), sample)


@pages.post("/preview")
def preview() -> str:
    draft, sample = _draft(), request.form.get("sample", "")
    shown: dict[str, Any] = {"preview": None, "problem": None}
    try:
        with editor().trial(draft) as trial:
            if path := _samples(draft, sample).get(sample):
                shown["preview"] = preview_of(trial, trial.feeds[draft.name], path)
    except EltkitError as error:
        shown["problem"] = str(error)
    return render_template("preview.html", **shown)
