"""What `decrypt` adds to a load of the big file. Compare `decrypt:pgp` less `decrypt:none` with `decrypt:gpg`."""

import shutil
from functools import partial

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload
from benchmarks.projects import deliver, eltkit_project
from benchmarks.workloads.inboxes import connect
from benchmarks.workloads.width import holds
from tests.support import encryption
from tests.support.encryption import PASSPHRASE


def with_pgp(bench, folder, stack):
    """Returns the supplier and its file. The key has gpg's usual protection, which takes a while to unlock."""
    supplier = stack.enter_context(encryption.keyring(quick=False))
    (path := folder / "prices_1.csv.gpg").write_bytes(supplier.encrypt(prices.big_file(bench).read_bytes()))
    return supplier, path


def loading(kind, bench, folder, stack):
    eltkit_project(bench, folder, **({"decrypt": "supplier"} if kind else {}))
    path = prices.big_file(bench)
    if kind == "pgp":
        supplier, path = with_pgp(bench, folder, stack)
        (folder / "etl.asc").write_bytes(supplier.secret_key())
        connect(folder, {"type": "pgp", "key_file": "etl.asc", "passphrase": PASSPHRASE})
    elif kind == "zip":
        content = encryption.locked_zip({"prices.csv": path.read_bytes()})
        (path := folder / "prices_1.zip").write_bytes(content)
        connect(folder, {"type": "zip", "password": PASSPHRASE})
    deliver(folder, path)
    return Trial([ELTKIT, "run"], holds(folder, bench.days * datasets.ROWS_A_DAY))


def gpg_alone(bench, folder, stack):
    supplier, path = with_pgp(bench, folder, stack)

    def check(_):
        assert (folder / "plain").stat().st_size == prices.big_file(bench).stat().st_size

    return Trial([shutil.which("gpg"), *supplier.login, "--output", folder / "plain", "--decrypt", path], check)


TRIALS = {f"decrypt:{kind or 'none'}": partial(loading, kind) for kind in (None, "pgp", "zip")}
TRIALS["decrypt:gpg"] = gpg_alone
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
