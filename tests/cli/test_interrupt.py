import signal
import subprocess
import sys
from functools import partial

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("models", [["a"], ["a", "b"]])
def test_ctrl_c_stops_a_long_query_without_a_traceback(project, models):
    for name in models:
        project.model(name, "SELECT count(*) FROM range(1e12::BIGINT) WHERE hash(range) = 1", materialized="table")
    project.write("hooks/a.pre.sh", "echo > started")
    subprocess.run(["mkfifo", project.root / "started"], check=True)
    command = [sys.executable, "-m", "eltkit", "run"]
    # Tests that a shell starts in the background inherit an ignored SIGINT.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as run:
        try:
            (project.root / "started").read_text()
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.5)
            run.send_signal(signal.SIGINT)
            _, said = run.communicate(timeout=60)
        finally:
            run.kill()
    assert (run.returncode, said.split(".")[0]) == (130, "Interrupted")
    assert "Traceback" not in said
