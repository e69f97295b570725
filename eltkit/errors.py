"""Errors that users meet. The class says whose fault it is, and so what the flow does next."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class SourceLocation:
    """A file of the project and, where known, a line in it."""

    path: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class EltkitError(Exception):
    """A fault with a message fit to show as it is. Its `advice` is for the operator, and ends the message."""

    exit_code = 1

    def __init__(self, message: str, place: SourceLocation | None = None, *, advice: str | None = None) -> None:
        self.place, self.advice = place, advice
        self.cause = f"{place}: {message}" if place else message
        super().__init__(sentences(self.cause, advice))


class ProjectError(EltkitError):
    """The configuration, Jinja, graph or command line is wrong. Nothing was changed."""

    exit_code = 2


class UsageError(ProjectError):
    """The command line names something that is not there. The project itself is sound."""


class DataError(EltkitError):
    """The rows of a file or model can't be accepted."""

    def __init__(self, message: str, line: int | None = None, *, advice: str | None = None) -> None:
        super().__init__(message, advice=advice)
        self.line = line


class MachineError(EltkitError):
    """The disk, the memory or a lock failed. The data is not to blame, so files stay where they are."""


class ReplayError(EltkitError):
    """A table can't be made again from the archive. Nothing was changed."""


class NeedsReloadError(ReplayError):
    """A replay is refused, and a `reload` of the feed would let it through."""


class LedgerMovedError(MachineError):
    """Another engine has added to the ledger first. What this one was about to add does not count."""


class TargetError(EltkitError):
    """A target can't take a publish. It keeps its previous state."""

    def __init__(self, message: str, *, whole_target: bool = False, advice: str | None = None) -> None:
        super().__init__(message, advice=advice)
        self.whole_target = whole_target


class PassingError(TargetError):
    """A target's fault that may be gone at the next try."""


def sentences(*parts: str | None) -> str:
    """Join the parts of a message, leaving out those that are empty."""
    return " ".join(filter(None, parts))


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` may be a slip of the finger for."""
    from difflib import get_close_matches

    known = {choice.lower(): choice for choice in choices}
    return next((known[near] for near in get_close_matches(word.lower(), known, n=1, cutoff=cutoff)), None)


def likeness(one: str, other: str) -> float:
    """How alike two names are, from 0 to 1."""
    from difflib import SequenceMatcher

    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest choice or else lists them."""
    known = {choice.lower(): choice for choice in choices}
    if near := nearest(word, known.values()):
        return f" Did you mean {near}?"
    return f" Choose from: {', '.join(known.values())}." if 0 < len(known) <= 12 else ""


def full_disk(error: BaseException) -> str | None:
    """What to say if Python or DuckDB has failed for want of room."""
    if not (cause := re.search("No space left on device|Disk quota exceeded|File too large", str(error))):
        return None
    named = re.search('file "(.+?)"', str(error))
    path = getattr(error, "filename2", None) or getattr(error, "filename", None) or (named and named[1])
    return f"there is no room on the disk{f' for {path}' if path else ''} ({cause[0]}). Make room, then run again."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
