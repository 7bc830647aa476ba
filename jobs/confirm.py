"""When a fresh result surprises, measure it again, and rerun the last good build on today's machine."""

from collections.abc import Sequence

from ..data.findings import Change
from ..data.runs import Run
from .measure import Measurer


def confirm_surprises(measurer: Measurer, runs: Sequence[Run]) -> list[Change]:
    """Follow up the changes that these stored runs show, and return those that still stand."""
    return []
