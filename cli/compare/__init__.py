"""`vkwatch compare`. `sides` reads what is to be compared, `contenders` readies it to measure, and `report` prints."""

import re
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Exit, Option

from ...analysis.compare import text
from ...analysis.compare.json_ import comparison_json
from ...analysis.compare.rounds import Budget
from ...analysis.compare.rows import MOVED, Comparison
from ...analysis.compare.sides import Side, complete_sides
from ...analysis.compare.thresholds import THRESHOLDS
from ...analysis.compare.verdict import give_verdict
from ...data.errors import VkwatchError
from ...data.store.database import Store
from ...data.store.selection import Selection
from ...data.text import listed
from ...jobs.compare.stored import compare_stored
from ..options import common
from ..options.common import open_store, print_json, print_text
from ..options.filters import OnlyDriver
from ..options.workload import Measuring, with_measuring
from .report import print_comparison, print_progress
from .sides import asks_to_measure, read_side, refuse_files

USUAL, QUICK = Budget(), Budget(runs=8, seconds=120)
_MARGIN = THRESHOLDS.margin * 100
_SIDE = 'b4678, a hash, a branch, a folder of binaries, pr=N, policy=NAME, driver=NAME, backend=NAME or flags="-fa 0"'


@with_measuring
def command(
    measuring: Measuring,
    a: Annotated[str, Argument(help=f"The baseline: {_SIDE}.")],
    b: Annotated[str, Argument(help="What is set against it.")],
    measure: Annotated[
        bool, Option("--measure", help="Measure both now. --bin, --repo and the like imply it.")
    ] = False,
    rev: Annotated[str | None, Option(help="The commit of --repo at which to compare policies or drivers.")] = None,
    head: Annotated[str | None, Option(help="With pr=N: run nothing unless this commit is its head.")] = None,
    runs: Annotated[int | None, Option(min=1, help=f"At most this many runs a side. Default: {USUAL.runs}.")] = None,
    budget: Annotated[float | None, Option(min=0, help=f"Seconds of measuring. Default: {USUAL.seconds}.")] = None,
    margin: Annotated[float, Option(min=1, max=100, help='"Same" means within this many percent.')] = _MARGIN,
    driver: OnlyDriver = None,
    gate: Annotated[
        bool, Option("--exit-code", help="Exit with 1 if B fails or is slower, in a test or an op.")
    ] = False,
    every_row: Annotated[bool, Option("--all", help="Also print the rows and graphs in which nothing moved.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    json: common.Json = False,
    db: common.Db = None,
) -> None:
    """Compare two builds, policies, drivers, backends or sets of flags, and say which ops gained or lost time.

    It reads stored runs, unless --measure, --repo, --bin or a side such as pr=N asks it to measure both now.
    With stored runs, --bench, --build, --policy, --device, --driver, --machine, --model and --test narrow the rows.
    """
    sides = complete_sides(read_side(Store(db), a), read_side(Store(db), b))
    if head is not None and not (sides[1].pull_request and re.fullmatch(r"[0-9a-fA-F]{40,64}", head)):
        raise VkwatchError("--head takes a commit's full hash, and goes with pr=N as the second side.")
    if measure or rev or runs or budget is not None or asks_to_measure(Store(db), measuring, sides):
        from ...jobs.compare.live import compare_now
        from .contenders import contenders

        measuring.refuse_idle_options()
        usual = QUICK if measuring.quick else USUAL
        limits = Budget(runs or usual.runs, usual.seconds if budget is None else budget)
        measurer, devices = measuring.measurer(open_store(db)), measuring.device or ([driver] if driver else [])
        first, second = contenders(measuring, sides, rev, head)
        workloads = measuring.checked_by_default().workloads()
        measurer.checks.baseline = first.source, first.revision
        comparison = compare_now(measurer, first, second, workloads, devices, limits, margin / 100, print_progress)
        comparison.notes.extend(measurer.checks.notes)
    else:
        refuse_files(Store(db), sides)
        comparison = _from_store(open_store(db, create=False), sides, _selection(measuring, driver), margin / 100)
    if not (comparison.rows or comparison.breakdowns):
        raise VkwatchError(_why_nothing_pairs(comparison))
    verdict = give_verdict(comparison)
    if json:
        print_json(comparison_json(comparison, verdict))
    elif markdown:
        print_text(text.comparison_markdown(comparison, verdict))
    else:
        print_comparison(comparison, verdict, every_row)
    if gate and comparison.is_worse:
        raise Exit(1)


def _selection(measuring: Measuring, driver: str | None) -> Selection:
    lists = {name: getattr(measuring, name) or [None] for name in ("policy", "device", "model", "test")}
    if several := [name for name, values in lists.items() if len(values) > 1]:
        raise VkwatchError(f"With stored runs, give --{several[0]} once.")
    single = {name: values[0] for name, values in lists.items()}
    return Selection(
        machine=measuring.machine, benchmark=measuring.bench, build=measuring.build, driver=driver, **single
    )


def _from_store(store: Store, sides: Sequence[Side], selection: Selection, margin: float) -> Comparison:
    a, b = sides
    comparison = compare_stored(store, a, b, selection, margin)
    if not comparison.breakdowns and any(row.answer in MOVED and row.series.model for row in comparison.rows):
        comparison.notes.append("No profiles of both sides are stored. --measure also says where the time went.")
    return comparison


def _why_nothing_pairs(comparison: Comparison) -> str:
    a, b = comparison.a.name, comparison.b.name
    on_a = sorted({sample.series.machine for sample, _ in comparison.left_out if sample})
    on_b = sorted({sample.series.machine for _, sample in comparison.left_out if sample})
    problem = f"{a} and {b} have no test in common on one machine."
    if on_a and on_b and set(on_a).isdisjoint(on_b):
        where = f"{a} ran on {listed(on_a, most=3)}, and {b} on {listed(on_b, most=3)}."
        return f"{problem} {where} If that is one computer, import both with the same --machine NAME."
    return " ".join([problem, *comparison.notes, "Loosen any filter, or add --measure to run both here."])
