"""What the pages say of runs, files, targets and models."""

import itertools
import random
import re
import subprocess
import sys
import time
from html import unescape

import pytest

from eltkit.web.layout import BOX_HEIGHT, draw
from tests.support.site import words
from tests.web.test_guards import PAGES


def test_new_project_has_pages_and_gains_no_file(project, serve):
    project.feed("a N integer")
    site, before = serve(), sorted(project.root.rglob("*"))
    assert "Nothing has run yet" in site.text("/")
    for path in ("/failed", "/runs", "/steps", "/files", "/graph", "/feeds", "/feeds/edit"):
        assert site.get(path).status_code == 200
    assert sorted(project.root.rglob("*")) == before


def test_overview_names_late_feeds_owners_totals_and_broken_models(orders, serve):
    orders.feed(None, "orders", owner="Ana", sla="1s")
    orders.model("broken", "SELECT nope FROM {{ ref('orders') }}")
    orders.run()
    site = serve()
    time.sleep(1)
    text = site.text("/")
    assert re.search(r"orders ?: it is [\d.]+ ?m?s late", text)
    assert re.search("broken ?: .*nope", text)
    assert re.search("orders failed orders_1.csv just now 1 1s .* Ana", text)
    assert re.findall(r"last 30 days (\d+)", text) == ["1", "2", "4"]


def test_job_that_failed_needs_attention_until_it_runs_well(project, serve):
    project.write("rules.csv", "name,files\nsweep,none\nt,\n")
    project.write("hooks/sweep.pre.sh", "test -e mended")
    project.run()
    project.load("t.csv", "a\n1\n", select="t")
    site = serve()
    assert ": hooks/sweep.pre.sh: it exited with status 1" in site.text("/")
    project.write("mended", "")
    project.run()
    assert "All is well" in site.text("/")


def test_model_at_the_end_of_a_long_chain_has_its_page(project, serve):
    project.model("m0", "SELECT 1 AS one")
    for number in range(1, 300):
        project.model(f"m{number}", f"SELECT one FROM {{{{ ref('m{number - 1}') }}}}")
    assert "one INTEGER m298.one" in serve().text("/node", name="m299")


def test_source_and_seed_have_pages(project, serve):
    project.feed("a N integer")
    project.write("seeds/codes.csv", "code\nx\n")
    project.write("models/s.yml", "sources:\n- {name: raw, schema: main, tables: [{name: t, description: As sent.}]}")
    project.model("m", "SELECT a, code FROM {{ source('raw', 't') }}, {{ ref('codes') }}")
    site = serve()
    assert re.findall(r'data-from="([^"]*)" data-to="m"', site.get("/graph").text) == ["codes", "source:raw.t"]
    assert "As sent." in site.text("/node", name="source:raw.t")
    assert "code VARCHAR m.code" in site.text("/node", name="codes")


def test_target_shows_its_lag_until_a_resubmission_catches_it_up(project, pg, serve):
    project.feed("a N integer")
    project.load("t_1.csv", "a\n1\n", target="pg")
    site = serve("--target", "pg")
    assert "pg published none" in site.text("/")
    project.load("t_2.csv", "a\nx\n")
    project.load("t_3.csv", "a\n3\n")
    assert "pg behind" in site.text("/")
    site.settled(
        site.submit(site.get("/failed/file", feed="t", name="t_2.csv"), {"action": "resubmit", "text-2-1": "2"})
    )
    assert pg("SELECT a FROM t ORDER BY 1") == [(1,), (2,), (3,)]
    assert "2 sent" in site.text("/node", name="target:pg")


def test_files_are_filtered_and_paged_without_gaps(project, serve):
    project.feed("a N integer")
    for number in range(120):
        project.drop(f"t_{number}.csv", f"a\n{number if number % 40 else 'x'}\n")
    project.run()
    site = serve()

    def listed(**filters):
        names, page = [], site.get("/files", **filters)
        while names.extend(re.findall(r">t_(\d+).csv<", page.text)) or (
            link := re.search('"next" href="(.*?)"', page.text)
        ):
            page = site.client.get(site.origin + unescape(link[1]))
        return sorted(map(int, names))

    assert listed() == list(range(120))
    assert listed(status="loaded", feed="t") == [number for number in range(120) if number % 40]
    assert listed(file="_11") == [11, *range(110, 120)]
    assert listed(until="2001-01-01") == listed(feed="other") == []
    assert "3 files failed" in site.text("/runs", status="failed")
    assert "No runs" in site.text("/runs", status="succeeded")


def test_story_follows_a_canonical_name_through_resends(project, serve):
    project.feed("a N integer", files=r"qr/(day_\d+)_v\d\.csv/", resend="replace")
    for name, value in [("day_1_v1.csv", "x"), ("day_11_v1.csv", 5), ("day_1_v2.csv.gz", 1), ("day_1_v3.csv", 1)]:
        project.load(name, f"a\n{value}\n")
    story = serve().text("/files/story", feed="t", name="day_1_v2.csv.gz")
    assert re.findall(r"(\w+) (day_\S+) 20", story) == [
        ("duplicate", "day_1_v3.csv"),
        ("loaded", "day_1_v2.csv.gz"),
        ("failed", "day_1_v1.csv"),
    ]


