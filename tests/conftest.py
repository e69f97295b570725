import os

import pytest

from tests.support.postgres import Database, running_server
from tests.support.workspace import Workspace


@pytest.fixture
def project(tmp_path):
    return Workspace(tmp_path / "project")


@pytest.fixture(scope="session")
def postgres_server():
    with running_server(fsync="off") as server:
        yield server


@pytest.fixture
def new_database(postgres_server):
    made = []

    def make():
        made.append(Database(postgres_server.port))
        return made[-1]

    yield make
    for database in made:
        database.drop()


@pytest.fixture
def pg(project, new_database):
    """An empty database, which the project knows as the target `pg`."""
    database = new_database()
    project.output("pg", database.output())
    return database


def pytest_configure(config):
    config.addinivalue_line("markers", "real_warehouse: needs a real Redshift or Oracle, so CI may skip it")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("real_warehouse"):
        report.outcome, report.longrepr = "failed", f"a skipped test fails in CI: {report.longrepr}"
    return report
