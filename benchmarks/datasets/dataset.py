"""A kind of data: its fields, the rules that every contender checks, and its files."""

import gzip
import json
import os
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice

import duckdb

ROWS_A_DAY = 72_000
SMALL_FILE = 1152
_RULES = {"VARCHAR": "text", "BIGINT": "integer", "DOUBLE": "float"}


def cached(bench, name, make):
    """The file or folder `name`, made by `make(path)` if it isn't there. It is an hour old, so not still arriving."""
    path = bench.cache / name
    if not path.exists():
        bench.cache.mkdir(parents=True, exist_ok=True)
        make(partial := path.with_name(f"partial-{os.getpid()}-{name}"))
        for file in partial.iterdir() if partial.is_dir() else [partial]:
            os.utime(file, (file.stat().st_mtime - 3600,) * 2)
        partial.rename(path)
    return path


def written(bench, name, query, options="FORMAT csv"):
    return cached(bench, name, lambda path: duckdb.connect().execute(f"COPY ({query}) TO '{path}' ({options})"))


@dataclass(frozen=True)
class Field:
    """`sql` spells the value of row number `n`, which belongs to `day`. `changed` is 1 in a row that is restated."""

    name: str
    type: str
    sql: str
    format: str | None = None
    longest: int | None = None
    least: int | None = None
    most: int | None = None
    pattern: str | None = None
    values: tuple[str, ...] = ()
    nullable: bool = False

    def rules(self):
        """The rules as a controlfile has them."""
        rules = [] if self.pattern or self.values else [_RULES.get(self.type, self.type.lower())]
        if self.format or self.longest:
            rules = [f"date({self.format})" if self.format else f"varchar({self.longest})"]
        if self.least is not None:
            rules.append(f"range({self.least},{'' if self.most is None else self.most})")
        if self.pattern:
            rules.append(f"qr/{self.pattern}/")
        if self.values:
            rules.append(f"in({','.join(self.values)})")
        return ";".join(rules)

    def condition(self):
        """The rules as a SQL condition on the typed value."""
        tests = {
            "length({}) <= {}": self.longest,
            "{} >= {}": self.least,
            "{} <= {}": self.most,
            "regexp_matches({}, '{}')": self.pattern,
            "{} in {}": self.values or None,
        }
        passes = " and ".join(test.format(self.name, limit) for test, limit in tests.items() if limit is not None)
        if self.nullable:
            return f"({self.name} is null or {passes or 'true'})"
        return passes or f"{self.name} is not null"


@dataclass(frozen=True)
class DataSet:
    """`amount` and `moment` name the fields that results are checked by. Only the amount is ever restated."""

    name: str
    fields: tuple[Field, ...]
    key: tuple[str, ...]
    amount: str
    moment: str

    @property
    def types(self):
        return {field.name: field.type for field in self.fields}

    @property
    def controlfile(self):
        return "".join(f"{field.name} {'NY'[field.nullable]} {field.rules()}\n" for field in self.fields)

    def described(self):
        """The fields and the key as JSON, for the peers' scripts."""
        return json.dumps(asdict(self))

    def rows(self, first_day, days, changed="false"):
        """A query for the rows as they are spelt in a file. `changed` picks the rows whose amount is restated."""
        return f"""SELECT {", ".join(f"{field.sql} AS {field.name}" for field in self.fields)} FROM (
          SELECT n, DATE '2026-01-01' + (n // {ROWS_A_DAY})::INT AS day, ({changed})::INT AS changed
          FROM range({first_day * ROWS_A_DAY}, {(first_day + days) * ROWS_A_DAY}) numbers(n))"""

    def big_file(self, bench):
        return written(bench, f"{self.name}_1_{bench.days}.csv", self.rows(0, bench.days))

    def next_day(self, bench):
        return written(bench, f"{self.name}_2_{bench.days}.csv", self.rows(bench.days, 1))

    def restated(self, bench):
        return written(bench, f"{self.name}_3_{bench.days}.csv", self.rows(0, bench.days, "hash(-n) % 100 = 0"))

    def small_files(self, bench):
        """A folder of 1,000 gzip files of 1,152 rows."""

        def make(folder):
            folder.mkdir()
            with written(bench, f"{self.name}_1_16.csv", self.rows(0, 16)).open("rb") as lines:
                header = next(lines)
                for number in range(1000):
                    content = header + b"".join(islice(lines, SMALL_FILE))
                    (folder / f"{self.name}_{number}.csv.gz").write_bytes(gzip.compress(content, 6))

        return cached(bench, f"small_{self.name}", make)

    def typed_scan(self, path):
        formats = {f"{field.type.lower()}format": field.format for field in self.fields if field.format}
        options = "".join(f", {option} = '{format}'" for option, format in formats.items())
        return f"read_csv('{path}', auto_detect = false, header = true, quote = '\"', columns = {self.types}{options})"

    def totals_of(self, table):
        """A query that sums up a table, in DuckDB or in Postgres."""
        amount = f"sum(round({self.amount}::numeric(18, 4) * 10000)::bigint)::bigint"
        return f"SELECT count(*), {amount}, count(DISTINCT {self.moment}::date) FROM {table}"

    def totals(self, *paths):
        """What `totals_of` gives for the rows of these files."""
        scans = " UNION ALL ".join(f"FROM {self.typed_scan(path)}" for path in paths)
        return _fetched(self.totals_of(f"({scans})"))


@cache
def _fetched(query):
    return duckdb.connect().execute(query).fetchall()
