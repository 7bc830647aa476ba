"""Bisect the op that explains a change in speed, since an op's time stands far above its noise."""

from collections.abc import Callable

from ...analysis.search.thresholds import THRESHOLDS
from ...collectors.benchmarks.trial import Unsupported
from ...data.model.profiles import PROFILE
from .findings import Finding, is_convincing
from .profiles import EXPLAINED, breakdown_between, explaining_op, with_benchmark
from .ranges import Range
from .runs import RunLog
from .symptoms import FigureSymptom, figures_of, moved_figures

# Finds the steps of a figure between two indices of a range.
Search = Callable[[Range, FigureSymptom, int, int], list[Finding]]


def search_by_op(
    runs: RunLog, search: Search, span: Range, speed: FigureSymptom, first: int, last: int
) -> list[Finding]:
    """The op's steps, if the speed changes there too. Empty where the speed has to be bisected after all."""
    whole = breakdown_between(runs, span, speed, first, last) if last - first > 1 else None
    if not (whole and whole.outside and (key := explaining_op(whole))):
        return []
    profiled = with_benchmark(span, PROFILE)
    older, newer = (figures_of(runs.at(profiled, end)[-1]) for end in (first, last))
    if key not in older or key not in newer:
        return []  # it was renamed on the way
    op = FigureSymptom(key, newer[key].subject, whole.total.added > 0, swept=speed.swept)
    try:
        found = search(profiled, op, first, last)
    except Unsupported:  # a build between the ends has no perf logger
        return []
    is_missing = any(not run.failure and op.read(run) is None for _, run in runs.within(profiled))
    if not is_convincing(found) or (is_missing and any(finding.step.first_bad is None for finding in found)):
        return []

    def share(finding: Finding) -> float:
        """Of the change in the graph's time. A fusion makes its kernel slower and the graph quicker."""
        part = finding.breakdown()
        return part.total.added / whole.total.added if part and part.outside else 0

    kept = [(finding, own) for finding in found if (own := share(finding)) >= THRESHOLDS.clear_share]
    if sum(own for _, own in kept) < EXPLAINED:
        return []
    return _with_further_steps([finding for finding, _ in kept], search, span, speed, first, last)


def _with_further_steps(
    found: list[Finding], search: Search, span: Range, speed: FigureSymptom, first: int, last: int
) -> list[Finding]:
    """If the speed also moves before, between or after the op's steps, all are given as steps of the speed."""

    def index(finding: Finding, side: int) -> int:
        return span.index(finding.span.key(side)) or 0

    runs, further = found[0].runs, []
    edges = [first, *(index(finding, side) for finding in found for side in finding.step.sides), last]
    least = THRESHOLDS.further_share * abs(speed.moved)
    for older, newer in zip(edges[::2], edges[1::2], strict=True):
        figures = moved_figures(runs.at(span, older), runs.at(span, newer), speed.subject.test)
        if any(one.is_clear and one.rising == speed.rising and abs(one.moved) > least for one in figures):
            further += (finding for finding in search(span, speed, older, newer) if is_convincing([finding]))
    if not further:
        return found
    as_speeds = (finding.as_speed() for finding in found)
    return sorted([*as_speeds, *further], key=lambda finding: index(finding, finding.step.last_good))
