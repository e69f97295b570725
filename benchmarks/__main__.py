"""Time eltkit, the floor and the peers on the same files, and check every result."""

import argparse
import compileall
import json
import pkgutil
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from benchmarks import workloads
from benchmarks.datasets import KINDS
from benchmarks.harness import OURS, UNRANKED, Bench, measure

HERE = Path(__file__).parent


def install_peers(folder):
    if not (folder / "bin/dbt").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "-r", HERE / "peers/requirements.txt"], check=True)
    return folder.absolute()


def row(name, data, timings):
    ours, floor = timings["eltkit"], timings.get("floor")
    peers = sorted((timing.seconds, peer) for peer, timing in timings.items() if peer not in OURS)
    best = next((seconds for seconds, peer in peers if peer not in UNRANKED), None)
    cells = [
        f"`{name}`",
        data,
        f"{ours.seconds:.2f}",
        f"{ours.megabytes:,.0f}",
        f"{floor.seconds:.2f}" if floor else "",
        f"{ours.seconds / floor.seconds:.2f}" if floor else "",
        "; ".join(f"{peer} {seconds:.2f}" for seconds, peer in peers),
        f"{ours.seconds / best:.2f}" if best else "",
    ]
    return "| " + " | ".join(cells) + " |"


def main():
    modules = [
        import_module(f"{workloads.__name__}.{found.name}") for found in pkgutil.iter_modules(workloads.__path__)
    ]
    known = {workload.name: workload for module in modules for workload in module.WORKLOADS}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=", ".join(known))
    parser.add_argument("names", nargs="*", help="workloads, or prefixes that end in a colon; by default the main ones")
    parser.add_argument(
        "--peers", nargs="?", type=Path, const=HERE / ".cache/peers", help="with the peers, in this venv"
    )
    parser.add_argument("--only", help="contenders, separated by commas")
    parser.add_argument("--data", default=",".join(KINDS), help="kinds of data, separated by commas (%(default)s)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--days", type=int, default=70, help="of 72,000 rows each")
    parser.add_argument("--memory-limit", help="the engine's, such as 1GB")
    parser.add_argument("--cache", type=Path, default=HERE / ".cache", help="where generated files are kept")
    parser.add_argument("--json", type=Path, help="also write the timings to this file")
    options = parser.parse_args()
    names = [name for given in options.names for name in known if given in (name, name.partition(":")[0] + ":")]
    if options.names and not names:
        parser.error("no such workload")
    compileall.compile_dir(HERE.parent / "eltkit", quiet=1)
    print("| Workload | Data | eltkit, s | Peak MB | Floor, s | To floor | Peers, s | To best peer |\n|" + "---|" * 8)
    results = {}
    with ExitStack() as stack:
        settings = {"memory_limit": options.memory_limit} if options.memory_limit else {}
        peers = options.peers and install_peers(options.peers)
        bench = Bench(options.cache.absolute(), options.days, peers, stack, settings)
        for name in names or [name for name, workload in known.items() if workload.by_default]:
            entered = [contender for contender in known[name].contenders if peers or contender in OURS]
            chosen = [c for c in entered if not options.only or c in ("eltkit", *options.only.split(","))]
            for data in options.data.split(",") if known[name].any_data else [""]:
                bench.data = KINDS[data or "prices"]
                timings = results.setdefault(name, {})[data] = measure(bench, known[name], chosen, options.repeats)
                print(row(name, data, timings), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, default=vars, indent=1) + "\n")


main()
