"""Did last night go well?"""

from flask import Blueprint, render_template

from eltkit.web.site import project, standing

pages = Blueprint("overview", __name__)


@pages.get("/")
def index() -> str:
    return render_template("overview.html", view=standing(), project=project())
