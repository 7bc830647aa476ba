"""Any program: its wall time, a figure that it prints, or all its results in a format that `import` knows."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Measurement, Subject
from ...data.model.series import Series
from ...data.privacy import scrub
from ...data.text import counted, listed
from ..backends.log import placement_measurements, without_colour
from ..machine.cache import read_cached, write_cached
from ..machine.failures import make_failure
from ..machine.process import Finished
from ..machine.toolchain import logged_toolchain
from .printed_figure import UnclearFigure, ends_with_a_figure, last_figure
from .trial import Outcome, Trial, failure_of, unfinished
from .workload import Workload

SKIP = 125  # the exit status for "this commit cannot be measured", as in git bisect
NO_FIGURE = "the command printed no figure"  # a bisect by exit status looks for this signature
WALL_TIME = "wall_time"  # marks a measurement that is the command's time, and no figure that it printed

_TIME_UNIT = re.compile(r"(?:[nuµm]?s|sec(?:ond)?s?|min(?:ute)?s?)(?:/\w+)?")

Reading = tuple[list[Measurement], str | None]  # with a sentence that says how the output was read


def subjects(trial: Trial) -> list[Subject]:
    """The output decides them, so a failure is filed under those that the command last gave."""
    asked = _subject(trial)
    return read_cached(_last_given(asked), list[Subject]) or [asked]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    return workload


def measure(trial: Trial) -> Outcome:
    subject, workload = _subject(trial), trial.workload
    try:
        metric = re.compile(workload.metric, re.MULTILINE) if workload.metric else None
    except re.error as error:
        raise VkwatchError(f"--metric is not a regular expression: {error}") from error
    finished = trial.run(workload.command or "")
    if finished.returncode == SKIP:
        failure = make_failure("build", f"the command asked to skip this build (exit status {SKIP})", finished.log)
    else:
        failure = failure_of(finished)
    measurements, remark = unfinished(subjects(trial)), None
    if failure is None:
        try:
            if workload.wall_time:
                figures = [Measurement(subject=subject, value=finished.seconds, extra={WALL_TIME: True})]
            else:
                figures, remark = _read(finished, subject, metric)
            if (given := [figure.subject for figure in figures]) != subjects(trial):
                write_cached(_last_given(subject), given)
            measurements = [*figures, *placement_measurements(finished.log, subject)]
        except UnclearFigure as reason:
            failure = make_failure("error", str(reason), finished.log)
    facts = logged_toolchain(finished.log)
    return Outcome(measurements=measurements, failure=failure, command=finished.command, facts=facts, remark=remark)


def _subject(trial: Trial) -> Subject:
    workload = trial.workload
    if not workload.command:
        raise VkwatchError("The `command` benchmark needs --command, such as --command './bench.sh'.")
    unit = "s" if workload.wall_time else workload.unit
    better = "lower" if _TIME_UNIT.fullmatch(unit or "") else workload.better
    test = workload.name or scrub(workload.command)[:500]
    settings = {"metric": workload.metric} if workload.metric and not workload.name else {}
    return Subject(benchmark="command", test=test, unit=unit, better=better, device=trial.device, settings=settings)


def _last_given(subject: Subject) -> str:
    return f"commands/{digest(subject)}"


def _read(finished: Finished, subject: Subject, metric: re.Pattern[str] | None) -> Reading:
    """Standard output comes first, since programs write their logs to standard error."""
    streams = without_colour(finished.stdout), without_colour(finished.stderr)
    if not (metric or ends_with_a_figure(streams[0])) and (results := _in_known_format(*streams, subject)):
        return results
    for text in streams:
        if metric:
            matches = list(metric.finditer(text))
            text = (matches[-1][1 if metric.groups else 0] or "") if matches else ""
        if figure := last_figure(text):
            if not (subject.unit or metric) and _TIME_UNIT.fullmatch(figure.unit or ""):
                subject = replace(subject, unit=figure.unit, better="lower")
            taken = f"{figure.value:.10g} {subject.unit or ''}".rstrip()
            remark = f'Took {taken} from "{scrub(figure.line)[-200:]}", where {subject.better} is better.'
            advice = "" if metric else " --metric PATTERN takes another figure."
            return [Measurement(subject=subject, value=figure.value, stddev=figure.spread)], remark + advice
    raise UnclearFigure("--metric matched no figure" if metric else f"{NO_FIGURE}; --wall-time times it")


def _in_known_format(output: str, errors: str, subject: Subject) -> Reading | None:
    """Each result stays under the command's name, since nothing says what else the command did."""
    from ..readers.files import read_streams  # slow to import
    from ..readers.report import FileReport

    report = FileReport("the output")
    try:
        rows = [row for block in read_streams(output, errors, report) for row in block.rows]
    except VkwatchError:
        return None
    measurements = {}
    for row in rows:
        if row.value is not None and row.subject.measure.has_direction and not row.subject.op:
            settings = row.subject.settings | {"command": subject.test or ""}
            own = replace(row.subject, benchmark="command", device=subject.device, settings=settings)
            measurements[digest(own)] = Measurement(
                subject=own, value=row.value, stddev=row.stddev, samples=row.samples
            )
    if not measurements:
        return None
    taken = [f"{m.subject.test} {m.subject.measure.format(m.value or 0)}" for m in measurements.values()]
    found = f"{counted(len(taken), 'result')} as {listed(report.formats)}: {listed(taken, most=4)}"
    return list(measurements.values()), f"Read {found}. --metric PATTERN takes one figure instead."
