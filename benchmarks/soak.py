"""Drop files on `eltkit watch` at random, kill it and restart Postgres meanwhile, and then account for every row.

A file's latency runs from its arrival in the inbox until a reader of Postgres sees its rows.
"""

import argparse
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import yaml

from tests.support.postgres import Database, running_server

ROWS = 20
BAD_SHARE = 0.02
# A file that arrives this soon after a fault, or is still on its way then, is not counted as undisturbed.
RECOVERY = 10.0


class Service:
    def __init__(self, folder):
        self.folder, self.lives = folder, []
        self.start()

    def start(self):
        with (self.folder / "watch.log").open("a") as log:
            command = [sys.executable, "-m", "eltkit", "watch", "--target", "pg"]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.lives.append([])

    def restart(self):
        self.process.kill()
        self.process.wait()
        self.start()

    def measure(self):
        with suppress(psutil.Error):
            self.lives[-1].append(psutil.Process(self.process.pid).memory_info().rss / 1e6)


def make_project(folder, database, settle):
    (folder / "controlfiles").mkdir()
    (folder / "data/incoming").mkdir(parents=True)
    (folder / "rules.csv").write_text(f"name,settle\nticks,{settle}\n")
    (folder / "controlfiles/ticks.ctl").write_text("file N integer\nline N integer\nprice N decimal(8,2);range(0,)\n")
    outputs = {"local": {"type": "duckdb", "path": "warehouse.duckdb"}, "pg": database.output()}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"soak": {"outputs": outputs}}))


def drop_files(folder, times, bad, arrived):
    """Each is written in place, as a sender would."""
    start = time.monotonic()
    for number, offset in enumerate(times):
        time.sleep(max(start + offset - time.monotonic(), 0))
        prices = ["-1" if number in bad and line == ROWS // 2 else f"{line}.25" for line in range(ROWS)]
        text = "file,line,price\n" + "".join(f"{number},{line},{price}\n" for line, price in enumerate(prices))
        (folder / f"data/incoming/ticks_{number}.csv").write_text(text)
        arrived[number] = time.monotonic()


def read_postgres(database, seen, service, stop):
    """Files get their ids in the order that they load, so only ids above the highest seen need reading."""
    highest, measured = 0, 0.0
    while not stop.is_set():
        with suppress(psycopg.Error), database.connect() as connection:
            while not stop.wait(0.02):
                query = "SELECT DISTINCT file, file_id FROM ticks WHERE file_id > %s"
                for number, file_id in connection.execute(query, [highest]):
                    seen.setdefault(number, time.monotonic())
                    highest = max(highest, file_id)
                if time.monotonic() > measured + 1:
                    measured = time.monotonic()
                    service.measure()
        time.sleep(0.05)


def cause_faults(options, chance, service, server):
    """In the first half, so that the second is one long life whose memory can be judged. Returns their spans."""
    faults, start, spans = ["kill"] * options.kills + ["restart"] * options.restarts, time.monotonic(), []
    chance.shuffle(faults)
    for fault, offset in zip(faults, sorted(chance.uniform(2, options.seconds / 2) for _ in faults), strict=True):
        time.sleep(max(start + offset - time.monotonic(), 0))
        began = time.monotonic()
        if fault == "kill":
            service.restart()
        else:
            server.stop()
            time.sleep(chance.uniform(1, 4))
            server.start()
        spans.append((began, time.monotonic() + RECOVERY))
    return spans


def check(folder, database, good, bad):
    found = database("SELECT file, count(*), count(DISTINCT line), sum(price) FROM ticks GROUP BY 1")
    total = sum(line + 0.25 for line in range(ROWS))
    assert {row[0]: (row[1], row[2], float(row[3])) for row in found} == dict.fromkeys(good, (ROWS, ROWS, total))
    names = {
        part: {path.name for path in (folder / "data" / part).rglob("*.csv")}
        for part in ("archive", "fail", "incoming")
    }
    expected = {"archive": good, "fail": bad, "incoming": ()}
    assert names == {part: {f"ticks_{number}.csv" for number in numbers} for part, numbers in expected.items()}
    assert "Traceback" not in (folder / "watch.log").read_text()


def latencies(title, seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    print(f"| {title} | {len(seconds):,} | {cuts[49]:.2f} | {cuts[98]:.2f} | {max(seconds):.2f} |")


def report(arrived, seen, spans, memory):
    print("| Files | Count | Median, s | 99th percentile, s | Longest, s |\n|---|---|---|---|---|")
    latencies("All good ones", [seen[number] - arrived[number] for number in seen])
    calm = [n for n in seen if not any(arrived[n] < end and seen[n] > start for start, end in spans)]
    latencies("Undisturbed by a fault", [seen[number] - arrived[number] for number in calm])
    quarters = [statistics.median(memory[len(memory) * at // 4 : len(memory) * (at + 1) // 4]) for at in range(4)]
    print(f"\nMemory by quarter of the last life ({len(memory)} s): {', '.join(f'{q:.0f}' for q in quarters)} MB.")
    assert quarters[3] < quarters[1] * 1.1, "memory grows"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--restarts", type=int, default=3)
    parser.add_argument("--settle", default="", help="the feed's, such as 0")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    times = sorted(chance.uniform(0, options.seconds) for _ in range(options.files))
    bad = set(chance.sample(range(options.files), round(options.files * BAD_SHARE)))
    good, arrived, seen, stop = set(range(options.files)) - bad, {}, {}, threading.Event()
    with running_server() as server, tempfile.TemporaryDirectory(prefix="eltkit-soak-") as name:
        folder, database = Path(name), Database(server.port)
        make_project(folder, database, options.settle)
        database("CREATE TABLE ticks (file bigint, line bigint, price numeric(8,2), file_id bigint)")
        database("CREATE INDEX ON ticks (file_id)")
        service = Service(folder)
        try:
            threading.Thread(target=read_postgres, args=[database, seen, service, stop], daemon=True).start()
            sender = threading.Thread(target=drop_files, args=[folder, times, bad, arrived], daemon=True)
            sender.start()
            spans = [(0, time.monotonic() + RECOVERY), *cause_faults(options, chance, service, server)]
            sender.join()
            deadline = time.monotonic() + 120
            while (
                len(seen) < len(good) or any((folder / "data/incoming").glob("*.csv"))
            ) and time.monotonic() < deadline:
                time.sleep(0.2)
            stop.set()
            service.process.send_signal(signal.SIGTERM)
            assert service.process.wait() == 0
        finally:
            service.process.kill()
        check(folder, database, good, bad)
    print(f"{len(good) * ROWS:,} rows are in Postgres once each, and {len(bad):,} bad files are in the fail folder.\n")
    report(arrived, seen, spans, service.lives[-1])


if __name__ == "__main__":
    main()
