"""Draw the README's chart from saved timings: python -m benchmarks.chart TIMINGS.json... > docs/images/speed.svg"""

import json
import sys
from pathlib import Path

from benchmarks.harness import UNRANKED

LABELS, BARS, ROW = 90, 440, 46


def bar(top, seconds, longest, colour, label):
    width = BARS * seconds / longest
    return (
        f'<rect x="{LABELS}" y="{top}" width="{width:.0f}" height="15" rx="2" fill="{colour}"/>'
        f'<text x="{LABELS + width + 6:.0f}" y="{top + 12}">{label} {seconds:.1f} s</text>'
    )


def against_best_peer(timings):
    theirs, peer = min((timing["seconds"], who) for who, timing in timings.items() if who not in UNRANKED)
    return timings["eltkit"]["seconds"], theirs, peer


def chart(results):
    """Each workload is shown on the data where eltkit does worst. The slower bar of each pair fills the width."""
    parts = []
    for number, (name, by_data) in enumerate(results.items()):
        ours, theirs, peer = max(map(against_best_peer, by_data.values()), key=lambda found: found[0] / found[1])
        top = 12 + number * ROW
        parts.append(f'<text x="10" y="{top + 21}" font-weight="bold">{name}</text>')
        parts.append(bar(top, ours, max(ours, theirs), "#3b5bdb", "eltkit"))
        parts.append(bar(top + 17, theirs, max(ours, theirs), "#adb5bd", peer))
    size = f'width="{LABELS + BARS + 130}" height="{len(results) * ROW + 10}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#212529">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


if __name__ == "__main__":
    print(chart({name: found for path in sys.argv[1:] for name, found in json.loads(Path(path).read_text()).items()}))
