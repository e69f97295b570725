"""A shortcut may only ever pass what the full rule passes."""

import duckdb
import pyarrow as pa
import pytest

from eltkit.sql import conversions
from tests.support.near_misses import near_misses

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
