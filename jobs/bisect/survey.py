"""Choose which of several models to bisect on, from a few runs of each at the two ends."""

from collections.abc import Sequence

from ...analysis.search.thresholds import THRESHOLDS
from ...data.errors import VkwatchError
from .bisector import Bisector
from .ranges import CommitRange
from .symptoms import commonest_failure

_FIRST_RUNS = 2  # of each end; the fewest that show their own noise
_FINALISTS = 2  # these get a further run


def clearest(bisector: Bisector, spans: Sequence[CommitRange]) -> CommitRange:
    """Of ranges that differ only in their model: one whose bad end fails, or else the one that moved most clearly."""
    runs, usable, errors = bisector.runs, [], []
    for span in spans:
        try:
            first, last = bisector.measurable_ends(span)
        except VkwatchError as error:
            errors.append((span, error))
            continue
        usable.append((span, first, last))
    if not usable:
        raise errors[-1][1]
    for span, error in errors:
        bisector.note(f"{span.base.workload.model} was left out. {str(error).splitlines()[0]}")

    def priority(ends: tuple[CommitRange, int, int], count: int) -> tuple[float, ...]:
        span, first, last = ends
        for so_far in range(1, count + 1):
            for end in (first, last):
                runs.at(span, end, so_far)
        failure = commonest_failure(runs.at(span, last), bisector.focus.signature)
        if failure and bisector.comes_first(span, failure, last):
            return True, True, 0
        figures = bisector.figures(span, first, last)
        return False, *(figures[0].priority if figures else (False, 0))

    usable.sort(key=lambda ends: priority(ends, _FIRST_RUNS), reverse=True)
    chosen, _, _ = max(usable[:_FINALISTS], key=lambda ends: priority(ends, THRESHOLDS.trusted_runs))
    bisector.note(f"The search ran on {chosen.base.workload.model}, whose ends differ most clearly.")
    return chosen
