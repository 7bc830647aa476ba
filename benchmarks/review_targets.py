"""Does a default `compare` name a slowed kernel within a minute, and leave a build against itself alone?

    python benchmarks/review_targets.py BIN [--trials 5] [--itself 20] [--out runs.vkw]
    python benchmarks/review_targets.py BIN --slowed OTHER_BIN --kernel GLU

It measures the default suite with profiles on this machine's first GPU, as `vkwatch compare BIN BIN` does. OTHER_BIN is
a build in which that kernel is 10% slower. Without it, the slowdown is simulated: every process is real, and 10% is
added to B's times for one kernel of one graph. Each trial takes another, those nearest to 5% of their graphs first, and
ends once it is named. `--out` keeps the runs, unchanged, for self_compare.py, which replays them many more times than
they can be measured.
"""

import argparse
import dataclasses
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vkwatch.analysis.compare.rounds import Budget, Settlement
from vkwatch.analysis.compare.rows import MOVED, Comparison
from vkwatch.analysis.compare.sides import Side
from vkwatch.analysis.compare.thresholds import THRESHOLDS
from vkwatch.analysis.profile.breakdown import moved_kernels
from vkwatch.analysis.profile.names import parse_op
from vkwatch.cli.compare.contenders import contenders
from vkwatch.cli.options.workload import Measuring
from vkwatch.data.model.profiles import PROFILE
from vkwatch.data.model.runs import Run, Subject
from vkwatch.data.store.database import Store
from vkwatch.jobs.compare.live import compare_now
from vkwatch.jobs.measure.collect import plan
from vkwatch.jobs.measure.measurer import Measurer
from vkwatch.jobs.measure.points import Point

SLOWDOWN, SHARE, SECONDS = 1.1, 0.05, 60
PLANTED = "planted"


Place = tuple[str | None, str | None, str]  # a model, a test and a kernel


class Planting(Measurer):
    """Slows one kernel of one graph in what it returns for the build labelled PLANTED. The store gets the real runs."""

    target: Place | None = None

    def measure(self, point: Point, **options: Any) -> Run:
        run = super().measure(point, **options)
        if run.build.label != PLANTED:
            return run
        slowed = [
            replace(m, value=m.value * SLOWDOWN) if m.subject.op and m.value and place(m.subject) == self.target else m
            for m in run.measurements
        ]
        return replace(run, measurements=tuple(slowed))


def place(op: Subject) -> Place:
    return op.model and op.model.label, op.test, parse_op(op.op).kernel


def shares_of_kernels(measurer: Measurer, options: argparse.Namespace) -> dict[Place, float]:
    """Of their graphs, from one profile of each model."""
    measuring = Measuring(bin=options.bin, bench=PROFILE, quick=options.quick, model=options.model, test=options.test)
    source, kernels, graphs = measuring.source(), Counter(), Counter()
    for point in plan(measurer, source, source.select([]), measuring.workloads(), measuring.policies()):
        for op in measurer.measure(point).measurements:
            kernels[place(op.subject)] += op.value * op.subject.calls
            graphs[place(op.subject)[:2]] += op.value * op.subject.calls
    return {key: time / graphs[key[:2]] for key, time in kernels.items()}


def compare(
    measurer: Measurer, options: argparse.Namespace, b: Path, after_round: Callable[[Settlement], None]
) -> Comparison:
    measuring = Measuring(quick=options.quick, model=options.model, test=options.test)
    first, second = contenders(measuring, [Side(str(options.bin)), Side(str(b))], None, None)
    if isinstance(measurer, Planting):
        build = replace(second.revision.build, label=PLANTED)
        second = second._replace(revision=dataclasses.replace(second.revision, build=build))
    workloads, budget = measuring.workloads(), Budget(options.runs)
    device = measurer.devices(workloads[0])[0]
    devices = [str(device.index)] if device else []
    return compare_now(measurer, first, second, workloads, devices, budget, THRESHOLDS.margin, after_round)


class Ended(Exception):
    """With the round in which the kernel was named, or the time for that ran out."""


def is_named_in_time(measurer: Measurer, options: argparse.Namespace, b: Path, kernel: str) -> bool:
    def after_round(found: Settlement) -> None:
        if kernel in slower_kernels(found) or found.seconds > 2 * SECONDS or found.ending:
            raise Ended(found)

    try:
        compare(measurer, options, b, after_round)
    except Ended as ended:
        [found] = ended.args
    slower = slower_kernels(found)
    outcome = "named" if kernel in slower else "NOT named"
    print(f"  {outcome} after {found.seconds:.0f} s; also accused: {sorted(slower - {kernel}) or 'none'}", flush=True)
    return kernel in slower and found.seconds <= SECONDS


def slower_kernels(found: Settlement) -> set[str]:
    return {kernel.name for each in found.breakdowns for kernel in moved_kernels(each) if kernel.verdict == "slower"}


def flagged(found: Comparison) -> list[str]:
    rows = [row.series.test_name for row in found.rows if row.answer in MOVED]
    return rows + [part.name for each in found.breakdowns for part in each.parts if part.verdict in MOVED]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--slowed", type=Path)
    parser.add_argument("--kernel", help='as compare names it, such as GLU or "MUL_MAT q6_K"')
    parser.add_argument("--trials", type=int, default=5, help="comparisons with the slowed kernel")
    parser.add_argument("--itself", type=int, default=20, help="comparisons of the build with itself")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--runs", type=int, default=Budget().runs)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--model", action="append")
    parser.add_argument("--test", action="append")
    options = parser.parse_args()
    if bool(options.slowed) != bool(options.kernel):
        parser.error("--slowed and --kernel go together")
    named = false_alarms = 0
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store.duckdb"))
        measurer, planting = Measurer(store, out=options.out), Planting(store, out=options.out)
        if options.slowed:
            named = sum(
                is_named_in_time(measurer, options, options.slowed, options.kernel) for _ in range(options.trials)
            )
        elif options.trials:
            shares = shares_of_kernels(planting, options)
            for target in sorted(shares, key=lambda key: abs(shares[key] - SHARE))[: options.trials]:
                model, test, kernel = planting.target = target
                print(f"Simulated slowdown of {kernel}, which is {shares[target]:.1%} of {test} on {model}:")
                named += is_named_in_time(planting, options, options.bin, kernel)
        for _ in range(options.itself):
            found = compare(measurer, options, options.bin, lambda so_far: None)
            false_alarms += bool(flagged(found))
            print(f"Itself: flagged {flagged(found) or 'nothing'}. {found.notes[0]}", flush=True)
    print(f"Named within {SECONDS} s: {named} of {options.trials}")
    print(f"Flagged against itself: {false_alarms} of {options.itself}")
    return 0 if named == options.trials and false_alarms <= THRESHOLDS.false_alarms * options.itself else 1


if __name__ == "__main__":
    sys.exit(main())
