from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import structs
from typer import Argument, Exit, Option

from ..analysis.compare import text
from ..analysis.compare.json_ import comparison_json
from ..analysis.compare.rounds import Budget
from ..analysis.compare.rows import Comparison
from ..analysis.compare.sides import Side, complete_sides, parse_side
from ..analysis.compare.tables import comparison_tables, verdict_table
from ..analysis.compare.thresholds import THRESHOLDS
from ..analysis.compare.verdict import Verdict, give_verdict
from ..analysis.memory.policies import PROPOSALS, all_policies
from ..collectors.benchmarks import find_benchmark
from ..collectors.models.files import RANDOM, SLICE
from ..collectors.models.hub import HUB
from ..data.errors import VkwatchError
from ..data.model.runs import Build
from ..data.privacy import scrub
from ..data.store.database import Store
from ..data.store.queries import list_builds
from ..data.store.selection import Selection
from ..data.text import counted
from ..jobs.compare.live import Contender, compare_now
from ..jobs.compare.stored import compare_stored
from ..jobs.measure.policies import custom_policies
from .options import common
from .options.common import open_store, print_json, print_table, print_text
from .options.filters import OnlyDriver
from .options.workload import Measuring, with_measuring

USUAL, QUICK = Budget(), Budget(runs=8, seconds=120)
_MARGIN = THRESHOLDS.margin * 100
_FILTERS = ("bench", "build", "policy", "device", "machine", "model", "test")


