"""Schedules on the night that the clocks go back."""

import time
from datetime import UTC, datetime

import pytest

from eltkit.project.times import schedule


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
