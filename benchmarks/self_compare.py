"""How often does `compare` flag a build against itself? Replays real runs, which may be in anything `import` takes.

    vkwatch compare b9222 b9222 --bin DIR --margin 1 --out self.vkw    # measures up to 40 runs
    python benchmarks/self_compare.py self.vkw [MORE...] [--trials N]
    python benchmarks/self_compare.py --histories FILE.jsonl            # one run a side, judged by the series' history

Runs of one machine, build, policy and set of tests form a pool, and each comparison uses a run at most once. It exits
with 1 if any way of comparing flags a row in more than 5% of whole comparisons. `--as-gpu` judges the runs of a
software device by the rules for hardware, to show what would happen if a busy host slowed a GPU as much.
Where a build has profiles, all its pools are also compared at once, ops included, as the default suite is.
"""

import argparse
import json
import math
import random
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace
from review_targets import PLANTED
from scipy.stats import ttest_ind_from_stats

from vkwatch.analysis.compare.graphs import judge_with_ops, pair_graphs
from vkwatch.analysis.compare.interval import History, read_history, student_interval
from vkwatch.analysis.compare.pairing import pair_runs
from vkwatch.analysis.compare.rounds import Budget, Contest, settle
from vkwatch.analysis.compare.rows import LIKELY, MOVED, Row, judge
from vkwatch.analysis.compare.thresholds import THRESHOLDS
from vkwatch.data.model.record import digest
from vkwatch.data.model.runs import Run
from vkwatch.jobs.import_ import Reading

SMALLEST_POOL = 6
SLOWDOWN = 0.8
FALSE_ALARMS = THRESHOLDS.false_alarms

LoneRuns = tuple[float, float, History | None]
Change = Callable[[Run], Run]
Method = Callable[[Sequence[Run], Change, random.Random], list[Row]]


def pools(paths: Sequence[Path]) -> list[list[Run]]:
    found = defaultdict(list)
    for run in Reading(paths):
        if run.build.label == PLANTED:  # review_targets.py stores its second side unchanged, but for the label
            run = replace(run, build=replace(run.build, label=None))
        if not run.failure and not run.simulated:
            found[digest([run.machine, run.build, run.policy, [m.subject for m in run.measurements]])].append(run)
    return [runs for runs in found.values() if len(runs) >= 2]


def stored(count: int, pool: Sequence[Run], change: Change, chance: random.Random) -> list[Row]:
    runs = chance.sample(pool, 2 * count)
    return judge(pair_runs(runs[:count], [change(run) for run in runs[count:]]))


def one_after_the_other(count: int, pool: Sequence[Run], change: Change, chance: random.Random) -> list[Row]:
    """All of A and then all of B, as stored runs mostly are: whatever drifted in between looks like a difference."""
    runs = stretch(pool, 2 * count, chance)
    return judge(pair_runs(runs[:count], [change(run) for run in runs[count:]]))


def measured_now(count: int, pool: Sequence[Run], change: Change, chance: random.Random) -> list[Row]:
    """The real loop, with its look after every round. Runs come in the order in which they were measured."""
    upcoming = iter(stretch(pool, 2 * count, chance))
    contest = Contest(lambda: next(upcoming), lambda: change(next(upcoming)))
    return settle([contest], Budget(count, float("inf")), chance=chance).rows


def stretch(pool: Sequence[Run], length: int, chance: random.Random) -> list[Run]:
    start = chance.randrange(len(pool) - length + 1)
    return list(pool[start : start + length])


def by_inner_samples(pool: Sequence[Run], chance: random.Random) -> bool:
    """For contrast: a t-test for each row on the samples inside one process a side, which is what ± invites."""
    a, b = chance.sample(pool, 2)
    return any(
        ttest_ind_from_stats(x.value, x.stddev, len(x.samples), y.value, y.stddev, len(y.samples), False)[1]
        < FALSE_ALARMS
        for x, y in zip(a.measurements, b.measurements, strict=True)
        if x.stddev and y.stddev and min(len(x.samples), len(y.samples)) > 1
    )


