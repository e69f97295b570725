"""A browser and an operating system from a user agent, by ActiveWarehouse's rules, so that its reports carry over."""

import re
from functools import lru_cache

AGENT_FIELDS = ("browser", "browser_version_major", "browser_version_minor", "ostype", "os", "os_version")
_BRACKETS = re.compile(r"\(([^()]*)\)")


@lru_cache(1 << 12)
def describe_agent(agent: str) -> tuple[str | None, ...]:
    entries = [entry.strip() for group in _BRACKETS.findall(agent) for entry in group.split(";")]
    return tuple(value or None for value in (*_browser(agent, entries), *_system(entries)))


def _browser(agent: str, entries: list[str]) -> tuple[str, str, str]:
    if explorer := next(filter(None, (re.match(r"MSIE (\d+)\.(\w+)", entry) for entry in entries)), None):
        return "MSIE", explorer[1], explorer[2]
    products = [word for word in _BRACKETS.sub(" ", agent).split() if "/" in word.strip("/")]
    name, _, version = products[-1].partition("/") if products else ("", "", "")
    major, _, minor = version.partition(".")
    if name == "Firefox":
        second, _, minor = minor.partition(".")
        return name, f"{major}.{second}".rstrip("."), minor
    if name == "Safari" and re.fullmatch("[0-9]{1,9}", major):
        return name, "1" if int(major) < 400 else "2", ""
    return name, major, ""


def _system(entries: list[str]) -> tuple[str, str, str]:
    kind = name = version = ""
    for entry in entries:
        if entry.startswith("Win"):
            kind, name = "Windows", entry
            number = entry.partition("NT ")[2]
            version = {"5": "2000", "5.0": "2000", "5.1": "XP"}.get(number, number)
        elif entry.startswith("Linux"):
            kind, name = "Linux", entry
        elif entry == "Macintosh" or "OS X" in entry:
            kind, name = "Macintosh", entry
    return kind, name, version
