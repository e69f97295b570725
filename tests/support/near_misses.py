"""Texts that are nearly good values."""

import random

from eltkit.readers.cells import SPACES

NOISE = [*"0123456789" * 2, *"+-._eExbTZ ,:/\t\n\r\v\f", "\u00a0", "\u0661", "inf", "nan", "00", "e400", "epoch", ""]


def near_misses(samples, seed, count=30_000):
    """The samples after up to three edits each, trimmed as a reader would."""
    chance, found = random.Random(seed), set(samples)
    for _ in range(count):
        text = chance.choice(samples)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(NOISE) + text[at + chance.randint(0, 1) :]
        found.add(text.strip(SPACES))
    return sorted(found - {""})