def slowed(run: Run) -> Run:
    factors = {"higher": SLOWDOWN, "lower": 1 / SLOWDOWN, "neither": 1}
    measurements = (replace(m, value=(m.value or 0) * factors[m.subject.better]) for m in run.measurements)
    return replace(run, measurements=tuple(measurements))


def as_gpu(run: Run) -> Run:
    subjects = (m.subject for m in run.measurements)
    relabelled = (replace(s, device=s.device and replace(s.device, memory_class="uma")) for s in subjects)
    measurements = (replace(m, subject=s) for m, s in zip(run.measurements, relabelled, strict=True))
    return replace(run, measurements=tuple(measurements))


def report(pool: Sequence[Run], trials: int, chance: random.Random) -> bool:
    half, subject = len(pool) // 2, pool[0].measurements[0].subject
    counts = sorted({min(count, half) for count in (1, 2, 3, 5, 10)})
    methods: dict[str, Method] = {
        **{f"stored, {count} a side": partial(stored, count) for count in counts},
        **{f"stored, {count} of A and then {count} of B": partial(one_after_the_other, count) for count in counts[1:]},
        f"measured now, up to {min(half, Budget().runs)} rounds": partial(measured_now, min(half, Budget().runs)),
    }
    rows = len(judge(pair_runs(pool[:1], pool[1:2])))
    device = subject.device.name if subject.device else pool[0].machine
    print(f"\n{subject.benchmark} on {device}, {pool[0].policy.name}: {len(pool)} processes, {rows} rows")
    print(f"{'':38}{'comparisons flagged':>21}{f'rows caught at {SLOWDOWN}x':>22}")
    met = True
    for name, method in methods.items():
        itself = [method(pool, lambda run: run, chance) for _ in range(trials)]
        flagged = sum(any(row.answer in ("faster", "slower") for row in found) for found in itself) / trials
        worse = [row.answer for _ in range(max(1, trials // 5)) for row in method(pool, slowed, chance)]
        met &= flagged <= FALSE_ALARMS
        caught = worse.count("slower") / len(worse)
        print(f"{name:38}{flagged:>21.1%}{caught:>22.0%}{'' if flagged <= FALSE_ALARMS else '  MISSED'}")
    with warnings.catch_warnings(action="ignore"):
        naive = sum(by_inner_samples(pool, chance) for _ in range(trials)) / trials
    print(f"{'(t-test inside one process a side)':38}{naive:>21.1%}")
    return met


def whole_comparison(suite: Sequence[Sequence[Run]], count: int, live: bool, chance: random.Random) -> set[str]:
    """The verdicts of every row and op, with up to `count` runs a side from each pool."""
    drawn = [chance.sample(pool, 2 * min(count, len(pool) // 2)) for pool in suite]
    if live:
        contests = [Contest(*(partial(next, iter(runs[side::2]), None) for side in (0, 1))) for runs in drawn]
        found = settle(contests, Budget(count, math.inf), chance=chance)
        rows, breakdowns = found.rows, found.breakdowns
    else:
        # Taking turns, so that no allowance for drift helps.
        pairs = pair_runs(
            *([in_turn(run, turn) for runs in drawn for turn, run in enumerate(runs[side::2])] for side in (0, 1))
        )
        rows, breakdowns = judge_with_ops(pairs, pair_graphs(pairs, ()))
    return {row.answer for row in rows} | {part.verdict for each in breakdowns for part in each.parts}


def in_turn(run: Run, turn: int) -> Run:
    return replace(run, started_at=datetime.fromtimestamp(turn + 1, UTC))


def report_with_ops(suite: Sequence[Sequence[Run]], trials: int, chance: random.Random) -> bool:
    half, ops = max(map(len, suite)) // 2, sum(bool(m.subject.op) for pool in suite for m in pool[0].measurements)
    print(f"\n{suite[0][0].build.name}, all at once: {len(suite)} pools, {ops} ops")
    print(f"{'':38}{'comparisons flagged':>21}{'or called likely':>22}")
    ways = {f"stored, {count} a side": (count, False) for count in (1, 2, 3, 5, 10) if count <= half}
    ways[f"measured now, up to {min(half, Budget().runs)} rounds"] = min(half, Budget().runs), True
    rates = []
    for name, (count, live) in ways.items():
        found = [whole_comparison(suite, count, live, chance) for _ in range(trials)]
        rates.append(fmean(not verdicts.isdisjoint(MOVED) for verdicts in found))
        hinted = fmean(not verdicts.isdisjoint((*MOVED, *LIKELY)) for verdicts in found)
        print(f"{name:38}{rates[-1]:>21.1%}{hinted:>22.1%}{'' if rates[-1] <= FALSE_ALARMS else '  MISSED'}")
    return max(rates) <= FALSE_ALARMS


def has_ops(pool: Sequence[Run]) -> bool:
    return any(m.subject.op for m in pool[0].measurements)


def report_histories(path: Path) -> bool:
    """Each line has `values`, and the indices of its real changes in `annotations`. Quiet stretches are compared."""
    cases, length = [], THRESHOLDS.history_runs
    for series in map(json.loads, path.read_text().splitlines()):
        values, cuts = series["values"], {index for found in series["annotations"].values() for index in found}
        for start, end in pairwise(sorted({0, len(values), *cuts})):
            for window in (values[last - length : last] for last in range(start + length, end + 1)):
                if min(window) > 0:
                    cases += [(window, gap) for gap in (1, 10)]
    print(f"\n{len(cases):,} pairs of lone runs, as independent rows of one comparison")
    quiet = [lone_runs(window, gap, 1) for window, gap in cases]
    slower = {gap: [lone_runs(window, gap, SLOWDOWN) for window, own in cases[::7] if own == gap] for gap in (1, 10)}
    print(f"{'':10}{'flagged':>8}   rows caught at {SLOWDOWN}x: in the newest run, and five runs ago")
    rates = []
    for rows in (1, 2, 5, 20, 50, 200):
        rates.append(1 - (1 - share_flagged(quiet, rows)) ** rows)
        caught = "".join(f"{share_flagged(found, rows):>22.0%}" for found in slower.values())
        print(f"{rows:4} rows:{rates[-1]:8.1%}{caught}{'  MISSED' if rates[-1] > FALSE_ALARMS else ''}")
    return max(rates) <= FALSE_ALARMS


def lone_runs(window: list[float], gap: int, factor: float) -> LoneRuns:
    """The last value and the one `gap` before it, with a step of `factor` halfway between them."""
    step = len(window) - math.ceil(gap / 2)
    values = window[:step] + [value * factor for value in window[step:]]
    return values[-1 - gap], values[-1], read_history(values)


def share_flagged(cases: Sequence[LoneRuns], rows: int) -> float:
    alpha = THRESHOLDS.alpha / rows
    return fmean(abs(math.log(b / a)) > student_interval([a], [b], alpha, history).radius for a, b, history in cases)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--histories", type=Path)
    parser.add_argument("--as-gpu", action="store_true")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found = pools(options.paths)
    if max(map(len, found), default=0) < SMALLEST_POOL and not options.histories:
        parser.error(f"no {SMALLEST_POOL} runs here are of one machine, build, policy and set of tests")
    if options.as_gpu:
        found = [list(map(as_gpu, pool)) for pool in found]
    chance = random.Random(options.seed)
    results = [
        report(pool, options.trials, chance) for pool in found if len(pool) >= SMALLEST_POOL and not has_ops(pool)
    ]
    suites = defaultdict(list)
    for pool in found:
        suites[pool[0].machine, pool[0].build, pool[0].policy.name].append(pool)
    results += [report_with_ops(suite, options.trials, chance) for suite in suites.values() if any(map(has_ops, suite))]
    results += [report_histories(options.histories)] if options.histories else []
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
