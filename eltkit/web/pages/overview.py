"""The home page: the state of each feed and target, and the latest runs."""

from flask import Blueprint, render_template

from eltkit.history.overview import recent_days
from eltkit.web.pages import text
from eltkit.web.site import current_overview, history, project

pages = Blueprint("overview", __name__)
_FEEDS = 100


@pages.get("/")
def index() -> str:
    view = current_overview()
    feeds = view.feeds if text("all") else view.foremost(_FEEDS)
    days = recent_days(history(), [feed.feed for feed in feeds])
    return render_template("overview.html", view=view, feeds=feeds, days=days, project=project())
