"""The dates in a file's name, under each way of reading them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

READINGS = ("day first", "month first", "year first")
Dates = tuple[datetime, ...]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _GAP = r"(?:19|20)\d\d", r"[-_. ]"
_MONTH = (
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_TIME = r"(?:[-_t ]?(?P<H>[01]\d|2[0-3])(?P<mark>[-_.:h]?)(?P<M>[0-5]\d)(?:(?P=mark)(?P<S>[0-5]\d)(?P<f>\d{3,6})?)?)?"
# Each form, from the most telling to the least, with the order of its groups a, b and c under each reading.
_EITHER, _ALL = ("dmy", "mdy", ""), ("dmy", "mdy", "ymd")
_FORMS = [
    (re.compile(rf"(?<!\d){form}{_TIME if len(orders[0]) == 3 else ''}(?!\d)"), orders)
    for form, orders in (
        (rf"(?P<a>{_YEAR})(?P<gap>{_GAP})(?P<b>\d\d?)(?P=gap)(?P<c>\d\d?)", ("ymd",) * 3),
        (rf"(?P<a>{_YEAR})(?P<b>\d\d)(?P<c>\d\d)", ("ymd",) * 3),
        (rf"(?P<a>\d\d?)(?P<gap>{_GAP})(?P<b>\d\d?)(?P=gap)(?P<c>{_YEAR})", _EITHER),
        (rf"(?P<a>\d\d)(?P<b>\d\d)(?P<c>{_YEAR})", _EITHER),
        (rf"(?P<a>{_YEAR}){_GAP}?(?P<b>{_MONTH}){_GAP}?(?P<c>\d\d?)", ("ymd",) * 3),
        (rf"(?P<a>{_MONTH}){_GAP}?(?P<b>\d\d?),?{_GAP}(?P<c>{_YEAR})", ("mdy",) * 3),
        (rf"(?P<a>\d\d?){_GAP}?(?P<b>{_MONTH}){_GAP}?(?P<c>{_YEAR})", ("dmy",) * 3),
        (rf"(?P<a>\d\d)(?P<gap>[-.]?)(?P<b>{_MONTH})(?P=gap)(?P<c>\d\d)", ("dmy",) * 3),
        (r"(?P<a>\d\d)(?P<gap>[-.])(?P<b>\d\d)(?P=gap)(?P<c>\d\d)", _ALL),
        (rf"(?P<a>{_YEAR}){_GAP}?(?P<b>\d\d|{_MONTH})", ("ym",) * 3),
        (rf"(?P<a>{_MONTH}){_GAP}?(?P<b>{_YEAR})", ("my",) * 3),
        (rf"(?P<a>\d\d)[-.](?P<b>{_YEAR})", ("my",) * 3),
    )
]
# The names in Hive's folders, year=2026/month=01, and a folder for each hour below one for each day.
_FOLDER_KEY = re.compile(r"(?<![^/])[^/=]*=(?=[^/]*/)")
_HOURLY = re.compile(rf"({_YEAR}[-/]?\d\d[-/]?\d\d/(?:[01]\d|2[0-3]))/(?![0-5]\d/)")
# Hashes and UUIDs, whose digits may look like a date by chance.
_IDENTIFIER = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z0-9])(?=\d*[a-f]+\d+[a-f])[0-9a-f]{12,}")


@lru_cache(1 << 17)
def dates_in(name: str) -> Mapping[str, Dates]:
    """The name's dates, from the left, under each reading that makes sense of them. Empty if it has none."""
    if "/" in name:
        return _dates_in_path(name)
    text = _IDENTIFIER.sub("#", name.lower())
    for pattern, orders in _FORMS:
        if matches := list(pattern.finditer(text)):
            by_order = {order: tuple(_valid(matches, order)) for order in set(orders)}
            read = {reading: by_order[order] for reading, order in zip(READINGS, orders, strict=True)}
            if most := max(map(len, read.values())):
                return {reading: dates for reading, dates in read.items() if len(dates) == most}
    return {}


def _dates_in_path(path: str) -> Mapping[str, Dates]:
    """The file's own name decides, and then its folders. A date may run over both, as in 2026/01/31.csv."""
    folders, _, name = _HOURLY.sub(r"\1:00/", _FOLDER_KEY.sub("", path)).rpartition("/")
    if not (own := dates_in(name)):
        return dates_in(f"{folders}/{name}".replace("/", "-"))
    above = dates_in(folders.replace("/", "-"))
    return {reading: (*dates, *above.get(reading, ())) for reading, dates in own.items()}


def _valid(matches: list[re.Match[str]], order: str) -> Iterator[datetime]:
    for match in matches if order else ():
        parts, time = dict(zip(order, (match[group] for group in "abc"[: len(order)]), strict=True)), match.groupdict()
        year, month = int(parts["y"]), parts["m"]
        hour, minute, second = (int(time.get(unit) or 0) for unit in "HMS")
        if year < 100:
            year += 2000 if year < 69 else 1900
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        with suppress(ValueError):
            fraction = int((time.get("f") or "").ljust(6, "0"))
            yield datetime(year, number, int(parts.get("d", 1)), hour, minute, second, fraction)
