"""The project in dbt_shop/, taken through several runs.

dbt_shop.json holds the tables that dbt-duckdb leaves after each. To record them again:

    python -m tests.build.dbt_parity path/to/dbt
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

PROJECT = Path(__file__).with_name("dbt_shop")
RECORD = PROJECT.with_suffix(".json")
ORDERS = "id,customer_id,kind,cents,placed,batch\n"
CUSTOMERS = "id,name,postcode,credit,joined,vip,score,seen\n"
ANN = "1,Ann Lee,0610,10.50,2025-01-05,true,1.5,2025-03-05 10:00:00\n"
CY = "3,Cy,,9.99,2025-02-11,true,0.5,2025-03-02 08:30:00\n"
BOB = "2,Bob,6011,0,2025-02-01,false,2,2025-03-07 10:00:00\n"
WIDE = ["--vars", "{wide: true}"]
STEPS = [
    ({}, []),
    ({}, []),
    (
        {
            "seeds/orders.csv": (
                f"{ORDERS}2,1,card,999,2025-03-02,2\n5,,cash,120,2025-03-09,2\n6,3,cash,300,2025-03-02,2\n"
            ),
            "seeds/customers.csv": CUSTOMERS + ANN + CY,
        },
        [],
    ),
    (
        {
            "seeds/orders.csv": f"{ORDERS}6,2,cash,310,2025-03-02,3\n7,2,card,500,2025-03-10,3\n",
            "seeds/customers.csv": CUSTOMERS + ANN + BOB,
        },
        WIDE,
    ),
    ({"exports/taxes.csv": "code,rate\nNZ,0.2\n"}, [*WIDE, "--full-refresh"]),
]


def play(program, folder):
    """Yields the tables after each step."""
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    quiet = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    for files, options in STEPS:
        for name, text in files.items():
            (folder / name).write_text(text)
        done = subprocess.run([*program, "build", *options], cwd=folder, env=quiet, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        yield tables(folder / "warehouse.duckdb")


def tables(path):
    found = {}
    with duckdb.connect(path, read_only=True) as engine:
        listing = "select table_schema || '.' || table_name, table_type from information_schema.tables order by 1"
        for name, kind in engine.execute(listing).fetchall():
            if not re.match(r"_eltkit|\w+_dbt_test__audit", name):
                columns = ", ".join(f"{row[0]} {row[1]}" for row in engine.execute(f"describe {name}").fetchall())
                rows = engine.execute(f"select coalesce(columns(*)::varchar, 'NULL') from {name}").fetchall()
                found[name] = [f"{kind}: {columns}", *sorted(timeless("|".join(row)) for row in rows)]
    return found


def timeless(row):
    """Without the time of the run, or an id that was made from it. The project's own data is all from 2025."""
    row = re.sub(r"\b20(?!25)\d\d-\d\d-\d\d [\d:.]+", "now", row)
    return re.sub(r"[0-9a-f]{32}(?=\|now)", "id", row)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORD.write_text(json.dumps(list(play(sys.argv[1:], Path(scratch))), indent=1) + "\n")
