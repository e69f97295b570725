"""What each rule for a supplier's habits adds to a load of a million orders, none of whose values repeat much.

`rule:none` is the load to compare with. Each other file has the same orders, with one thing written another way.
`rule:deleted_when`, in which a third of the records delete, is compared with `rule:upsert`.
"""

from functools import partial

from benchmarks import datasets
from benchmarks.harness import ELTKIT, Trial, Workload
from benchmarks.projects import deliver, eltkit_project
from benchmarks.workloads.width import holds

ROWS = 1_000_000
_ORDERS = """SELECT n AS id, 'user' || hash(n) % 1000000000 || '@example.com' AS mail,
  TIMESTAMP '2026-04-01' + to_seconds((hash(n, 1) % 15000000)::BIGINT) AS placed,
  ((hash(n, 2) % 2000000)::BIGINT / 100 - 2000)::DECIMAL(9,2) AS amount, hash(n, 3) % 20 AS quantity,
  'SKU-' || hash(n, 4) % 50000 AS sku, ['new', 'paid', 'sent'][1 + n % 3] AS status,
  'Order ' || md5(n::VARCHAR)[:12] AS note FROM range({rows}) AS t(n)"""
_FIELDS = {
    "id": "integer",
    "mail": "varchar(80)",
    "placed": "date(%d/%m/%Y %H:%M:%S)",
    "amount": "decimal(9,2)",
    "quantity": "integer;range(0,)",
    "sku": "qr/^SKU-/",
    "status": "in(new,paid,sent)",
    "note": "text",
}
_PLACED = "strftime(placed, '%d/%m/%Y %H:%M:%S')"
_MONTHS = "['avril', 'mai', 'juin', 'juillet', 'août', 'septembre'][month(placed) - 3]"
# The field, its rules, and how the file writes it.
_VALUES = {
    "none": ("id", "integer", "id"),
    "money": ("amount", "decimal(9,2);money", "if(amount < 0, '($' || -amount || ')', '$' || amount)"),
    "two-formats": ("placed", f"{_FIELDS['placed']};timestamp", f"if(id % 2, {_PLACED}, placed::VARCHAR)"),
    "zone": ("placed", f"{_FIELDS['placed']};zone(Europe/Paris)", _PLACED),
    "language": (
        "placed",
        "date(%d %B %Y %H:%M:%S);language(fr)",
        f"day(placed) || ' ' || {_MONTHS} || strftime(placed, ' %Y %H:%M:%S')",
    ),
    "null": ("quantity", "integer;null(NA)", "if(id % 10, quantity::VARCHAR, 'NA')"),
    "convert": ("amount", "decimal(9,2);convert(rtrim(value, '%'))", "amount || '%'"),
    "hash": ("mail", "varchar(80);hash(HOME)", "mail"),
}
# The lines that the controlfile gains, the settings, and what stands above and below the table.
_LINES = {
    "trailer": ("@trailer qr/^END,(?<n>\\d+)/ check(n = count(*) and sum(amount) > 0)", {}, "", "END,{rows}\n"),
    "comment": ("", {"comment": "#"}, "# Orders\n", "# The end\n"),
    "above": ("shop N text;from(above, qr/^Shop: (.*)/)", {}, "Shop: North\n", ""),
    "optional": ("shop Y text;optional;alias(store)", {}, "", ""),
    "upsert": ("", {"mode": "upsert", "unique_key": "id"}, "", ""),
    "deleted_when": ("", {"mode": "upsert", "unique_key": "id", "deleted_when": "status = 'sent'"}, "", ""),
}


def loaded(name, bench, folder, _):
    rows = ROWS * bench.days // 70
    field, rules, written = _VALUES.get(name, _VALUES["none"])
    lines, settings, top, bottom = _LINES.get(name, ("", {}, "", ""))
    replaced = ", ".join(f"{sql} AS {column}" for column, sql in ({"placed": _PLACED} | {field: written}).items())
    query = f"SELECT * REPLACE ({replaced}) FROM ({_ORDERS.format(rows=rows)})"
    table = datasets.written(bench, f"orders_{name}_{rows}.csv", query)

    def make(path):
        path.write_bytes(top.encode() + table.read_bytes() + bottom.format(rows=rows).encode())

    controlfile = "".join(f"{column} Y {own}\n" for column, own in (_FIELDS | {field: rules}).items()) + lines
    eltkit_project(bench, folder, controlfile=controlfile, **settings)
    deliver(folder, datasets.cached(bench, f"prices_rule_{name}_{rows}.csv", make))
    return Trial([ELTKIT, "run"], holds(folder, rows - rows // 3 if "deleted_when" in settings else rows))


WORKLOADS = [
    Workload(f"rule:{name}", {"eltkit": partial(loaded, name)}, by_default=False) for name in (*_VALUES, *_LINES)
]
