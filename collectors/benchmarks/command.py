"""Any program: its wall time, or a figure that it prints."""

import math
import re
from collections.abc import Sequence

from ...data.errors import VkwatchError
from ...data.model.runs import Measurement, Subject
from ...data.model.series import Series
from ...data.privacy import scrub
from ..backends.log import placement_measurements, without_colour
from ..machine.failures import make_failure
from ..machine.process import Finished
from ..machine.toolchain import logged_toolchain
from .trial import Outcome, Trial, failure_of, unfinished
from .workload import Workload

SKIP = 125  # the exit status for "this commit cannot be measured", as in git bisect
NO_FIGURE = "the command printed no figure"  # a bisect by exit status looks for this signature

# Digits that end a word, as in tg128, are not a figure. Commas count only between groups of three.
_NUMBER = re.compile(
    r"(?<![\w.])-?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?|\b(?:nan|NaN|inf)\b"
)
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])\d+,\d+$")
_TIME_UNIT = re.compile(r"(?:[nuµm]?s|sec(?:ond)?s?|min(?:ute)?s?)(?:/\w+)?")


class _NoFigure(Exception):
    pass


def subjects(trial: Trial) -> list[Subject]:
    workload = trial.workload
    if not workload.command:
        raise VkwatchError("The `command` benchmark needs --command, such as --command './bench.sh'.")
    unit = "s" if workload.wall_time else workload.unit
    better = "lower" if _TIME_UNIT.fullmatch(unit or "") else workload.better
    test = workload.name or scrub(workload.command)[:500]
    settings = {"metric": workload.metric} if workload.metric and not workload.name else {}
    return [Subject(benchmark="command", test=test, unit=unit, better=better, device=trial.device, settings=settings)]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    return workload


def measure(trial: Trial) -> Outcome:
    [subject], workload = subjects(trial), trial.workload
    try:
        metric = re.compile(workload.metric, re.MULTILINE) if workload.metric else None
    except re.error as error:
        raise VkwatchError(f"--metric is not a regular expression: {error}") from error
    finished = trial.run(workload.command or "")
    if finished.returncode == SKIP:
        failure = make_failure("build", f"the command asked to skip this build (exit status {SKIP})", finished.log)
    else:
        failure = failure_of(finished)
    measurements = unfinished([subject])
    if failure is None:
        try:
            value = finished.seconds if workload.wall_time else _figure(finished, metric)
            measurements = [Measurement(subject=subject, value=value), *placement_measurements(finished.log, subject)]
        except _NoFigure as reason:
            failure = make_failure("error", str(reason), finished.log)
    facts = logged_toolchain(finished.log)
    return Outcome(measurements=measurements, failure=failure, command=finished.command, facts=facts)


def _figure(finished: Finished, metric: re.Pattern[str] | None) -> float:
    """The last figure on standard output, else on standard error, where programs also write their logs."""
    for stream in (finished.stdout, finished.stderr):
        text = without_colour(stream)
        if metric:
            matches = list(metric.finditer(text))
            text = (matches[-1][1 if metric.groups else 0] or "") if matches else ""
        if numbers := list(_NUMBER.finditer(text)):
            last = numbers[-1]
            if "," not in last[0] and _DECIMAL_COMMA.search(text, max(0, last.start() - 30), last.end()):
                raise _NoFigure("the last figure may have a decimal comma; print it with a point, or give --metric")
            if not math.isfinite(value := float(last[0].replace(",", ""))):
                raise _NoFigure("the last figure is not a finite number")
            return value
    raise _NoFigure("--metric matched no figure" if metric else f"{NO_FIGURE}; --wall-time times it")
