"""The user's own check of a build's output, since a faster build may be a broken one."""

from dataclasses import replace

from ...data.errors import VkwatchError
from ...data.model.runs import Failure, Measurement
from ..machine.failures import make_failure
from .trial import Outcome, Trial

_CANNOT_RUN = (126, 127)  # a shell's statuses for "not executable" and "not found"


def check_output(trial: Trial) -> Failure | None:
    finished = trial.run(trial.workload.check or "")
    if finished.returncode in _CANNOT_RUN:
        raise VkwatchError(f"The check command could not be run: {finished.stderr.strip()[-300:]}")
    return None if finished.ok else make_failure("wrong_output", "the check command failed", finished.log)


def without_figures(outcome: Outcome, failure: Failure) -> Outcome:
    """The outcome as a failure. Its figures are no longer data points, but stay readable in `extra`."""
    measurements = [
        Measurement(subject=m.subject, value=None, extra=m.extra | {"measured": m.value})
        for m in outcome.measurements
        if m.subject.measure.has_direction
    ]
    return replace(outcome, measurements=measurements, failure=failure)
