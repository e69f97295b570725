"""Schedules and deadlines on the nights that the clocks change."""

import time
from datetime import UTC, datetime

import pytest

from eltkit.project.times import schedule, sla


@pytest.fixture
def london(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/London")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("zone", ["", " Europe/London"])
@pytest.mark.parametrize("cron", ["30 1 * * *", "*/15 * * * *", "0 * * * *"])
def test_the_next_time_is_never_in_the_past(london, cron, zone):
    start, times = datetime(2027, 10, 30, 23, tzinfo=UTC).timestamp(), schedule(cron + zone)
    for moment in range(int(start), int(start) + 4 * 3600, 600):
        assert times.before(moment) <= moment < times.after(moment) <= moment + 25 * 3600


@pytest.mark.parametrize("zone", ["", " Europe/London"])
def test_a_deadline_in_the_hour_that_is_skipped_still_falls_that_night(london, zone):
    last = datetime(2027, 3, 27, 1, tzinfo=UTC).timestamp()
    assert sla("01:30" + zone).late_since(last, last, now=last + 26 * 3600)
