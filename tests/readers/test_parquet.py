"""Parquet's values that DuckDB has no type for."""

import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

WIDE = pa.decimal256(76, 38)


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def test_a_decimal_of_over_38_digits_comes_as_exact_text(read):
    texts = ["1234567890123456789", "100", "0.07", "0", f"-0.{'0' * 37}1", None]
    data = parquet(d=pa.array([text and Decimal(text) for text in texts], WIDE), x=[0.5] * 6)
    assert read("t.parquet", data).rows == [(text, 0.5) for text in texts]


def test_such_a_decimal_meets_its_rule_and_can_be_set_aside(project):
    project.feed("d N decimal(38,2)", max_errors=1)
    project.load("t.parquet", parquet(d=pa.array([Decimal("12345678901234567.89"), Decimal("0.001")], WIDE)))
    assert project.column("SELECT d FROM t") == [Decimal("12345678901234567.89")]
    assert pq.read_table(project.root / "data/fail/t.rejects.parquet")["d"].to_pylist() == ["0.001"]


def test_such_a_decimal_inside_a_list_is_refused(read):
    (error,) = read("t.parquet", parquet(d=pa.array([[Decimal(1)]], pa.list_(WIDE)))).errors
    assert "more than 38 digits" in error.message
