"""Projects for the stateful test: how they are drawn, and how they and their files are written."""

import csv
import io
import random
from datetime import datetime

from hypothesis import strategies as st

from tests.invariants.reference import BAD, Design
from tests.support.plain_modes import DELETED_WHEN, GONE, is_deletion
from tests.support.random_queries import random_query

CONTROLFILE = "k N integer\na Y text\nb Y integer\nday N timestamp\n"
_WITH_HABITS = """k N integer
a Y text;alias(label);null(NA)
b Y integer;money
day N timestamp;date(%d/%m/%Y %H:%M)
@trailer qr/^END,(?<n>\\d+)/ check(n = count(*))
"""
_KEYED = {"unique_key": "k"}
_CHANGES = {**_KEYED, "deleted_when": DELETED_WHEN}
_STRATEGIES = [
    {"mode": "append"},
    {"mode": "append"},
    {"mode": "replace"},
    {"mode": "replace", **_KEYED},
    {"mode": "insert_new", **_KEYED},
    {"mode": "upsert", **_KEYED},
    {"mode": "upsert", **_KEYED, "updated_at": "day"},
    {"mode": "upsert", **_KEYED, "hard_deletes": "invalidate"},
    {"mode": "scd2", **_KEYED},
    {"mode": "scd2", **_KEYED, "check_cols": "a"},
    {"mode": "scd2", **_KEYED, "hard_deletes": "invalidate"},
    {"mode": "scd2", **_KEYED, "updated_at": "day"},
    {"mode": "scd2", **_KEYED, "updated_at": "day", "check_cols": "a"},
    {"mode": "upsert", **_CHANGES},
    {"mode": "upsert", **_CHANGES, "updated_at": "day"},
    {"mode": "scd2", **_CHANGES},
    {"mode": "scd2", **_CHANGES, "hard_deletes": "invalidate"},
    {"mode": "scd2", **_CHANGES, "updated_at": "day"},
]
_HOOKS = {
    "pre": ("t.pre.sh", 'sed -i 1d "$ELTKIT_FILE"'),
    "intermediate": ("{feed}.intermediate.sql", "UPDATE {{ staged }} SET a = upper(a)"),
    "audit": ("t.audit_query.sql", "FROM {{ staged }} WHERE k < 0"),
    "post": ("t.post.sh", 'basename "$ELTKIT_FILE" >> posted.txt'),
}
# Each model's config, and its query in the project's present edition.
_MODELS = {
    "sums": ({"materialized": "table"}, "SELECT a, sum(b * {edition})::BIGINT AS n FROM {t} GROUP BY a"),
    "keyed": ({"materialized": "table", "unique_key": "k"}, "SELECT k, max(a) AS a, count(*) AS n FROM {t} GROUP BY k"),
    "daily": (
        {"materialized": "incremental", "partition_by": "day"},
        "SELECT day, count(*) + {edition} AS n FROM {t} GROUP BY day",
    ),
}

_values = st.tuples(
    st.sampled_from(["x", "y", None]),
    st.sampled_from([1, 2, None]),
    st.integers(1, 3).map(lambda d: datetime(2026, 1, d)),
)
rows = st.dictionaries(st.integers(0, 5), _values, min_size=1, max_size=5).map(lambda d: [(k, *d[k]) for k in d])
# The records of a file of changes, in which keys repeat.
_deletions = _values.map(lambda values: (GONE, None, values[2]))
changes = st.lists(
    st.builds(lambda k, rest: (k, *rest), st.integers(1, 3), _values | _deletions), min_size=1, max_size=6
)


@st.composite
def designs(draw, passing=None):
    strategy = {"mode": "append"} if passing else draw(st.sampled_from(_STRATEGIES))
    company = draw(st.sampled_from(["", "", "shared", "parts"]))
    deletes, alone = strategy["mode"] == "replace" or "hard_deletes" in strategy, company != "parts"
    return Design(
        strategy=strategy,
        resend=draw(st.sampled_from([None, "replace", "add"])) if strategy["mode"] == "append" and alone else None,
        max_errors=draw(st.integers(0, 1)) if alone and not deletes else 0,
        hooks=draw(st.frozensets(st.sampled_from(sorted(_HOOKS)), max_size=2)),
        shared=company == "shared",
        parts=company == "parts",
        target=draw(st.sampled_from(["postgres", "sqlite"] if passing else ["postgres", "sqlite", None])),
        passing=passing,
        dated_names=draw(st.booleans()),
        has_habits=company != "shared" and draw(st.booleans()),
        in_folders=draw(st.booleans()),
        has_checksums=draw(st.booleans()),
        encrypted=draw(st.sampled_from([False, False, True])),
        seed=draw(st.integers(0, 10**6)),
    )


