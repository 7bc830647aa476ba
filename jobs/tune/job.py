"""Find the fastest correct setup of one build on one device, confirm it, and see what it costs elsewhere."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean, geometric_mean, median

from msgspec import structs

from ...analysis.compare.notes import comparison_notes
from ...analysis.compare.pairing import pair_runs
from ...analysis.compare.rows import Comparison, judge
from ...analysis.compare.sides import Side
from ...analysis.compare.thresholds import THRESHOLDS as OF_COMPARISONS
from ...analysis.tune.search import Attempt, Gain, OutOfTime, Search, confirm
from ...analysis.tune.setups import FLAGS, Move, Setup
from ...collectors.benchmarks.llama_bench.flags import names_tests, request_of, split_arguments, with_tests
from ...collectors.benchmarks.llama_bench.measure import SLICE_DEPTH
from ...collectors.benchmarks.workload import Workload
from ...data.errors import VkwatchError
from ...data.model.flags import TEST_FLAGS
from ...data.model.runs import Failure, Run
from ...data.model.test_names import Tokens
from ..measure.measurer import Measurer
from ..measure.points import Point
from .trials import Trials

_LONG_PROMPT = 2048  # a shorter one would not show what a large -ub does
_REPETITIONS = 3
_ELSEWHERE_RUNS = 3  # a side
_RESERVED_RUNS = 16  # of the budget, for what follows the search; but never over half of it


@dataclass
class Tuning:
    point: Point
    start: Setup
    leader: Setup  # of the search
    tests: list[str]
    attempts: dict[Move, Attempt] = field(default_factory=dict)
    failures: dict[Move, str] = field(default_factory=dict)  # why each move that failed did
    untried: list[Move] = field(default_factory=list)  # for lack of time
    noise: float = 0  # of one run, relative
    start_runs: Sequence[Run] = ()
    gain: Gain | None = None
    comparison: Comparison | None = None  # of the leader with the start, in fresh runs
    is_cut_short: bool = False  # the budget ended after the search
    checks: list[str] = field(default_factory=list)  # what the checks of output found, or could not do
    processes: int = 0
    seconds: float = 0

    @property
    def start_failure(self) -> Failure | None:
        return _failure(self.start_runs)

    @property
    def failed_share(self) -> float:
        """Of the start's runs."""
        return fmean([bool(run.failure) for run in self.start_runs] or [0])

    @property
    def start_fails(self) -> bool:
        """Whether it does so as a rule, and not now and then."""
        return self.failed_share > 1 / 2 or bool(self.gain and math.isinf(self.gain.ratio))

    @property
    def breaks_elsewhere(self) -> bool:
        rows = self.comparison.rows if self.comparison else []
        return any(row.b and row.b.failures and row.a and not row.a.failures for row in rows)

    @property
    def winner(self) -> Setup | None:
        return self.leader if self.gain and self.gain.is_confirmed and not self.breaks_elsewhere else None


def plan(measurer: Measurer, asked: Point, others: Sequence[Workload]) -> tuple[Trials, list[Trials]]:
    """The trials of the search, and those of what its winner must not harm: a long context, and any other models."""
    flags = _start_flags(asked.workload)
    first, *rest = (
        structs.replace(own, settings=own.settings | flags, repetitions=own.repetitions or _REPETITIONS)
        for workload in (asked.workload, *others)
        for own in measurer.suite(structs.replace(workload, with_profiles=False), asked.gpu)
    )
    is_brief = first.quick or not asked.gpu or asked.gpu.kind == "cpu"
    prompt, generated = structs.replace(first, quick=is_brief).default_tokens
    usual = [Tokens(prompt if is_brief else _LONG_PROMPT, 0).name, Tokens(0, generated).name]
    searched = first if names_tests(first) else with_tests(first, usual)
    deep = [] if is_brief else [Tokens(prompt, 0, SLICE_DEPTH).name, Tokens(0, generated, SLICE_DEPTH).name]
    further = [[test for test in usual if test not in _tests(searched)], deep]
    elsewhere = [with_tests(first, tests) for tests in further if tests] + [with_tests(own, usual) for own in rest]
    start = Setup.of(asked.policy.variables, flags)

    def trials(workload: Workload) -> Trials:
        return Trials(measurer, replace(asked, workload=workload), start)

    return trials(searched), list(map(trials, elsewhere))


def _start_flags(workload: Workload) -> dict[str, str]:
    for name, values in split_arguments(workload.arguments).values.items():
        if len(values) > 1 and name not in TEST_FLAGS:
            raise VkwatchError(f"tune starts from one value of {name}. It tries others for -fa, -ub and -b itself.")
    given = {name: values[0] for name, values in request_of(workload).values.items() if name in FLAGS}
    for name in given.keys() - {"flash_attn"}:
        if not (given[name].isdecimal() and int(given[name])):
            raise VkwatchError(f"{FLAGS[name]} takes a number of tokens, not {given[name]}.")
    return Setup.of({}, given).flags


