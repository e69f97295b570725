"""Fixtures for unattended running. A test module asks for them with `pytest_plugins`. PYTEST_DONT_REWRITE"""

import signal
import subprocess
import sys

import pytest
import yaml

import eltkit
from tests.support import servers


def configure(project, **sections):
    """Give the profile further sections, such as `connections`."""
    project.write("profiles.yml", yaml.safe_dump({"test": {"outputs": project.outputs, **sections}}, sort_keys=False))


def loaded(project):
    """The files that the history shows as loaded, oldest first. It needs no engine."""
    return [step.name for step in reversed(eltkit.past_steps(project.root, status="loaded", limit=1000))]


def killed_at(project, place, *arguments):
    """Run a command that dies, as by kill -9, on calling `place`, which is like `module:Class.method`."""
    module, _, name = place.partition(":")
    code = f"import os, {module} as m, eltkit.cli.app as app; m.{name} = lambda *a, **k: os._exit(9); app.main()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 9, done.stdout + done.stderr


class Service:
    """`eltkit watch`, in a process of its own."""

    def __init__(self, project, *arguments):
        self.log = project.root.parent / "watch.log"
        with self.log.open("w") as log:
            command = [sys.executable, "-m", "eltkit", "watch", *arguments]
            self.process = subprocess.Popen(command, cwd=project.root, stdout=log, stderr=log)
        self.wait_to_say("Watching")

    def said(self):
        return self.log.read_text()

    def wait_for(self, condition):
        try:
            servers.wait_for(lambda: condition() or self.process.poll() is not None)
        except AssertionError:
            pytest.fail(f"it never happened:\n{self.said()}")
        assert self.process.poll() is None, self.said()

    def wait_to_say(self, text):
        self.wait_for(lambda: text in self.said())

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.said()
        assert "Traceback" not in self.said()
        assert servers.PASSWORD not in self.said()


@pytest.fixture
def start_watch(project):
    started = []

    def start(*arguments):
        started.append(Service(project, *arguments))
        return started[-1]

    yield start
    for service in started:
        service.process.kill()
        service.process.wait()


@pytest.fixture
def site():
    with servers.web_server() as running:
        yield running


@pytest.fixture
def certificates(tmp_path):
    return servers.Certificates(tmp_path)


@pytest.fixture
def broker(tmp_path_factory):
    server = servers.Broker(tmp_path_factory.mktemp("broker"))
    server.start()
    yield server
    server.stop()