def test_run_shows_a_timeline_with_hook_output_and_audit_rows(project, serve):
    project.feed("a N integer")
    project.write("hooks/t.pre.sh", "sleep 0.3; echo fetched it")
    project.write("hooks/t.audit_report.sql", "SELECT sum(a) AS grand_total FROM {{ staged }}")
    project.model("m", "FROM {{ ref('t') }}")
    project.load("t.csv", "a\n40\n2\n")
    page = serve().get("/runs/1")
    assert "fetched it" in words(page)
    assert "grand_total 42" in words(page)
    bars = [tuple(map(float, bar)) for bar in re.findall(r'<rect x="([\d.]+)%" width="([\d.]+)%"', page.text)]
    assert len(bars) == 4
    assert all(start + length <= 100.01 for start, length in bars)
    assert bars[-1][0] >= max(length for _, length in bars[:-1]) - 1


def test_model_page_has_its_docs_tests_sql_and_column_lineage(orders, serve):
    orders.write(
        "models/docs.yml",
        "models:\n- name: totals\n  description: Sales by shop.\n"
        "  columns:\n  - {name: shop, description: Its town., tests: [unique]}",
    )
    orders.model("best", "SELECT max(total) AS most FROM {{ ref('totals') }}")
    orders.run()
    text = serve().text("/node", name="totals")
    for part in ("Sales by shop.", "Its town.", "orders.price best.most", "unique_totals_shop passed", "DOUBLE"):
        assert part in text
    assert re.search(r"""ref\('orders'\) .* Compiled SQL .* FROM "?main"?\."?orders""", text)


def test_mistake_in_the_project_is_shown_over_its_last_good_state(orders, serve):
    site = serve()
    orders.model("later", "FROM {{ ref('totls') }}")
    assert re.search("last good state.*models/later.sql.*orders_2.csv", site.text("/"))
    orders.model("later", "FROM {{ ref('totals') }}")
    assert "later model" in site.text("/graph")


def test_every_page_and_the_editor_work_while_a_run_holds_the_engine(orders, serve):
    orders.write("hooks/orders.pre.sh", "touch ready; until [ -e gate ]; do sleep 0.1; done")
    orders.drop("orders_3.csv", "id,shop,price\n9,Oslo,5\n")
    site = serve()
    with subprocess.Popen([sys.executable, "-m", "eltkit", "run"], cwd=orders.root, stdout=subprocess.DEVNULL) as run:
        try:
            while not (orders.root / "ready").exists():
                assert run.poll() is None
                time.sleep(0.05)
            for path in PAGES:
                assert site.client.get(site.base + path).status_code == 200, path
            assert "running Run #2" in site.text("/")
            running = site.get("/runs/2")
            page = site.get("/failed/file", feed="orders", name="orders_2.csv")
            assert "3 errors in 5 rows" in words(site.submit(page, {"action": "check", "text-3-1": "3,Faro,2"}))
        finally:
            (orders.root / "gate").write_text("")
    assert "data-live" in running.text
    assert "orders_3.csv" in words(site.settled(running))


@pytest.mark.parametrize("seed", range(3))
def test_large_graph_has_no_overlap_and_no_line_through_a_box(seed):
    chance = random.Random(seed)
    names = [f"model_{number}" for number in range(500)]
    parents = {name: chance.sample(names[:at], min(at, chance.randrange(3))) for at, name in enumerate(names)}
    drawing = draw(parents)
    boxes = {box.id: box for box in drawing.boxes}
    assert len(drawing.boxes) == len(boxes) == 500
    for one, other in itertools.combinations(drawing.boxes, 2):
        assert abs(one.y - other.y) > BOX_HEIGHT or one.x + one.width < other.x or other.x + other.width < one.x
    assert all(box.y >= 0 and box.y + BOX_HEIGHT <= drawing.height for box in drawing.boxes)
    assert len(drawing.lines) == sum(map(len, parents.values()))
    for line in drawing.lines:
        assert boxes[line.parent].x + boxes[line.parent].width < boxes[line.child].x
        for x, y in ((int(x), int(y)) for x, y in re.findall(r"(\d+) (\d+)H", line.path)):
            assert not any(box.x == x and box.y <= y <= box.y + BOX_HEIGHT for box in drawing.boxes)


def test_overview_of_many_feeds_puts_the_troubled_first_and_links_to_the_rest(project, serve):
    project.write("rules.csv", "name,sla\n" + "".join(f"quiet_{n},\n" for n in range(101)) + "tardy,1s\n")
    site = serve()
    text = site.text("/")
    assert "tardy late" in text and "All 102" in text and "quiet_100" not in text
    assert "quiet_100" in site.text("/", all=1)
