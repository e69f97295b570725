"""Runs eltkit in a real process that is killed, with SIGKILL, at a chosen step.

A step is each statement that changes the engine, each side of each commit, each block read, and each file that is
created, moved or removed. One parent imports eltkit and forks a child for each run, which saves most of the time.
"""

import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager

from tests.support.workspace import REPOSITORY


@contextmanager
def crashing_runs(*habits):
    """Yields `run(root, step)`, which gives the exit status: -9 if it was killed. Step 0 is never reached.

    With the habit `follow`, models follow the change however small their inputs are.
    """
    command = [sys.executable, "-m", __name__, *habits]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:

        def run(root, step=0, command="run", **options):
            print(json.dumps([str(root), step, command, options]), file=parent.stdin, flush=True)
            return int(parent.stdout.readline())

        yield run


def _run(root, fatal_step, command, options):
    import eltkit
    from eltkit.engine.engine import Engine
    from eltkit.readers.content import Content

    taken = 0

    def step():
        nonlocal taken
        taken += 1
        if taken == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_file(event, arguments):
        writes = event in ("os.rename", "os.remove") or (event == "open" and {"w", "a"} & set(str(arguments[1])))
        if writes and str(arguments[0]).startswith((f"{root}/data", f"{root}/.warehouse")):
            step()

    @contextmanager
    def transaction(self, original=Engine.transaction):
        with original(self):
            yield
            step()
        step()

    def execute(self, *statements, original=Engine.execute):
        for statement in statements:
            original(self, statement)
            if statement.startswith(('INSERT INTO "main', 'DELETE FROM "main', "UPDATE _eltkit.receipts")):
                step()

    def blocks(self, *arguments, original=Content.blocks, **options):
        for block in original(self, *arguments, **options):
            step()
            yield block

    sys.addaudithook(on_file)
    Engine.transaction, Engine.execute, Content.blocks = transaction, execute, blocks
    report = getattr(eltkit, command)(project_dir=root, target="pg", **options)
    print(*report.errors, *(table.message for table in report.published if table.message), sep="\n", file=sys.stderr)
    return 0 if report.ok else 1


def _serve():
    from eltkit import plugins

    if "follow" in sys.argv:
        from pytest import MonkeyPatch

        from tests.build.support import follow_at_any_size

        follow_at_any_size(MonkeyPatch())
    for kind, name in (("readers", "csv"), ("targets", "postgres")):
        plugins.load(kind, name)
    for request in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                os._exit(_run(*json.loads(request)))
            finally:
                traceback.print_exc()
                os._exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
