"""The hooks that shape a feed's rows, and a fingerprint of what they make of each file."""

import re
from collections.abc import Sequence

import duckdb

from eltkit.engine.receipts import feeds_of
from eltkit.engine.table import Table
from eltkit.project.feeds import Feed
from eltkit.project.hooks import SHAPING, Hook
from eltkit.project.names import FILE_ID
from eltkit.project.project import Project
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import among, literal, quote

_COMMENT = re.compile(r"('[^']*')|--.*|(?s:/\*.*?\*/|\{#.*?#\})")
_COMPUTED_REF = re.compile(r"""\bref\s*\((?!\s*['"]\w+['"]\s*\))""")
_THIS = re.compile(r"\{[{%][^}]*\bthis\b")
_STAMP = re.compile(
    r"(?i)\b(now|today|time|random|(gen_random_)?uuid(v?\d)?|nextval)\s*\(|(\$\(|`)date\b"
    r"|\b((get_)?current_(local)?(date|time|timestamp)|localtimestamp|(eltkit_)?run_id|run_started_at)\b"
)


def shaping_hooks(project: Project, feed: Feed) -> list[Hook]:
    """The `pre` and `intermediate` hooks of the feed, and of those that share its files."""
    hooks = (hook for name in feed.sharers or [feed.name] for hook in project.hooks.get(name, ()))
    return [hook for hook in hooks if hook.point in SHAPING and not hook.target]


def shaping_sql(project: Project, feed: Feed) -> str:
    """The SQL hooks that shape the rows of the feed's table, with the macros that they use, and with no comments."""
    hooks = (hook for own in feeds_of(project, feed) for hook in shaping_hooks(project, own) if hook.node == own.name)
    texts, seen = [_COMMENT.sub(r"\1", hook.text) for hook in hooks if hook.language == "sql"], set[str]()
    for text in texts:
        for name in project.scope.macros.keys() & set(re.findall(r"\w+", text)) - seen:
            seen.add(name)
            blocks = re.findall(rf"(?s)\bmacro\s+{name}\b.*?endmacro", project.scope.macros[name].text)
            texts += (_COMMENT.sub(r"\1", block) for block in blocks)
    return ";\n".join(texts)


def feeds_read(project: Project, feed: Feed) -> list[Feed]:
    """The feeds whose tables the hooks may read, which may include the feed itself."""
    words = set(re.findall(r"\w+", shaping_sql(project, feed).lower()))
    return [own for own in project.feeds.values() if words & {own.name.lower(), own.table.lower()}] if words else []


def reads_own_table(project: Project, feed: Feed) -> bool:
    """Whether a hook may make what a file gives depend on the rows that the feed's table has already."""
    sql, table = shaping_sql(project, feed), project.table(feed)
    named = any(project.table(own) == table for own in feeds_read(project, feed))
    return bool(named or _THIS.search(sql) or _COMPUTED_REF.search(sql))


def stamps_rows(project: Project, feed: Feed) -> bool:
    """Whether a hook uses the clock, chance or the run's number, and so is meant to give other values each time."""
    return any(map(_STAMP.search, [shaping_sql(project, feed), *(hook.text for hook in scripts(project, feed))]))


def scripts(project: Project, feed: Feed) -> list[Hook]:
    return [hook for own in feeds_of(project, feed) for hook in shaping_hooks(project, own) if hook.language != "sql"]


def fingerprints(table: Table, staged: Staged | None, file_ids: Sequence[int]) -> list[str]:
    """One for the rows of each file, which are staged or else in the table. A column of NULLs makes no difference."""
    source, names = (STAGED, staged.names) if staged else (table.sql, [name for name, _ in table.columns])
    values = (f"if({quote(name)} IS NULL, 0, hash({literal(name.lower())}, {quote(name)}))" for name in names)
    row = f"hash(list_sum([{', '.join(values)}]::UBIGINT[]))"
    query = f"SELECT {FILE_ID}, sum({row}) FROM {source} WHERE {among(FILE_ID, file_ids)} GROUP BY {FILE_ID}"
    sums = dict(table.engine.rows(query)) if names else {}
    # DuckDB does not promise to keep its hash function.
    return [f"{duckdb.__version__} {sums.get(file_id, 0):x}" for file_id in file_ids]


def is_empty(fingerprint: str | None) -> bool:
    return bool(fingerprint and fingerprint.endswith(" 0"))


def differ(before: str | None, now: str | None) -> bool:
    """Whether two fingerprints are surely of different rows."""
    return bool(before and now and before != now and before.split()[0] == now.split()[0])
