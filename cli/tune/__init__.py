"""`vkwatch tune`: the switches and flags that make this build fastest here."""

import os
from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from ...analysis.memory.switches import as_ggml_reads, is_diagnostic, is_mistaken_for_off
from ...collectors.benchmarks.environment import policy_variables_in_shell
from ...collectors.builds.choose import choose_revisions
from ...data.errors import VkwatchError
from ...jobs.changes.current import find_change
from ...jobs.measure.points import Point
from ...jobs.measure.policies import policy_with
from ...jobs.tune.job import plan, tune
from ...jobs.tune.trials import Trials
from ...jobs.tune.workarounds import COLUMNS, USUAL_SECONDS, workarounds_for_change
from ..options.common import Db, Json, open_store, print_json, print_table, print_text, say
from ..options.workload import Measuring, parse_seconds, with_measuring
from .report import print_plan, print_tuning, tuning_json


@with_measuring
def command(
    measuring: Measuring,
    change: Annotated[str | None, Option(metavar="ID", help="Look for workarounds of this change instead.")] = None,
    rev: Annotated[str | None, Option(help="The commit or release to tune. Default: the one in hand.")] = None,
    budget: Annotated[str, Option(metavar="TIME", help="Such as 90s, 20m or 2h.")] = f"{USUAL_SECONDS // 60}m",
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be tried, and measure nothing.")] = False,
    json: Json = False,
    db: Db = None,
) -> None:
    """Find the GGML_VK_ switches, and the -fa, -ub and -b, with which this build is fastest and still right.

    It starts from the switches in your shell or in --policy, and from the flags after --. It prints the line to paste.
    """
    seconds = parse_seconds(budget)
    if change:
        _print_workarounds(measuring, change, seconds, json, db)
        return
    trials, elsewhere = _plan(measuring, rev, db, dry_run)
    if dry_run:
        print_plan(trials, json)
        return
    found = tune(trials, elsewhere, seconds)
    if json:
        print_json(tuning_json(found))
    else:
        print_tuning(found)
    if found.start_fails and not found.winner:
        raise Exit(2)


def _plan(measuring: Measuring, rev: str | None, db: Db, dry_run: bool) -> tuple[Trials, list[Trials]]:
    if measuring.benchmark != "llama-bench":
        raise VkwatchError("tune measures with llama-bench, so it takes no --bench or --command.")
    (workload, *others), (policy, *more) = measuring.checked_by_default().workloads(), measuring.policies()
    if more:
        raise VkwatchError("tune starts from one policy. Join the variables: --policy VAR=1,OTHER=1.")
    in_shell = _take_shells_switches()
    policy = policy_with(in_shell | policy.variables) if in_shell else policy
    source = (measuring.or_this_folder(rev) if rev else measuring).source()
    revision = choose_revisions(source, [rev] if rev else [])[-1]
    measurer = measuring.measurer(open_store(db, create=not dry_run or bool(db and db.exists())))
    gpu, *unused = measurer.devices(workload, measuring.device or ())
    if gpu and unused:
        say(f"Tuning {gpu.name}. --device chooses another.")
    trials, elsewhere = plan(
        measurer, Point(workload=workload, source=source, revision=revision, policy=policy, gpu=gpu), others
    )
    if failure := measurer.prepare(trials.base).failure:
        raise VkwatchError(f"{revision.build.name} does not build: {failure.signature}")
    return trials, elsewhere


def _take_shells_switches() -> dict[str, str]:
    """They are the user's present setup, and so part of the start."""
    variables = {name: os.environ.pop(name) for name in policy_variables_in_shell([]) if not is_diagnostic(name)}
    for name, value in variables.items():
        if is_mistaken_for_off(name, value):
            say(f"Your shell has {name}={value}, which turns it on: ggml checks only that it is set.")
    return as_ggml_reads(variables)


def _print_workarounds(measuring: Measuring, id: str, seconds: float, as_json: bool, db: Db) -> None:
    if replace(measuring, machine=None, out=None, check_output=None) != Measuring():
        raise VkwatchError("A change is measured as it was before, so --change takes no options on what to measure.")
    store = open_store(db, create=False)
    measurer, change = measuring.measurer(store), find_change(store, id)
    found = workarounds_for_change(measurer, change, seconds, measuring.allows_output_check)
    if as_json:
        print_json([{"name": one.setting, **one.outcome._asdict()} for one in found.tried])
        return
    print_text(" ".join(found.sentences))
    if found.rows:
        print_text()
        print_table(COLUMNS, found.rows, right=["Result"])
