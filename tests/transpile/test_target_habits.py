"""Habits of a target that would change a result with no error."""

import psycopg
import pytest

from tests.transpile.test_corpus import in_any_order

ROWS = "INSERT INTO padded VALUES (1, 'a', 'a '), (2, 'a ', 'a'), (3, 'a  ', 'b'), (4, 'a!', 'a!'), (5, NULL, 'b ')"
# A bpchar of no length compares as Redshift's VARCHAR does. These keep its spaces in all else, as Redshift would.
LIKE_REDSHIFT = """
CREATE TABLE padded (id integer, s bpchar, t bpchar);
CREATE FUNCTION joined(bpchar, text) RETURNS bpchar LANGUAGE internal IMMUTABLE STRICT AS 'textcat';
CREATE OPERATOR || (LEFTARG = bpchar, RIGHTARG = text, FUNCTION = joined)
"""


@pytest.fixture(scope="module")
def padded(shop):
    shop.engine.execute(f"CREATE TABLE padded (id integer, s text, t text); {ROWS}")
    shop.postgres.execute(f"{LIKE_REDSHIFT}; {ROWS}")
    assert shop.postgres.execute("SELECT count(DISTINCT s) FROM padded").fetchall() == [(2,)]
    return shop


@pytest.mark.parametrize(
    "query",
    [
        "select distinct s from padded",
        "select distinct s, id > 3 from padded qualify row_number() over (order by id) < 5",
        "select s, count(*) from padded group by all",
        "select count(distinct s), min(s), max(s) filter (id < 4), max(t) from padded",
        "select id, greatest(s, t), least(s, t), s < t, s >= t, s = t, s between t and t from padded",
        "select s from padded union select t from padded",
        "select s, 1 from padded except select t, 1 from padded",
        "select s from padded intersect select t from padded order by 1 desc limit 2",
        "select id from padded where s in (select t from padded)",
        "select id from padded where t not in (select s from padded where id < 3)",
        "select a.id, b.id from padded a join padded b on a.s = b.t",
        "select id, rank() over (order by s desc), count(*) over (partition by s) from padded",
        "select id from padded order by s desc, id limit 2",
    ],
)
def test_trailing_spaces_count_on_redshift(padded, query):
    found = padded.postgres.execute(padded.transpile(query, "redshift")).fetchall()
    assert in_any_order(found) == in_any_order(padded.engine.execute(query).fetchall())


@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("", "s::date"),
        ("2026-01", "s::date"),
        ("2026-01-02x", "s::date"),
        ("2026-01-02", "strptime(s, '%Y-%m-%d %H:%M')"),
        ("02/01/2026 and more", "strptime(s, '%d/%m/%Y')"),
    ],
)
def test_text_that_is_no_date_fails_as_it_does_in_the_engine(shop, text, expression):
    query = f"select {expression} from (select left(zip, 0) || '{text}' as s from customers) c"
    with pytest.raises(psycopg.DataError, match="not like"):
        shop.postgres.execute(shop.transpile(query, "postgres"))
    shop.postgres.rollback()


def test_redshift_is_told_to_refuse_a_day_that_the_month_lacks(shop):
    sql = shop.transpile("select zip::date, strptime(zip, '%Y%m%d'), make_date(id, 6, 31) from customers", "redshift")
    assert sql.count("', TRUE)") == 3
