"""Pass a backlog through a feed whose keep_rows is N to a lake, and watch the engine file and the memory meanwhile."""

import argparse
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
import psutil
import yaml

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, ENVIRONMENT, Bench
from benchmarks.projects import eltkit_project

# The days that make a file of about a million rows.
DAYS = 14
STAGES = 5


def sample(bench):
    query = prices.rows(0, DAYS)
    return datasets.written(bench, f"prices_1_{DAYS}.csv.gz", query, "FORMAT csv, COMPRESSION gzip")


def prepare(bench, folder, files, keep_rows):
    """Each file is a copy of one that is compressed, so that a large backlog takes little time or space to make."""
    eltkit_project(bench, folder, keep_rows=keep_rows, resend="add")
    profiles = yaml.safe_load((folder / "profiles.yml").read_text())
    profiles["bench"]["outputs"]["lake"] = {"type": "lake", "path": "lake"}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profiles))
    (folder / "data/incoming").mkdir(parents=True)
    for number in range(files):
        shutil.copy2(sample(bench), folder / f"data/incoming/prices_{number}.csv.gz")


def watch(folder, files):
    """Run eltkit. For each stage of the backlog, gives its end in seconds, and the peak bytes of disk and memory."""
    stages, start = {}, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen([ELTKIT, "run", "--target", "lake"], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
        while run.poll() is None:
            with suppress(FileNotFoundError, psutil.Error):
                taken = files - len(list(folder.glob("data/incoming/*.gz")))
                disk = sum(path.stat().st_size for path in folder.glob("warehouse.duckdb*") if path.is_file())
                _, most_disk, most_memory = stages.get(stage := min(taken * STAGES // files, STAGES - 1), (0, 0, 0))
                stages[stage] = (
                    time.perf_counter() - start,
                    max(most_disk, disk),
                    max(most_memory, run.memory_info().rss),
                )
            time.sleep(0.05)
        if run.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read()[-3000:])
    return stages


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.passing", description=__doc__)
    parser.add_argument("--files", type=int, default=100, help="of 1,008,000 rows each")
    parser.add_argument("--keep-rows", choices="NY", default="N", help="Y, to compare")
    parser.add_argument("--cache", type=Path, default=Path(__file__).with_name(".cache"))
    options = parser.parse_args()
    with ExitStack() as stack:
        bench = Bench(options.cache.absolute(), DAYS, None, stack)
        ((rows, cents, days),) = prices.totals(sample(bench))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.cache)))
        prepare(bench, folder, options.files, options.keep_rows)
        stages = watch(folder, options.files)
        found = duckdb.sql(prices.totals_of(f"'{folder}/lake/prices/*.parquet'")).fetchall()
        assert found == [(rows * options.files, cents * options.files, days)], found
    print("| Million rows | Seconds | Engine file, peak MB | Memory, peak MB |\n|---|---|---|---|")
    for stage, (seconds, disk, memory) in stages.items():
        millions = rows * options.files * (stage + 1) / STAGES / 1e6
        print(f"| Up to {millions:.0f} | {seconds:.0f} | {disk / 2**20:,.0f} | {memory / 2**20:,.0f} |")


if __name__ == "__main__":
    main()
