"""The package installs outside the checkout, and the example project runs."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import eltkit
from tests.support.workspace import REPOSITORY, Workspace, places, statuses

pytestmark = pytest.mark.slow

NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "data", "target", "warehouse.*", "tests", "benchmarks")


def call(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_fresh_install_can_init_and_run(tmp_path, kind):
    source = shutil.copytree(REPOSITORY, tmp_path / "source", ignore=NOT_SOURCE)
    if kind == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
        (requirement,) = tmp_path.glob("eltkit-*.whl")
    else:
        for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=test", "commit", "-m", "."]):
            call("git", *command, cwd=source)
        requirement = f"git+file://{source}"
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    # The dependencies are borrowed. A folder that is only put on the path brings no editable install with it.
    packages = call(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    shutil.rmtree(source)
    shop = Workspace(tmp_path / "shop")
    assert call(python, "-c", "import eltkit; print(eltkit.__file__)", cwd=shop.root).startswith(packages)
    for command in ("init", "run"):
        call(python.with_name("eltkit"), command, cwd=shop.root)
    assert shop.column("SELECT count(*) FROM daily_sales") == [2]


def test_the_example_job_goes_from_the_inbox_to_postgres_and_can_be_repeated(tmp_path, new_database, monkeypatch):
    example, database = Workspace(shutil.copytree(REPOSITORY, tmp_path / "example", ignore=NOT_SOURCE)), new_database()
    # A clone has this folder too, with SQL and YAML that are no part of the example.
    shutil.copytree(REPOSITORY / "tests", example.root / "tests")
    for name, value in {
        "HOST": "127.0.0.1",
        "PORT": database.port,
        "USER": "postgres",
        "DATABASE": database.name,
    }.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    for status in ("loaded", "duplicate"):
        for sample in (REPOSITORY / "samples/incoming").iterdir():
            example.drop(sample.name, sample.read_bytes())
        report = example.run(select="five_min_prices", target="prod")
        assert (report.ok, set(statuses(report).values())) == (True, {status})
        assert database("SELECT (SELECT count(*) FROM five_minute_prices), count(*) FROM price_datamart") == [
            (4320, 15)
        ]
    (bad,) = eltkit.validate((REPOSITORY / "samples/bad").iterdir(), example.root).files
    assert places(bad) == [(9, "island"), (22, "trading_date"), (38, "market_time"), (38, "price"), (51, None)]
