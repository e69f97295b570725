import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.site import serving

QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture
def serve(project):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(serving(project.root, *options, **more))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET.split())]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, no dialog open, and no request leave loopback."""
    surprises = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", surprises.append)
        tab.on("dialog", lambda dialog: (dialog.type == "beforeunload" or surprises.append(dialog), dialog.accept()))
        tab.on("console", lambda message: "-src" in message.text and surprises.append(message.text))
        tab.on(
            "request",
            lambda sent: sent.url.startswith(("http://127.0.0.1:", "http://localhost:")) or surprises.append(sent),
        )
        yield tab
    assert surprises == []


@pytest.fixture
def orders(project):
    """A feed with one file loaded and one failed, and a model on it."""
    project.feed("id N integer\nshop N varchar(4)\nprice N float;range(0,)", "orders", owner="Ana")
    project.model(
        "totals", "SELECT shop, sum(price) AS total FROM {{ ref('orders') }} GROUP BY 1", materialized="table"
    )
    project.drop("orders_1.csv", "id,shop,price\n1,Oslo,5\n")
    project.drop("orders_2.csv", 'id,shop,price\r\n2,"Rome",1.5\r\n3,Lisbon,2\n4,Bern,-4\r\n5,Bern,x\r\n6, Oslo ,-1')
    project.run()
    return project
