"""A project in a temporary folder, driven as a user would drive it."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import yaml

import eltkit

REPOSITORY = Path(__file__).parents[2]


class Workspace:
    def __init__(self, root):
        self.root = root
        self.outputs = {"local": {"type": "duckdb", "path": "warehouse.duckdb"}}
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        """Text or bytes. Text for a name that ends in .gz is compressed."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = gzip.compress(content.encode(), mtime=0) if name.endswith(".gz") else content.encode()
        path.write_bytes(content)
        return path

    def feed(self, controlfile=None, name="t", **settings):
        """Make rules.csv hold one feed."""
        self.write("rules.csv", ",".join(["name", *settings]) + "\n")
        with (self.root / "rules.csv").open("a") as rules:
            print(
                name, *('"' + str(value).replace('"', '""') + '"' for value in settings.values()), sep=",", file=rules
            )
        if controlfile:
            self.write(f"controlfiles/{name}.ctl", controlfile)

    def model(self, name, sql, **config):
        header = f"{{{{ config(**{config!r}) }}}}\n" if config else ""
        self.write(f"models/{name}.sql", header + sql)

    def output(self, name, settings):
        self.outputs[name] = settings
        self.write("profiles.yml", yaml.safe_dump({"test": {"outputs": self.outputs}}, sort_keys=False))

    def drop(self, name, content):
        """Deliver a file to the inbox, an hour old."""
        path = self.write(f"data/incoming/{name}", content)
        os.utime(path, (path.stat().st_mtime - 3600,) * 2)
        return path

    def run(self, **options):
        return eltkit.run(self.root, **options)

    def load(self, name, content, **options):
        """Deliver one file and run. Returns its result."""
        self.drop(name, content)
        report = self.run(**options)
        assert report.errors == []
        (result,) = report.files
        return result

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "eltkit", *arguments]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, timeout=120, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def engine(self):
        return duckdb.connect(self.root / "warehouse.duckdb")

    def rows(self, sql):
        """Run SQL in the engine file."""
        with self.engine() as engine:
            engine.execute("SET TimeZone = 'UTC'")
            return engine.execute(sql).fetchall()

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def files(self, folder):
        """The names below a folder of data/."""
        base = self.root / "data" / folder
        return sorted(
            str(path.relative_to(base)) for path in base.rglob("*") if path.is_file() and ".ledger" not in path.parts
        )


def places(result):
    """Where a file's errors are."""
    return [(error.line, error.field) for error in result.errors]


def statuses(report):
    return {file.file: file.status for file in report.files}