@with_measuring
def command(
    measuring: Measuring,
    a: Annotated[str, Argument(help="The baseline: b4678, a hash, a label, policy=NAME, driver=NAME or a folder.")],
    b: Annotated[str, Argument(help="What is set against it.")],
    measure: Annotated[
        bool, Option("--measure", help="Measure both now. --bin, --repo and the like imply it.")
    ] = False,
    rev: Annotated[str | None, Option(help="The commit of --repo at which to compare policies or drivers.")] = None,
    runs: Annotated[int | None, Option(min=1, help=f"At most this many runs a side. Default: {USUAL.runs}.")] = None,
    budget: Annotated[float | None, Option(min=0, help=f"Seconds of measuring. Default: {USUAL.seconds}.")] = None,
    margin: Annotated[float, Option(min=1, max=100, help='"Same" means within this many percent.')] = _MARGIN,
    driver: OnlyDriver = None,
    gate: Annotated[bool, Option("--exit-code", help="Exit with 1 if B is slower or fails anywhere.")] = False,
    every_row: Annotated[bool, Option("--all", help="Also print a long table's same and unknown rows.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    json: common.Json = False,
    db: common.Db = None,
) -> None:
    """Compare two builds, policies or drivers, from stored runs or by measuring both now.

    With stored runs, --bench, --build, --policy, --device, --driver, --machine, --model and --test narrow the rows.
    """
    store = open_store(db)
    sides = complete_sides(_side(store, a), _side(store, b))
    if measure or rev or runs or budget is not None or _asks_to_measure(store, measuring, sides):
        usual = QUICK if measuring.quick else USUAL
        limits = Budget(runs or usual.runs, usual.seconds if budget is None else budget)
        measurer, devices = measuring.measurer(store), measuring.device or ([driver] if driver else [])
        contenders = _contenders(measuring, sides, rev)
        comparison = compare_now(measurer, *contenders, measuring.workloads(), devices, limits, margin / 100)
    else:
        comparison = compare_stored(store, *sides, _selection(measuring, driver), margin / 100)
    if not (comparison.rows or comparison.breakdowns):
        problem = f"{sides[0].name} and {sides[1].name} have no test in common on one machine."
        advice = "Measure both with --measure, or import both with one --machine."
        raise VkwatchError(" ".join([problem, *comparison.notes, advice]))
    verdict = give_verdict(comparison)
    if json:
        print_json(comparison_json(comparison, verdict))
    elif markdown:
        print_text(text.comparison_markdown(comparison, verdict))
    else:
        _print(comparison, verdict, every_row)
    if gate and comparison.is_worse:
        raise Exit(1)


def _side(store: Store, name: str) -> Side:
    """A policy's bare name means the policy, unless a build has that label."""
    side = parse_side(name)
    if side == Side(name) and name in all_policies(custom_policies()) | PROPOSALS and not list_builds(store, name):
        return Side(policy=name)
    return side


def _asks_to_measure(store: Store, measuring: Measuring, sides: Sequence[Side]) -> bool:
    return (
        replace(measuring, **dict.fromkeys(_FILTERS)) != Measuring()
        or any(model.startswith((HUB, RANDOM, SLICE)) or Path(model).is_file() for model in measuring.model or ())
        or any(_folder(side) and not list_builds(store, side.build) for side in sides)
    )


def _folder(side: Side) -> Path | None:
    path = Path(side.build or "").expanduser()
    return path if side.build and path.is_dir() else None


def _selection(measuring: Measuring, driver: str | None) -> Selection:
    lists = {name: getattr(measuring, name) or [None] for name in ("policy", "device", "model", "test")}
    if several := [name for name, values in lists.items() if len(values) > 1]:
        raise VkwatchError(f"With stored runs, give --{several[0]} once.")
    single = {name: values[0] for name, values in lists.items()}
    return Selection(
        machine=measuring.machine, benchmark=measuring.bench, build=measuring.build, driver=driver, **single
    )


def _contenders(measuring: Measuring, sides: Sequence[Side], rev: str | None) -> tuple[Contender, Contender]:
    if measuring.policy and sides[0].policy:
        raise VkwatchError("The sides name the policies already. Leave out --policy.")
    if not find_benchmark(measuring.benchmark).uses_build and sides[0].build != sides[1].build:
        raise VkwatchError(f"{measuring.benchmark} runs no build of llama.cpp. Use --bench ggml-transfer.")
    shared = cache(measuring.source)

    def contender(side: Side) -> Contender:
        # In a repository, a branch is likelier than a folder with the same name.
        if (folder := _folder(side)) and not (measuring.repo and folder.name == side.build):
            source = replace(measuring, bin=folder, repo=None, build=None).source()
            revision = source.select([])[-1]
            side = side if revision.build == Build() else side._replace(build=revision.build.name)
        else:
            name = side.build or rev
            source = shared(or_repository=bool(name))
            revision = source.resolve(name) if name else source.select([])[-1]
        policies = (replace(measuring, policy=[side.policy]) if side.policy else measuring).policies()
        return Contender(side, source, revision, policies)

    a, b = map(contender, sides)
    if a.revision != b.revision and a.revision.build.is_same(b.revision.build):
        # Two folders of one commit differ in some other way, so B's runs must not pass for A's.
        build = structs.replace(b.revision.build, label=scrub(sides[1].build or ""))
        b = b._replace(side=b.side._replace(build=build.label), revision=replace(b.revision, build=build))
    return a, b


def _print(comparison: Comparison, verdict: Verdict, everything: bool) -> None:
    print_text("\n".join([verdict.headline, *verdict.explanations, text.summary(comparison)]))
    if len(verdict.devices) > 1:
        devices = verdict_table(verdict)
        print_text()
        print_table(devices.header, devices.rows)
    for table in comparison_tables(comparison):
        print_text(f"\n{table.caption}")
        if rows := table.rows if everything else table.highlights:
            print_table(table.header, rows, table.right)
        if hidden := len(table.rows) - len(rows):
            print_text(f"Not shown: {counted(hidden, 'row')}, same or unknown. --all prints every row.")
    if comparison.breakdowns:
        print_text(f"\n{text.TIME_TITLE}")
        shown = comparison.breakdowns if everything else text.notable_breakdowns(comparison)
        for name, sentences in text.time_sentences(comparison, shown).items():
            print_text("\n  ".join([name, *sentences]))
        if hidden := len(comparison.breakdowns) - len(shown):
            print_text(f"Nothing is shown to have moved in {counted(hidden, 'graph')}. --all prints every graph.")
    print_text()
    for remark in (*comparison.notes, *verdict.notes, *text.legend(comparison)):
        print_text(f"- {remark}")
