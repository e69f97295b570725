"""Exponential back-off, for everything that is tried again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    """A pause that starts at `first` seconds, and grows by `factor` after each failure until it is `longest`."""

    first: float
    longest: float
    factor: float = 2.0

    def pause(self, failures: int) -> float:
        """The seconds to wait after this many failures in a row, counted from 1."""
        return min(self.first * self.factor ** min(failures - 1, 30), self.longest)