def write_project(project, design, edition=1, name="t", renamed_from=None, table=None):
    settings = {**design.strategy, "resend": design.resend, "max_errors": design.max_errors or None}
    settings |= {"controlfile": "t.ctl", "files": "t_*", "settle": 0, "reply": "replies"}
    settings |= {"delivery": r"qr/t_(\d+)_/", "parts": 2} if design.parts else {}
    feeds = [{"name": "t", "when": "k < 3"}, {"name": "u", "when": "k >= 3"}] if design.shared else [{"name": name}]
    settings |= {"renamed_from": renamed_from, "table": table, "keep_rows": "N" if design.passing else None}
    # Among small keys that repeat, the last is often the sum of the others, as in a totals row.
    settings["footer"] = 0 if design.changes else None
    settings["comment"] = "#" if design.has_habits else None
    settings |= {"files": "**/t_*"} if design.in_folders else {}
    settings |= {"checksum": ".md5" if design.has_checksums else None, "decrypt": "key" if design.encrypted else None}
    writer = csv.DictWriter(text := io.StringIO(), [*feeds[0], *settings])
    writer.writeheader()
    writer.writerows(feed | settings for feed in feeds)
    project.write("rules.csv", text.getvalue())
    project.write("controlfiles/t.ctl", _WITH_HABITS if design.has_habits else CONTROLFILE)
    for hook, body in map(_HOOKS.get, design.hooks):
        for feed in design.feeds:
            project.write(f"hooks/{hook.format(feed=feed)}", body)
    if design.passing is None:
        write_models(project, design, edition, name)


def models(design, edition, relation=str):
    """Each model's config and query. `relation` spells the name of a feed or a model."""
    rng, feed = random.Random(f"{design.seed} {edition}"), relation("t")
    found = {name: (config, sql.format(t=feed, edition=edition)) for name, (config, sql) in _MODELS.items()}
    for name, tables in (("first_drawn", [feed]), ("next_drawn", [feed, relation("first_drawn")])):
        found[name] = {"materialized": "table"}, random_query(rng, tables, depth=1)
    return found


def write_models(project, design, edition, feed="t"):
    def ref(name):
        return f"{{{{ ref('{feed if name == 't' else name}') }}}}"

    for name, (config, sql) in models(design, edition, ref).items():
        project.model(name, sql, **config)


def csv_text(design, rows, *, banner=False):
    if design.has_habits and len(rows) % 2:
        rows = [(k, a or "NA", b and f"${b}", day and f"{day:%d/%m/%Y %H:%M}") for k, a, b, day in rows]
    lines = ["k,a,b,day", *(",".join("" if cell is None else str(cell) for cell in row) for row in rows)]
    if design.has_habits:
        header = "k,label,b,day" if len(rows) % 2 else lines[0]
        lines = [header, *lines[1:2], "# A remark", *lines[2:], f"END,{len(rows)}"]
    # No reader would take this for a title, so the file loads only if its pre script has run exactly once.
    return "\n".join(["9,z,9,2026-01-09 00:00:00"] * banner + lines) + "\n"


def file_name(design, name, part=""):
    return f"in/{name}/" * design.in_folders + f"{name}{part}.csv" + ".gpg" * design.encrypted


def files_of(design, name, rows):
    """The text of each file that brings these rows, by its name."""
    banner = "pre" in design.hooks
    if not design.parts:
        return {file_name(design, name): csv_text(design, rows, banner=banner)}
    # Empty lines keep the parts of different deliveries from being taken for copies of each other.
    number = int(name.removeprefix("t_")) % 10_000
    halves = {"a": [row for row in rows if row[0] < 3], "b": [row for row in rows if row[0] >= 3]}
    return {
        file_name(design, name, f"_{part}"): csv_text(design, own, banner=banner) + "\n" * number
        for part, own in halves.items()
    }


def spoilt(rows, count):
    return [(k, a, BAD if at < count and a != GONE else b, day) for at, (k, a, b, day) in enumerate(rows)]


def without_days(rows):
    """The same records, but those that delete have only their key."""
    return [(*row[:3], None) if is_deletion(row) else row for row in rows]


def mended(rows):
    return [(k, a, 2 if b == BAD else b, day) for k, a, b, day in rows]
