import json
import sys

import pytest

from tests.build.dbt_parity import RECORD, play

pytestmark = pytest.mark.slow


def test_a_dbt_project_leaves_the_tables_that_dbt_duckdb_leaves_after_every_run(tmp_path):
    recorded = json.loads(RECORD.read_text())
    for step, (ours, theirs) in enumerate(zip(play([sys.executable, "-m", "eltkit"], tmp_path), recorded, strict=True)):
        assert {name: rows for name, rows in ours.items() if rows != theirs.get(name)} == {
            name: rows for name, rows in theirs.items() if rows != ours.get(name)
        }, f"step {step}"
