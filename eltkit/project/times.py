"""Lengths of time, cron schedules and deadlines, as settings give them. Moments are seconds since the epoch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"([0-9]*\.?[0-9]+) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?"
_NICKNAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_NICKNAMES |= {"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *"}
# With seconds and AM or PM, since a spreadsheet saves a time that way.
_TIME_OF_DAY = re.compile(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?(?: (\S+))?", re.IGNORECASE)


def duration(value: object) -> float:
    text = str(value).strip().lower()
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("must be a length of time, like 30s, 15m, 2h or 90d.")
    return sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))


def positive_duration(value: object) -> float:
    if not (seconds := duration(value)):
        raise ValueError("must be longer than 0.")
    return seconds


def format_duration(seconds: float) -> str:
    """A length of time as text, in its two largest units."""
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    large, small = next(pair for pair in ("dh", "hm", "ms") if seconds >= _UNITS[pair[0]])
    count, rest = divmod(int(seconds), _UNITS[large])
    return f"{count}{large}" + (f" {rest // _UNITS[small]}{small}" if rest >= _UNITS[small] else "")


@dataclass(frozen=True)
class Schedule:
    """A cron schedule. Without a `zone`, it goes by the machine's clock, as cron does."""

    cron: str
    zone: tzinfo | None = None

    def after(self, moment: float) -> float:
        # In the hour that the clocks repeat, a later time of day may have passed already.
        return next((tick for tick in self._ticks(moment, reverse=False) if tick > moment), float("inf"))

    def before(self, moment: float) -> float:
        """The last time that it was due, `moment` included."""
        return next((tick for tick in self._ticks(int(moment) + 1, reverse=True) if tick <= moment), 0.0)

    def _ticks(self, moment: float, *, reverse: bool) -> Iterator[float]:
        from cronsim import CronSim

        start = datetime.fromtimestamp(moment, self.zone)
        return (tick.timestamp() for tick in CronSim(self.cron, start, reverse=reverse))

    def midnight_before(self, moment: float) -> float:
        day = datetime.fromtimestamp(moment, self.zone)
        return day.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()


def schedule(value: object) -> Schedule:
    from cronsim import CronSimError

    text, zone = _without_zone(str(value))
    parsed = Schedule(_NICKNAMES.get(text.lower(), text), zone)
    try:
        never = parsed.after(0) == float("inf")
    except CronSimError as error:
        example = "minute hour day month weekday, like 30 2 * * mon-fri"
        raise ValueError(f"is not cron syntax ({str(error).lower()}). Give {example}.") from None
    if never:
        raise ValueError("never comes round.")
    return parsed


@dataclass(frozen=True)
class Sla:
    """A feed's deadline: a file is due within `age` of the last one, or else at each time of `deadline`."""

    text: str
    age: float | None = None
    deadline: Schedule | None = None

    def late_since(self, last: float | None, known: float, now: float) -> float | None:
        """When the missing file was due. `last` is when one last came, and `known` when the feed was first seen."""
        if not self.deadline:
            due = known if last is None else last + (self.age or 0)
        elif last is None:
            due = self.deadline.after(self.deadline.midnight_before(known) - 1)
        else:
            # A day and a half on is always the next day, whatever the clocks do.
            due = self.deadline.after(self.deadline.midnight_before(self.deadline.midnight_before(last) + 129600) - 1)
        return due if due <= now else None


def sla(value: object) -> Sla:
    text, zone = _without_zone(str(value))
    try:
        if not (found := _TIME_OF_DAY.fullmatch(text)):
            return Sla(str(value), age=positive_duration(value))
        hour, minute, second, half, days = found.groups()
        hour = int(hour) % 12 + 12 * (half.lower() == "pm") if half and int(hour) <= 12 else int(hour)
        # Only without seconds does a time that the clocks skip still come round that day.
        seconds = f"{int(second)} " if int(second or 0) else ""
        cron = schedule(f"{seconds}{int(minute)} {hour} * * {days or '*'}").cron
    except ValueError:
        raise ValueError("must be a time of day, like 06:00 or 06:00 mon-fri UTC, or an age, like 26h.") from None
    return Sla(str(value), deadline=Schedule(cron, zone))


def _without_zone(text: str) -> tuple[str, tzinfo | None]:
    *words, last = text.split() or [""]
    if not re.fullmatch(r"UTC|[A-Za-z_]{3,}(/[A-Za-z][\w+-]+)+", last):
        return " ".join([*words, last]), None
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return " ".join(words), ZoneInfo(last)
    except ZoneInfoNotFoundError:
        raise ValueError(f"names an unknown time zone, {last}. One looks like Europe/London.") from None
