"""Random queries, made of steps that each take and give the columns `k`, `a`, `b` and `day`."""

# `{x}` and `{y}` stand for the inputs. No step's result depends on the order of rows.
STEPS = [
    "SELECT k, a, b + 1 AS b, day FROM {x} WHERE k <> 2",
    "SELECT k, upper(a) AS a, b, date_trunc('month', day) AS day FROM {x}",
    "SELECT k % 2 AS k, a, b, day + to_days(k::INT % 2) AS day FROM {x}",
    "SELECT DISTINCT k % 3 AS k, a, 1::BIGINT AS b, day FROM {x}",
    "SELECT k, a, unnest([b, k]) AS b, day FROM {x}",
    "SELECT count(*) AS k, a, sum(b)::BIGINT AS b, day FROM {x} GROUP BY a, day",
    "SELECT min(k) AS k, max(a) AS a, count(b) FILTER (k > 1) AS b, day FROM {x} GROUP BY ALL",
    "SELECT count(DISTINCT b) AS k, a, median(b)::BIGINT AS b, max(day) AS day FROM {x} GROUP BY a",
    "SELECT k, min(a) AS a, sum(b)::BIGINT AS b, min(day) AS day FROM {x} GROUP BY k HAVING count(*) < 3",
    "SELECT count(*) AS k, max(a) AS a, sum(b)::BIGINT AS b, max(day) AS day FROM {x}",
    "SELECT count(*) AS k, max(a) AS a, sum(b)::BIGINT AS b, day FROM {x} GROUP BY day, k",
    "SELECT count(*) AS k, a, sum(b)::BIGINT AS b, day FROM {x} GROUP BY ROLLUP (a, day)",
    "SELECT k, a, rank() OVER (PARTITION BY day ORDER BY b) AS b, day FROM {x}",
    "SELECT k, a, (sum(b) OVER (PARTITION BY a ORDER BY day))::BIGINT AS b, day FROM {x}",
    "SELECT k, a, count(*) OVER () AS b, day FROM {x}",
    "SELECT k, a, b, day FROM {x} QUALIFY row_number() OVER (PARTITION BY k ORDER BY day DESC, a, b) = 1",
    "SELECT k, a, b, day FROM {x} ORDER BY ALL LIMIT 4",
    "SELECT k, a, b, day FROM {x} UNION ALL SELECT k, a, -b, day FROM {y}",
    "SELECT k, a, b, day FROM {x} UNION SELECT k, a, b, day FROM {y}",
    "SELECT k, a, b, day FROM {x} EXCEPT ALL SELECT k, a, b, day FROM {y} WHERE k > 2",
    "SELECT l.k, r.a, l.b, l.day FROM {x} l JOIN {y} r ON l.k = r.k AND l.day = r.day",
    "SELECT l.k, r.a, l.b, r.day FROM {x} l JOIN {y} r ON l.k = r.k + 1",
    "SELECT k, l.a, r.b, l.day FROM {x} l LEFT JOIN {y} r USING (k)",
    "SELECT r.k, l.a, r.b, l.day FROM {x} l RIGHT JOIN {y} r ON l.k = r.k",
    "SELECT k, l.a, r.b, l.day FROM {x} l FULL JOIN {y} r USING (k)",
    "SELECT k, a, b, day FROM {x} l ANTI JOIN {y} r ON l.k = r.b AND l.day = r.day",
    "SELECT k, a, b, day FROM {x} WHERE k IN (SELECT b FROM {y})",
    "SELECT k, a, b, day FROM {x} WHERE b NOT IN (SELECT b FROM {y} WHERE k > 2)",
    "SELECT k, a, b, day FROM {x} l WHERE NOT EXISTS (SELECT 1 FROM {y} r WHERE r.b = l.k AND r.day > l.day)",
    "SELECT k, a, (SELECT max(r.b) FROM {y} r WHERE r.day = l.day) AS b, day FROM {x} l",
    "WITH once AS (FROM {x}) SELECT k, a, b, day FROM once WHERE b >= (SELECT avg(b) FROM once)",
]


def random_query(rng, tables, depth=2):
    """A query over some of `tables`, with up to `depth` steps between it and each."""

    def source():
        nested = depth > 1 and rng.random() < 0.4
        return f"({random_query(rng, tables, depth - 1)})" if nested else rng.choice(tables)

    return rng.choice(STEPS).format(x=source(), y=source())
