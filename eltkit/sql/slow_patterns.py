"""Running a pattern that DuckDB's RE2 can't, such as one with a lookahead, in Python and under a time limit."""

import time
from collections.abc import Sequence

from eltkit.errors import EltkitError
from eltkit.project.perl import Pattern

_SECONDS_FOR_ONE = 2.0
# Values that are each just within their limit must not add up to hours.
_SECONDS_FOR_ALL, _MORE_FOR_EACH = 4.0, 0.0005


class PatternTimeoutError(EltkitError):
    """A pattern took too long. `value` is the one that it had reached."""

    def __init__(self, subject: str, value: str) -> None:
        super().__init__(f"{subject} ran past its time limit on {value[:40]!r}. Rewrite it without nested repeats.")
        self.value = value


def search_each(pattern: Pattern, values: Sequence[str], subject: str) -> list[bool]:
    """Whether the pattern is found in each value. `subject` names the pattern in a PatternTimeoutError."""
    search, found = pattern.compiled().search, []
    # This thread's time alone, since others may be running queries meanwhile.
    deadline = time.thread_time() + _SECONDS_FOR_ALL + _MORE_FOR_EACH * len(values)
    for value in values:
        try:
            found.append(search(value, timeout=_SECONDS_FOR_ONE) is not None)
        except TimeoutError:
            raise PatternTimeoutError(subject, value) from None
        if len(found) % 8 == 0 and time.thread_time() > deadline:
            raise PatternTimeoutError(subject, value)
    return found
