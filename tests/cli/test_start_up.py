import importlib.util
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
COMMAND = """
import atexit, sys
from eltkit.cli.app import main
atexit.register(lambda: print(*(name for name, module in sys.modules.items() if module)))
main()
"""


def imported_by(project, *arguments, **environment):
    command = [sys.executable, "-c", COMMAND, *arguments]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_run_of_plain_models_imports_no_library_that_it_can_do_without(project):
    project.model("a", "{{ config(materialized='table') }} select 1 as k")
    project.model("b", "{# A copy. #} select * from {{ ref('a') }}")
    imported = imported_by(project, "run", "--select", "a", "b", "--project-dir", ".")
    assert project.rows("FROM b") == [(1,)]
    assert sorted(imported & {"pyarrow", "jinja2", "pydantic", "sqlglot", "rich"}) == []


def test_load_does_not_import_pandas(project, tmp_path):
    (stand_in := tmp_path / "libraries/pandas.py").parent.mkdir()
    stand_in.write_text("import os; os._exit(9)")
    project.feed()
    project.drop("t.csv", "k\n1\n")
    imported_by(project, "run", PYTHONPATH=str(stand_in.parent))
    assert project.rows("SELECT k FROM t") == [("1",)]


def test_python_model_has_pandas_after_a_load(project):
    if not importlib.util.find_spec("pandas"):
        pytest.skip("pandas is not installed")
    project.feed()
    project.drop("t.csv", "k\n1\n")
    project.write(
        "models/m.py",
        "import pandas, pyarrow\n"
        "def model(dbt, session):\n"
        "    dbt.ref('t')\n"
        "    return pyarrow.table(pandas.DataFrame({'k': [1.5, float('nan')]}))\n",
    )
    imported_by(project, "run")
    assert project.rows("FROM m") == [(1.5,), (None,)]
