"""Fixed-width text and Apache logs."""

from datetime import UTC, datetime

import pytest

FIXED = "name N text;position(1,5)\nn Y integer;position(6,8)\n"
LINE = '10.0.0.1 - {user} [{day}/Mar/2026:23:30:00 +1300] "{request}" 200 {size} "{referrer}" "{agent}"\n'
USUAL = {"user": "ann", "day": "01", "request": "GET /a?b=1 HTTP/1.1", "size": 12, "referrer": "-", "agent": "-"}


def log(**changes):
    return LINE.format(**USUAL | changes)


def fields(read, text):
    found = read("t.log", text, format="apache_log")
    assert found.errors == []
    return dict(zip(found.names, found.rows[0], strict=True))


def test_fixed_width_counts_characters_and_physical_lines(read):
    found = read("t.txt", "name n\r\nÓbuda 12\r\n\r\nab\rcafé \xe9".encode()[:-1], FIXED, format="fixed", skip=1)
    assert (found.rows, found.lines, found.places) == ([("Óbuda", "12"), ("ab", None)], [2, 4], [(5, None)])


@pytest.mark.parametrize("text", ["cafe\u0301 123\nabcde456\n", "cafe\u0301123\nabcde456\n"])
def test_separate_accents_move_no_value(read, text):
    assert read("t.txt", text, FIXED, format="fixed").rows == [("café", "123"), ("abcde", "456")]


def test_a_log_line_gives_its_fields_and_the_derived_ones(read):
    found = fields(
        read,
        log(referrer="https://www.shop.example/cart?x", agent="Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)"),
    )
    assert list(found.values()) == [
        *("10.0.0.1", None, "ann", datetime(2026, 3, 1, 10, 30, tzinfo=UTC), "GET /a?b=1 HTTP/1.1", 200, 12),
        *("https://www.shop.example/cart?x", "Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)", "GET", "/a?b=1"),
        *(
            "https",
            "www.shop.example",
            443,
            "/cart",
            "shop.example",
            "MSIE",
            "6",
            "0",
            "Windows",
            "Windows NT 5.1",
            "XP",
        ),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"size": "-", "request": "-"}, {"bytes": None, "method": None}),
        ({"user": "ann lee"}, {"user": "ann lee"}),
        ({"user": '""'}, {"user": None}),
        ({"agent": 'a \\"b\\" \\\\'}, {"user_agent": 'a "b" \\'}),
        ({"referrer": "http://[bad"}, {"referrer": "http://[bad", "referrer_host": None}),
        (
            {"agent": "M/5.0 (X11; Linux i686) Gecko/2 Firefox/2.0.0.4"},
            {"browser_version_major": "2.0", "ostype": "Linux"},
        ),
        (
            {"agent": "M/5.0 (Macintosh; Intel Mac OS X) Safari/419.3"},
            {"browser_version_major": "2", "ostype": "Macintosh"},
        ),
    ],
)
def test_odd_log_values(read, changes, expected):
    assert fields(read, log(**changes)).items() >= expected.items()


def test_the_common_format_has_no_referrer(read):
    assert fields(read, log().replace(' "-" "-"', "")).items() >= {"bytes": 12, "referrer": None}.items()


def test_bad_log_lines_are_named_and_a_controlfile_picks_fields(project):
    project.feed(
        "timestamp N timestamptz\nutc_offset N text\nbytes N integer;range(,99)\n", format="apache_log", max_errors=3
    )
    result = project.load("t.log", log() + "junk\n" + log(day=32) + log(size=100))
    assert [(error.line, error.field) for error in result.errors] == [(2, None), (3, None), (4, "bytes")]
    assert project.rows('SELECT "timestamp"::TEXT, utc_offset FROM t') == [("2026-03-01 10:30:00+00", "+1300")]


def test_text_after_the_last_position_gets_a_warning(read):
    found = read("t.txt", "éée  123  \nabcde456 x\n", FIXED, format="fixed")
    assert found.warnings == "left out the text after position 8, first on line 2"
    found = read("t.txt", "abcde123xx\nabcde456xx\nabcde789\n", FIXED, format="fixed")
    assert (len(found.rows), found.warnings) == (3, "left out the text after position 8, first on line 1")


def test_a_value_that_overflows_the_last_position_is_not_cut(read):
    found = read("t.txt", "abcde123\nabcde4567\nabcde890\n", FIXED, format="fixed")
    assert (found.lines, found.places) == ([1, 3], [(2, None)])
