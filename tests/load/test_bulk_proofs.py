"""A proof for a whole column passes only what the rule passes, and gives the same value."""

import random

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from eltkit.engine.rules import text_cells
from eltkit.load.bulk import proof_for
from eltkit.load.line_patterns import for_every_line
from eltkit.project.controlfile import parse_controlfile
from eltkit.project.layout import Layout
from eltkit.project.strategy import Strategy
from eltkit.sql.scan import proving_query
from tests.support.near_misses import near_misses

SAMPLES = {
    "integer": ["0", "12", "-305", "9223372036854775807", "-9223372036854775808"],
    "float": ["0", "-0.0", "1.5", "-12.25", "0.1234567890123456789", "9007199254740993", "2.2250738585072011"],
    "decimal(6,2)": ["0", "1.5", "-1234.25", "9999.99", "1.500"],
    "decimal(38,18)": ["0", "99999999999999999999", "-0.00000000000000001"],
    "decimal(3,3)": ["0.125", ".5", "0"],
    "decimal(20,0)": ["99999999999999999999", "1.0"],
    "date": ["2026-01-31", "0001-01-02", "2024-02-29", "0000-12-31"],
    "timestamp": [
        *("2026-01-31 10:20:30", "2026-01-31T23:59:59.123456", "2026-01-31", "2026-01-31 10:20", "2026-01-31 24:00:00"),
        *("2026-01-31T10:20:30Z", "2026-01-31T10:20+00", "2026-01-31 10:20:60", "0000-12-31 10:20:30"),
    ],
    "timestamptz": [
        "2026-01-31 10:20:30+05:30",
        "2026-01-31T10:20Z",
        "2026-01-31T10:20:30.5-0800",
        "0000-12-31T23:00-08",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("rule", SAMPLES)
def test_a_proved_value_is_the_one_that_the_rule_gives(rule):
    (cell,) = text_cells(Layout(parse_controlfile(f"v N {rule}", "t.ctl")), Strategy())
    proof, texts = proof_for(cell), near_misses(SAMPLES[rule], rule, 12_000)
    proved = pa.concat_arrays([proof.of(pa.array([text])) for text in texts])
    with duckdb.connect() as engine:
        engine.register("texts", pa.table({"#raw0": texts, "#line": range(len(texts)), "fast": proved}))
        pairs = engine.sql(
            f'SELECT "#raw0", fast::VARCHAR, "#proved0"::VARCHAR FROM texts '
            f'JOIN ({proving_query([cell], "texts")}) USING ("#line") WHERE fast IS NOT NULL'
        ).fetchall()
    assert len(pairs) > 20
    assert [pair for pair in pairs if pair[1] != pair[2]][:12] == []


ESCAPES = r"\d \w \s \S \W \D \b \B \n \x0a \x{a} \012 \pL \PL \p{^L} \C \A \z \. \Qa$\E \Q[^a]\E \n?\z"
CLASSES = r"[ab] [^a] [^a-] [^]a] []a] [\s] [^\S] [[:alpha:]] [[:^alpha:]] [^[:alpha:]] [[:space:]] [\x00-z] [$^]"
ATOMS = [*"ab1 .é^$|\n", *ESCAPES.split(), *CLASSES.split(), "(?i)", "(?s)", "(?m)", "(?-m)", "(?U)"]


def pattern(chance, depth=2):
    parts = (
        f"{chance.choice(['(', '(?:', '(?s:', '(?i:'])}{pattern(chance, depth - 1)})"
        if depth and chance.random() < 0.2
        else chance.choice(ATOMS)
        for _ in range(chance.randint(1, 3))
    )
    return "".join(part + chance.choice(["", "", "", "*", "+", "?", "{2}"]) for part in parts)


@pytest.mark.slow
def test_a_pattern_for_every_line_matches_only_if_each_value_does():
    chance, matched = random.Random(0), 0
    for _ in range(4000):
        one = pattern(chance)
        values = ["".join(chance.choices("aAb1 .é$", k=chance.randint(0, 3))) for _ in range(40)]
        try:
            verdicts = dict(zip(values, pc.match_substring_regex(values, one).to_pylist(), strict=True))
        except pa.ArrowInvalid:
            continue
        if every := for_every_line(one):
            columns = [chance.sample(values, chance.randint(1, 3)) for _ in range(40)]
            found = pc.match_substring_regex(["\n".join(column) for column in columns], every).to_pylist()
            assert found == [all(map(verdicts.get, column)) for column in columns], one
            matched += sum(found)
    assert matched > 5000
