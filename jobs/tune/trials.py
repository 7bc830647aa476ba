"""Run one point under many setups. Most are tried once, so a run is stored only if it is asked for."""

import math
import time
import uuid
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from statistics import median

from msgspec import structs

from ...analysis.tune.search import OutOfTime
from ...analysis.tune.setups import Move, Setup, moves
from ...collectors.benchmarks.environment import known_variables
from ...collectors.benchmarks.llama_bench.flags import request_of
from ...collectors.benchmarks.trial import Unsupported
from ...data.model.runs import Run
from ...data.model.test_names import parse_test
from ..measure.measurer import Measurer
from ..measure.points import Point
from ..measure.policies import policy_with

# A setup's first process may compile shaders, and is then slow for seconds. That shows by its taking this much longer.
_COMPILING = 1.5
_COMPILING_SECONDS = 120  # at most
_HOPELESS = 4  # times the usual, after which a setup that has not yet worked is stopped
_GRACE_SECONDS = 10


class Trials:
    """`start` is the setup that the point has. `before_run` is told the setup, and about how long it will take."""

    def __init__(self, measurer: Measurer, base: Point, start: Setup) -> None:
        self.measurer, self.base, self.start = measurer, base, start
        self.before_run: Callable[[Setup, float], None] = lambda setup, seconds: None
        self.runs: dict[Setup, list[Run]] = {}
        self.processes = 0  # with those that were thrown away
        self.unsupported: dict[Setup, str] = {}
        self.deadline = math.inf  # by time.monotonic
        self._job = f"tune-{uuid.uuid4().hex[:12]}"

    def moves(self) -> list[Move]:
        """For the switches that this build knows. Only llama-bench takes the flags."""
        known = known_variables(self.measurer.prepare(self.base), self.base.benchmark.target or "llama-bench")
        return [move for move in moves(self.start, known) if self.base.benchmark.runs_llama_bench or not move.is_flag]

    def effect(self, setup: Setup) -> Hashable:
        return setup.effect(self.base.gpu, self.base.revision.build, self._longest_prompt)

    def distinct(self, setups: Iterable[Setup]) -> list[Setup]:
        """Less those that must act like the start, or like an earlier one."""
        first: dict[Hashable, Setup] = {}
        for setup in (self.start, *setups):
            first.setdefault(self.effect(setup), setup)
        return list(first.values())[1:]

    def point(self, setup: Setup) -> Point:
        flags = {move.name: move.value or "" for move in setup.moves_from(self.start) if move.is_flag}
        workload = structs.replace(self.base.workload, settings=self.base.workload.settings | flags)
        policy = self.base.policy if setup.variables == self.start.variables else policy_with(setup.variables)
        return replace(self.base, workload=workload, policy=policy)

    @property
    def usual_seconds(self) -> float:
        """Of a process of the setup that has run most."""
        runs = max(self.runs.values(), key=len, default=[])
        return median([run.seconds or 0 for run in runs if not run.failure] or [0])

    def take(self, setup: Setup, is_checked: bool = False) -> Run | None:
        """One more run. None if the build cannot run the setup."""
        usual, is_first = self.usual_seconds, setup not in self.runs
        is_proven = not usual or any(not run.failure for run in self.runs.get(setup, ()))
        patience = math.inf if is_proven else _HOPELESS * usual + _GRACE_SECONDS
        try:
            run = self._process(setup, is_checked, usual, patience + _COMPILING_SECONDS)
            if is_first and not run.failure and (run.seconds or 0) > _COMPILING * max(usual, _busy_seconds(run)):
                run = self._process(setup, is_checked, usual, patience)
        except Unsupported as reason:
            self.unsupported[setup] = str(reason)
            return None
        self.runs.setdefault(setup, []).append(run)
        return run

    def gives_wrong_output(self, setup: Setup) -> bool:
        """By one more run, unless its runs are checked anyway or cannot be."""
        if self.base.workload.check_output or not self.base.benchmark.check:
            return False
        checked = Trials(self.measurer, self.base.with_workload(check_output=True), self.start)
        checked.before_run, checked.deadline = self.before_run, self.deadline
        run = checked.take(setup, is_checked=True)
        return bool(run and run.failure and run.failure.kind == "wrong_output")

    def keep(self, setups: Iterable[Setup]) -> None:
        for setup in dict.fromkeys(setups):
            for run in self.runs.get(setup, ()):
                self.measurer.keep(run)

    @cached_property
    def _longest_prompt(self) -> int:
        rows = request_of(self.base.workload).combinations() if self.base.benchmark.runs_llama_bench else ()
        return max((tokens.prompt for test, _ in rows if (tokens := parse_test(test))), default=0)

    def _process(self, setup: Setup, is_checked: bool, usual: float, patience: float) -> Run:
        if time.monotonic() + usual > self.deadline:
            raise OutOfTime
        self.before_run(setup, usual)
        point = self.point(setup)
        workload = structs.replace(point.workload, timeout=min(patience, point.workload.timeout))
        if not is_checked:
            workload = structs.replace(workload, check=None, check_output=False)
        self.processes += 1
        point = replace(point, workload=workload)
        return self.measurer.measure(point, purpose="compare", job=self._job, warm_up=False, keep=False)


def _busy_seconds(run: Run) -> float:
    """How long its samples would take at the pace of the fastest. A setup that is only slow needs no second process."""
    tests = ((parse_test(m.subject.test), m.samples) for m in run.measurements if m.subject.benchmark == "llama-bench")
    return sum(
        len(speeds) * (tokens.prompt + tokens.generated) / max(speeds)
        for tokens, speeds in tests
        if tokens and len(speeds) > 1 and max(speeds)
    )
