"""Why a value breaks its rule, in words. Only the errors that are shown or stored are explained."""

import calendar
import re
from collections.abc import Iterable
from datetime import datetime

from eltkit.project.date_format import parse_date_format
from eltkit.project.rules import NUMBER

_FIELDS = {"%Y": "year", "%m": "month", "%d": "day", "%H": "hour", "%M": "minute", "%S": "second"}
_LIMITS = {"month": (1, 12), "day": (1, 31), "hour": (0, 23), "minute": (0, 59), "second": (0, 59)}
_ISO_EXAMPLES = {
    "date": "2026-01-31",
    "time": "23:59:00",
    "timestamp": "2026-01-31 23:59:00",
    "timestamptz": "2026-01-31 23:59:00+13:00",
}


_TOTAL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt|összesen)\b[\W\d]*", re.IGNORECASE)


def totals_hint(row: Iterable[object]) -> str:
    """A remark, in brackets, on a row that looks like no record."""
    first = next((cell for cell in row if cell), None)
    if isinstance(first, str) and _TOTAL.fullmatch(first.strip()):
        return " (this looks like a totals row: to leave out the last line, set footer to 1 in rules.csv)"
    return ""


def not_a_number(value: str, decimal: str, noun: str = "a number") -> str:
    other = "," if decimal == "." else "."
    if value != value.strip():
        return f"not {noun} (it has spaces around it)"
    if re.fullmatch(rf"[+-]?[0-9]*{re.escape(other)}[0-9]+", value):
        return f'not {noun} (if "{other}" is the decimal mark, set decimal to "{other}" in rules.csv)'
    return f"not {noun}"


def not_an_integer(value: str, decimal: str) -> str:
    if re.fullmatch("[+-]?[0-9]+", value):
        return "too large for an integer (64 bits); decimal(38,0) holds more"
    return not_a_number(value, decimal, "an integer")


def not_a_float(value: str, decimal: str) -> str:
    if re.fullmatch(NUMBER, value) and (decimal == "." or "." not in value):
        return "too large or too small for a float"
    return not_a_number(value, decimal)


def not_a_decimal(value: str, decimal: str, precision: int, scale: int) -> str:
    found = re.fullmatch(rf"[+-]?(?=.*[0-9])0*([0-9]*)(?:{re.escape(decimal)}([0-9]*?)0*)?", value)
    if not found:
        return not_a_number(value, decimal, "a plain decimal number")
    if len(found[2] or "") > scale:
        return f"more than {scale} decimal places, and values are never rounded"
    return f"more than {precision - scale} digits before the decimal mark"


def not_iso(value: str, kind: str) -> str:
    problem = f"not a {kind.removesuffix('tz')} like {_ISO_EXAMPLES[kind]}"
    if kind == "timestamp" and re.search(r":[0-9.]+ ?[+-][0-9]{2}", value):
        return f"{problem} (it has an offset, which the rule timestamptz keeps)"
    if re.search(r"\.[0-9]{6}0*[1-9]", value):
        return f"{problem} (it is finer than a microsecond)"
    if re.match(r"[0-9]{1,2}[/.-][0-9A-Za-z]", value) and kind != "time":
        return f"{problem} (name its format in the rule, like date(%d/%m/%Y))"
    return problem + _impossible(value, ("%Y", "-", "%m", "-", "%d"))


def not_a_date(value: str, format: str) -> str:
    return f"not a date like {format}{_impossible(value, parse_date_format(format).parts) or _in_iso(value)}"


def _in_iso(value: str) -> str:
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return ""
    return " (it is in ISO form, which a bare date or timestamp rule reads)" if value[4:5] == "-" else ""


def _impossible(value: str, parts: tuple[str, ...]) -> str:
    """A remark, in brackets, on the part of a date that can't be."""
    codes = [part for part in parts if part in _FIELDS]
    pattern = "".join(
        f"([0-9]{{1,{4 if part == '%Y' else 2}}})" if part in _FIELDS else ".+?" if part[0] == "%" else re.escape(part)
        for part in parts
    )
    if not (found := re.match(pattern, value)):
        return ""
    digits = {_FIELDS[code]: text for code, text in zip(codes, found.groups(), strict=True)}
    if len(digits.get("year", "2000")) < 4:
        return " (the year needs four digits)"
    for name, (low, high) in _LIMITS.items():
        if name in digits and not low <= int(digits[name]) <= high:
            return f" (there is no {name} {digits[name]})"
    year, month, day = (int(digits.get(name, usual)) for name, usual in (("year", 2000), ("month", 1), ("day", 1)))
    if year and day > calendar.monthrange(year, month)[1]:
        return f" (that month has no day {day})"
    return ""
