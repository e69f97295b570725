"""An eltkit project for a trial, and checks on what a contender stored."""

import shutil

import duckdb
import yaml

from benchmarks import prices


def eltkit_project(bench, folder, database=None, controlfile=None, **settings):
    """One feed, `prices`. With a database, it is the target `pg`."""
    (folder / "controlfiles").mkdir()
    if controlfile:
        (folder / "controlfiles/prices.ctl").write_text(controlfile)
    else:
        shutil.copy(prices.CONTROLFILE, folder / "controlfiles/prices.ctl")
    (folder / "rules.csv").write_text(",".join(["name", *settings]) + "\n" + ",".join(["prices", *settings.values()]))
    outputs = {"local": {"type": "duckdb", "path": "warehouse.duckdb", "settings": bench.engine_settings}}
    outputs |= {"pg": database.output()} if database else {}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"bench": {"target": "local", "outputs": outputs}}))


def deliver(folder, *paths):
    (folder / "data/incoming").mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / "data/incoming" / path.name).hardlink_to(path)


def stored_in(file, table, *sources):
    """A check that a DuckDB file's table has the rows of `sources`."""

    def check(_):
        with duckdb.connect(file, read_only=True) as connection:
            assert connection.execute(prices.TOTALS.format(table)).fetchall() == prices.totals(*sources)

    return check


def published_in(database, table, *sources):
    def check(_):
        assert database(prices.TOTALS.format(table)) == prices.totals(*sources)

    return check


def says(text):
    def check(output):
        assert text in output, output[-2000:]

    return check