def _tests(workload: Workload) -> list[str]:
    return list(dict.fromkeys(test for test, _ in request_of(workload).combinations()))


def tune(trials: Trials, elsewhere: Sequence[Trials], seconds: float) -> Tuning:
    """Building does not count against the budget. The runs of the start and of each leader are stored."""
    measurer, start = trials.measurer, trials.start
    for each in (trials, *elsewhere):
        measurer.validate(each.base)
    with measurer:
        moves, started = trials.moves(), time.monotonic()
        search = Search(start, partial(speed_of, trials), trials.effect)
        try:
            _search(search, trials, moves, started, seconds)
            found = _report(search, trials, moves)
            searched = {setup: len(runs) for setup, runs in trials.runs.items()}
            if search.leader != start:
                for each in (trials, *elsewhere):
                    each.deadline = started + seconds
                _check_leader(found, trials, elsewhere)
                found.comparison = _comparison(found, [trials, *elsewhere], searched)
        finally:
            for each in (trials, *elsewhere):
                each.keep(search.leaders)
    found.start_runs = trials.runs.get(start, ())
    found.processes = sum(each.processes for each in (trials, *elsewhere))
    found.checks = measurer.checks.notes
    found.seconds = time.monotonic() - started
    return found


def speed_of(trials: Trials, setup: Setup, is_checked: bool) -> float | None:
    """The geometric mean of a run's tests. Each counts by its median sample, since the first can wait for a shader."""
    run = trials.take(setup, is_checked)
    if not run or run.failure:
        return None
    tests = [m for m in run.measurements if m.subject.benchmark == "llama-bench"]
    return geometric_mean(median(m.samples or [m.value or 0]) for m in tests)


def _search(search: Search, trials: Trials, moves: Sequence[Move], started: float, seconds: float) -> None:
    say, tried = trials.measurer.say, set[Setup]()

    def before_run(setup: Setup, usual: float) -> None:
        trials.deadline = started + max(seconds / 2, seconds - _RESERVED_RUNS * usual)
        if setup not in tried and (changed := setup.moves_from(search.leader)):
            say(f"[{moves.index(changed[0]) + 1}/{len(moves)}] {changed[0].text}")
        tried.add(setup)

    trials.before_run = before_run
    say(f"Trying up to {len(moves)} switches and flags, for at most {seconds:.0f} s. Ctrl-C ends the search early.")
    with suppress(OutOfTime, KeyboardInterrupt):
        search.run(moves)
    trials.before_run = lambda setup, usual: None
    if trials.start in trials.unsupported:
        raise VkwatchError(trials.unsupported[trials.start])


def _report(search: Search, trials: Trials, moves: Sequence[Move]) -> Tuning:
    found = Tuning(trials.base, trials.start, search.leader, _tests(trials.base.workload), search.attempts)
    found.noise = search.noise
    for move, attempt in search.attempts.items():
        if attempt.failed:
            failure = _failure(trials.runs.get(attempt.setup, ()))
            found.failures[move] = failure.signature if failure else trials.unsupported.get(attempt.setup, "")
    waiting = (move for move in moves if move not in search.level_when_tried)
    found.untried = [move for move in waiting if search.could_differ(move)]
    return found


def _failure(runs: Sequence[Run]) -> Failure | None:
    return next((run.failure for run in runs if run.failure), None)


def _check_leader(found: Tuning, trials: Trials, elsewhere: Sequence[Trials]) -> None:
    trials.measurer.say("Confirming the best setup in fresh runs.")
    try:
        found.gain = confirm(found.start, found.leader, partial(speed_of, trials))
        if found.winner and elsewhere:
            trials.measurer.say("Measuring what it costs elsewhere.")
            for each in elsewhere:
                for setup in (found.start, found.leader) * _ELSEWHERE_RUNS:
                    each.take(setup, is_checked=True)
    except (OutOfTime, KeyboardInterrupt):
        found.is_cut_short = True


def _comparison(found: Tuning, trials: Sequence[Trials], searched: dict[Setup, int]) -> Comparison:
    """The search's own runs are left out, since they chose the leader."""
    first, *others = trials
    before, after = (
        [*first.runs[setup][searched[setup] :], *(run for each in others for run in each.runs.get(setup, ()))]
        for setup in (found.start, found.leader)
    )
    a, b = Side(policy="before", flags=""), Side(policy="tuned")
    pairs = pair_runs(before, after, ("policy", "flags"))
    rows, margin = judge(pairs), OF_COMPARISONS.margin
    return Comparison(a, b, rows, [], comparison_notes(a, b, pairs, rows, margin), margin, [])
