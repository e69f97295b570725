"""A shortcut may only ever pass what the full rule passes."""

import random

import duckdb
import pyarrow as pa
import pytest

from eltkit.readers.cells import SPACES
from eltkit.sql import conversions

NOISE = [*"0123456789" * 2, *"+-._eExb ,:/\t\n\r\v\f", "\u00a0", "\u0661", "inf", "nan", "00", "e400", "epoch", ""]
CASES = {
    "integer": (conversions.integer(), ["0", "12", "-305", "9223372036854775807"]),
    "float": (conversions.double(), ["0", "1.5", "-12.25", "1e5", ".5", "1e-320"]),
    "decimal": (conversions.decimal(6, 2), ["0", "1.5", "-1234.25"]),
    "date": (conversions.iso("DATE"), ["2026-01-31"]),
    "timestamp": (conversions.iso("TIMESTAMP"), ["2026-01-31 10:20:30"]),
    **{
        format: (conversions.formatted(format), samples)
        for format, samples in {
            "%d/%m/%Y": ["09/06/2010", "9/6/2010"],
            "%Y%m%d": ["20100609"],
            "%Y-%m-%d %H:%M:%S": ["2010-06-09 01:02:03", "2010-6-9 1:2:3"],
            "%Y%m%d %H%M": ["20100609 0102"],
            "%Y%m%d-%H": ["20100609-01"],
            "%m.%Y": ["06.2010"],
        }.items()
    },
}


def near_misses(samples, seed):
    """The samples after up to three edits each, trimmed as a reader would."""
    chance, found = random.Random(seed), set(samples)
    for _ in range(30_000):
        text = chance.choice(samples)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(NOISE) + text[at + chance.randint(0, 1) :]
        found.add(text.strip(SPACES))
    return sorted(found - {""})


@pytest.mark.parametrize("name", [name for name, (conversion, _) in CASES.items() if conversion.shortcut])
def test_a_shortcut_passes_nothing_that_the_full_rule_refuses(name):
    conversion, samples = CASES[name]
    value = conversion.value("text")
    with duckdb.connect() as engine:
        engine.register("texts", pa.table({"text": near_misses(samples, name)}))
        passed = engine.sql(
            f"SELECT text, {conversion.exact('text', value)} FROM texts WHERE {conversion.shortcut('text', value)}"
        ).fetchall()
    assert len(passed) > 20
    assert [text for text, exact in passed if not exact][:12] == []
