"""Score change detectors side by side: detection.py [--seed N ...] [--data FOLDER] [NAME ...]

Run it in an environment that holds vkwatch; the peers need apache-otava and asv.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from generate import generate
from score import Series, false_alarms, load, pooled


def vkwatch(values: list[float]) -> list[int]:
    from vkwatch.analysis import detect_changes

    return [change.index for change in detect_changes(values)]


def reference(values: list[float]) -> list[int]:
    from reference_detector import detect

    return detect(values)


def otava(values: list[float]) -> list[int]:
    """The defaults of `otava analyze`."""
    from otava.analysis import compute_change_points

    found, _ = compute_change_points(values, window_len=50, max_pvalue=0.001, min_magnitude=0.0)
    return [int(point.index) for point in found]


def asv(values: list[float]) -> list[int]:
    """asv's steps, kept where they pass its 5% size test in either direction."""
    from asv.step_detect import detect_steps

    return [
        b[0] for a, b in pairwise(detect_steps(values)) if abs(b[2] - a[2]) > max(a[4], b[4], 0.05 * min(a[2], b[2]))
    ]


Detector = Callable[[list[float]], list[int]]
DETECTORS: dict[str, Detector] = {f.__name__: f for f in (vkwatch, reference, otava, asv)}


def evaluate(detect: Detector, data: list[Series]) -> tuple[float, float, float]:
    """F1 within five points, false alarms per 1,000 quiet points, and points a second."""
    for series in data[:20]:  # imports and compilation stay out of the timing
        detect(series["values"])
    start = time.perf_counter()
    results = [(series, detect(series["values"])) for series in data]
    speed = sum(len(series["values"]) for series in data) / (time.perf_counter() - start)
    return pooled(results).f1, false_alarms(results) or 0.0, speed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DETECTORS), help=f"of {', '.join(DETECTORS)}")
    parser.add_argument("--seed", type=int, action="append", help="of 1,000 synthetic series; may be repeated")
    parser.add_argument("--data", type=Path, help="a folder of labelled series, as .jsonl files (see score.py)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(DETECTORS):
        parser.error(f"no such detector: {', '.join(sorted(unknown))}")
    sets = {f"seed {seed}": list(generate(seed, 1000)) for seed in args.seed or [1]}
    if args.data:
        if not (paths := sorted(args.data.glob("*.jsonl"))):
            parser.error(f"no .jsonl files in {args.data}")
        sets |= {path.stem: load(path) for path in paths}
    for label, data in sets.items():
        scores = {name: evaluate(DETECTORS[name], data) for name in args.names}
        for name, (f1, alarms, speed) in scores.items():
            ratio = f"  {speed / scores['otava'][2]:5.1f}x Otava" if "otava" in scores else ""
            print(f"{label:10}{name:10} F1 {f1:.3f}  false alarms {alarms:5.2f}  {speed:9,.0f} points/s{ratio}")
