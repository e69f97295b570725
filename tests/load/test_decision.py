"""Whether a file is new, a duplicate or a correction, with no file and no engine."""

from dataclasses import replace

import pytest

from eltkit.engine.receipts import Failure, Receipt
from eltkit.load.decision import Candidate, Decision, decide

FIRST = Receipt("t", "t.csv", "t.csv", "aaa", file_id=1, place=1, rows=2, rejected=0, archived=True)
SECOND = replace(FIRST, digest="bbb", file_id=2, place=2)


def file(digest="new", name="t.csv", **facts):
    return Candidate("t.csv", name, lambda: digest, **facts)


def test_an_unknown_name_is_new_and_is_not_read():
    unreadable = Candidate("t.csv", "t.csv", lambda: pytest.fail("it was hashed"))
    assert decide(unreadable, [], appends=True) == Decision()


@pytest.mark.parametrize("appends", [True, False])
def test_the_last_content_under_its_name_is_a_duplicate(appends):
    assert decide(file("bbb"), [FIRST, SECOND], appends=appends) == Decision(duplicate_of=SECOND)


def test_earlier_content_is_a_duplicate_only_if_a_crash_left_it_in_the_inbox():
    stranded = replace(FIRST, archived=False)
    assert decide(file("aaa"), [FIRST, SECOND], appends=False) == Decision()
    assert decide(file("aaa"), [stranded, SECOND], appends=False) == Decision(duplicate_of=stranded)


def test_other_content_under_an_appended_name_goes_by_resend():
    assert "loaded already" in decide(file(), [FIRST], appends=True).refusal[0]
    assert decide(file(), [FIRST], appends=True, resend="add") == Decision()
    assert decide(file(), [FIRST, SECOND], appends=True, resend="replace") == Decision(replaces=(FIRST, SECOND))


@pytest.mark.parametrize(
    ("open", "retried", "expected"),
    [
        (True, False, Decision(place=7)),
        (True, True, Decision(place=7)),
        (False, True, Decision(place=7, superseded=True)),
        (False, False, Decision()),
    ],
)
def test_a_mended_file_returns_to_its_place(open, retried, expected):
    numbered = Candidate("t_1.csv", "t_1.csv", lambda: "new", retried)
    assert decide(numbered, [], failure=Failure(7, open), appends=False) == expected


def test_a_name_with_no_digit_is_a_new_delivery_each_time():
    assert decide(file(), [FIRST], failure=Failure(7, True), appends=False) == Decision()
    assert decide(file("aaa"), [FIRST], appends=False, snapshot_since=True) == Decision()


@pytest.mark.parametrize(("by_arrival", "expected"), [(False, FIRST), (True, None)])
def test_a_numbered_name_that_comes_again_follows_the_file_that_it_corrects(by_arrival, expected):
    numbered = Candidate("t_1.csv", "t_1.csv", lambda: "new")
    assert decide(numbered, [FIRST], appends=False, by_arrival=by_arrival) == Decision(corrects=expected)


@pytest.mark.parametrize(
    ("candidate", "superseded"),
    [
        (file(name="t_v1.csv", retried=True), True),
        (file(name="t_v10.csv", retried=True), False),
        (file(name="t_v2.csv", retried=True, displaced=True), True),
        (file(name="t_v2.csv", retried=True), False),
    ],
)
def test_an_older_namesake_is_superseded_by_the_one_that_has_loaded(candidate, superseded):
    assert decide(candidate, [replace(SECOND, file="t_v2.csv")], appends=False).superseded == superseded


def test_rejects_join_their_file_once():
    rejects, joined = file(original="t.csv"), replace(FIRST, digest="other", original="t.csv")
    assert decide(rejects, [], owner=FIRST, appends=True) == Decision(place=1, joins=FIRST)
    assert "in already" in decide(rejects, [joined], owner=FIRST, appends=True).refusal[0]
    assert "replaced or unloaded" in decide(rejects, [], appends=True).refusal[0]
