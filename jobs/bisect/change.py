"""Bisect a stored change: the request comes from how its series was measured."""

import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ...analysis.memory.policies import nameable_policies
from ...collectors.benchmarks import SERIES_NAMES, find_benchmark
from ...collectors.benchmarks.workload import Workload
from ...collectors.builds.source import BuildSource, Revision
from ...collectors.machine.system import shell_command
from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection
from ...data.model.changes import Change, Shift
from ...data.model.runs import Build, Policy
from ...data.model.series import Series
from ...data.store.bisections import list_bisections
from ...data.store.queries import newest_runs
from ...data.store.selection import Selection
from ...data.text import listed
from ..measure.measurer import Measurer
from ..measure.points import Point
from ..measure.policies import custom_policies
from .command import built_in_model, policy_option
from .job import Request, bisect
from .symptoms import Focus


def bisect_change(measurer: Measurer, change: Change, seconds: float = math.inf) -> Bisection:
    """One that runs out of time comes back as "stopped", and the next call resumes it."""
    return bisect(measurer, replace(request_for(measurer, change), seconds=seconds))


def request_for(
    measurer: Measurer,
    change: Change,
    source: BuildSource | None = None,
    workload: Workload | None = None,
    policies: Sequence[Policy] = (),
    *,
    fresh: bool = False,
) -> Request:
    """Measure the change's largest shift as this machine did before, in the same source unless one is given.

    A change that was measured elsewhere needs a source, a workload that has its model or its command, and its policy
    unless that is known here. Commands and variables are never taken from runs, which anyone may have sent.
    """
    if change.kind == "policy" or change.start == change.end:
        raise VkwatchError(f"{change.id} is a difference within one build, so it has no commits to bisect.")
    recalled = ((shift, point) for shift in change.shifts for point in measurer.recall([shift.series]))
    shift, point = next(recalled, None) or _from_elsewhere(measurer, change, source, workload, policies)
    source = source or point.source
    is_checked = point.workload.check_output
    start, end = change.start or shift.start, change.end
    if not fresh and (unfinished := _unfinished(measurer, change, point)):
        start, end = unfinished.good, unfinished.bad  # its runs may have narrowed the change, and other ends start anew
    if change.failure:
        focus = Focus(signature=change.failure.signature)
    else:
        focus = Focus(figure=None if point.workload.command else shift.series.test, op=shift.series.op)
        # Checking the output would build and run a further program at each step, and tell nothing of a figure.
        point = point.with_workload(check_output=False)
    return Request(
        point=replace(point, source=source, revision=_find(source, end)),
        good=start and _find(source, start),
        focus=focus,
        check_workarounds=is_checked,
        change=change.id,
        invocation=f"vkwatch bisect {change.id}",
    )


def _unfinished(measurer: Measurer, change: Change, point: Point) -> Bisection | None:
    """This machine's latest bisection of the change, if it has no verdict."""
    machine, bisections = measurer.machine_of(point), list_bisections(measurer.store)
    latest = next((one for one in bisections if one.change in change.ids and one.machine == machine), None)
    return latest if latest and latest.state != "finished" else None


def _from_elsewhere(
    measurer: Measurer,
    change: Change,
    source: BuildSource | None,
    workload: Workload | None,
    policies: Sequence[Policy],
) -> tuple[Shift, Point]:
    shift = change.shifts[0]
    series, workload = shift.series, workload or Workload()
    if not workload.model and series.model_facts:
        workload = structs.replace(workload, model=built_in_model(series.model_facts))
    known = nameable_policies(custom_policies()) | {policy.name: policy for policy in policies}
    lacking = [
        *(["--repo, --bin or --releases"] if source is None else []),
        *([f"--model for {series.model}"] if series.model and not workload.model else []),
        *(["--command"] if series.benchmark == "command" and not workload.command else []),
        *([_policy_to_give(measurer, series)] if series.policy not in known else []),
    ]
    if lacking or source is None:
        raise VkwatchError(f"This machine has no record of how {change.id} was measured. Give {listed(lacking)}.")
    if series.benchmark != "placement":
        bench = SERIES_NAMES.get(series.benchmark, series.benchmark)
        workload = structs.replace(workload, bench=bench, settings=series.settings | workload.settings)
    workload = find_benchmark(workload.bench).module.narrow(workload, [series])
    gpus = measurer.devices(workload)
    gpu = next((gpu for gpu in gpus if gpu and gpu.name == series.device), gpus[0])
    revision = _find(source, change.end)
    return shift, Point(workload=workload, source=source, revision=revision, policy=known[series.policy], gpu=gpu)


def _policy_to_give(measurer: Measurer, series: Series) -> str:
    runs = newest_runs(measurer.store, Selection(series=[series.id]), 1)
    return shell_command(policy_option(runs[0].policy) if runs else []) or f"--policy {series.policy}:VAR=VALUE"


def _find(source: BuildSource, build: Build) -> Revision:
    if (revision := source.find(build)) and source.exists(revision):
        return revision
    place = source.origin.repo or source.origin.bin or ("the releases" if source.origin.releases else "the PATH")
    raise VkwatchError(f"{build.name} is not in {place}. Give a --repo that has it, or a --bin folder of releases.")
