"""Did last night go well?"""

import time

from flask import Blueprint, render_template

from eltkit.flow.overview import overview
from eltkit.web.site import history, project

pages = Blueprint("overview", __name__)


@pages.get("/")
def index() -> str:
    return render_template("overview.html", view=overview(project(), history(), time.time()), project=project())
