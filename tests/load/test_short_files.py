"""A short file is first only stored, and its faults are worked out if any row is left over."""

import duckdb
import pytest

from eltkit.project import perl
from tests.support.workspace import places

CLASSES = [r"\w", r"\W", r"[\w-x]", r"[^\w.]", *(f"[[:{name}:]]" for name in ("alpha", "alnum", "upper", "word"))]


@pytest.mark.parametrize("flags", ["", "i"])
def test_a_pattern_for_ascii_matches_the_same_ascii_characters(flags):
    query = "SELECT list(n ORDER BY n) FROM range(128) numbers(n) WHERE regexp_matches(chr(n::INT), ?)"
    for pattern in (perl.translate(written, flags) for written in CLASSES):
        full, plain = (duckdb.execute(query, [own]).fetchall() for own in (pattern.re2, pattern.re2_for_ascii))
        assert full == plain and pattern.re2 != pattern.re2_for_ascii


@pytest.mark.parametrize("good", ["Ana", "Zoë"])
@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "k"}])
def test_good_rows_are_stored_once_beside_a_bad_one(project, good, settings):
    project.feed("k N integer\nname N qr/^\\w+$/\n", max_errors=1, **settings)
    result = project.load("t_1.csv", f"k,name\n1,{good}\n2,a-b\n3,Bo\n")
    assert places(result) == [(3, "name")]
    assert project.rows("select k, name from t order by k") == [(1, good), (3, "Bo")]
