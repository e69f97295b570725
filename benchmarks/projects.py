"""An eltkit project for a trial, and checks on what a contender stored."""

import duckdb
import yaml


def eltkit_project(bench, folder, database=None, controlfile=None, **settings):
    """One feed, named as the data is. With a database, it is the target `pg`."""
    name = bench.data.name
    (folder / "controlfiles").mkdir()
    (folder / f"controlfiles/{name}.ctl").write_text(controlfile or bench.data.controlfile)
    (folder / "rules.csv").write_text(",".join(["name", *settings]) + "\n" + ",".join([name, *settings.values()]))
    outputs = {"local": {"type": "duckdb", "path": "warehouse.duckdb", "settings": bench.engine_settings}}
    outputs |= {"pg": database.output()} if database else {}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"bench": {"target": "local", "outputs": outputs}}))


def deliver(folder, *paths):
    (folder / "data/incoming").mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / "data/incoming" / path.name).hardlink_to(path)


def stored_in(data, file, table, *sources):
    """A check that a DuckDB file's table has the rows of `sources`."""

    def check(_):
        with duckdb.connect(file, read_only=True) as connection:
            assert connection.execute(data.totals_of(table)).fetchall() == data.totals(*sources)

    return check


def published_in(data, database, table, *sources):
    def check(_):
        assert database(data.totals_of(table)) == data.totals(*sources)

    return check


def says(text):
    def check(output):
        assert text in output, output[-2000:]

    return check
