"""Which commits to search: order the ends, find a good one if none is known, try releases, and look inside merges."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import median

from ...analysis.search.thresholds import THRESHOLDS
from ...analysis.stats.noise import from_repeats
from ...collectors.benchmarks.llama_bench.flags import request_of
from ...collectors.benchmarks.trial import Unsupported
from ...collectors.builds.official.archives import BadArchive
from ...collectors.builds.source import BuildSource, Revision
from ...collectors.models.files import is_users_model
from ...data.errors import VkwatchError
from ..measure.points import Point
from .bisector import Bisector
from .findings import Finding, is_convincing
from .profiles import with_settings
from .ranges import CommitRange
from .survey import clearest
from .symptoms import FailureSymptom, commonest_failure, is_skipped

_FIRST_DISTANCE = 4  # commits to step back; fewer would cost more builds than they save
_LEAST_SIGMAS, _LEAST_LOSS = 2.5, 0.04  # by which an older commit must be better, since each has a speed of its own


def ordered(source: BuildSource, good: Revision, bad: Revision) -> tuple[list[Revision], bool]:
    """The range, oldest first, and whether the bad end is the older."""
    if good == bad:
        raise VkwatchError(f"--good and --bad are both {bad.build.name}. Name two builds.")
    if len(revisions := _first_parents(source, good, bad)) > 1:
        return revisions, False
    if len(revisions := _first_parents(source, bad, good)) > 1:
        return revisions, True
    raise VkwatchError(f"{good.build.name} and {bad.build.name} have no history in common.")


def search_history(bisector: Bisector, span: CommitRange, releases: BuildSource | None) -> list[Finding]:
    """Releases only say where to look. Their speed is not a local build's, so the verdict takes none of their runs."""
    parts = _narrowed_by_releases(bisector, span, releases) if releases else []
    found = [finding for part in parts for finding in bisector.bisect(part)]
    # Each part chose its own figure, and a verdict has only one.
    if not is_convincing(found) or _mixes_figures(found):
        found = bisector.bisect(span)
    found = [inner for finding in found for inner in _inside_merge(bisector, finding, span.base.workload.bench)]
    return [finding.as_speed() for finding in found] if _mixes_figures(found) else found


def search_with_flash_attention(bisector: Bisector, span: CommitRange, releases: BuildSource | None) -> list[Finding]:
    """People run their models with it, since llama-server turns it on. Most builds of llama-bench leave it off."""
    workload = span.base.workload
    can_take_it = span.base.benchmark.runs_llama_bench and is_users_model(workload.model)
    if not can_take_it or "flash_attn" in request_of(workload).values:
        return []
    span = with_settings(span, {"flash_attn": "1"})
    try:
        found = search_history(bisector, span, releases) if _starts_better(bisector, span) else []
    except Unsupported:
        return []
    if not is_convincing(found):
        return []
    bisector.note("The loss shows only with flash attention, so the search ran with -fa 1.")
    return found


def clearest_model(
    bisector: Bisector, points: Sequence[Point], revisions: Sequence[Revision], releases: BuildSource | None
) -> CommitRange:
    """The range on the model of one of these points. Releases are surveyed where both ends have one, to save builds."""
    if len(points) == 1:
        return CommitRange.of(points[0], revisions)
    ends = [releases.find(revisions[end].build) for end in (0, -1)] if releases else []
    if releases and all(end and releases.exists(end) for end in ends):
        spans = [CommitRange.of(replace(point, source=releases), list(filter(None, ends))) for point in points]
    else:
        spans = [CommitRange.of(point, revisions) for point in points]
    return CommitRange.of(replace(points[0], workload=clearest(bisector, spans).base.workload), revisions)


def step_back(
    bisector: Bisector, points: Sequence[Point], releases: BuildSource | None, furthest: int
) -> tuple[CommitRange, list[Finding]]:
    """Try commits at doubling distances until one is better on any of the bad points. Returns the last range too."""
    bisector, distance, bad = replace(bisector, losses_only=True), _FIRST_DISTANCE, points[0]
    revisions = [bad.revision]
    while (older := bad.source.before(bad.revision, min(distance, furthest))) and older != revisions[0]:
        revisions, distance = _first_parents(bad.source, older, bad.revision), 2 * distance
        for point in points:
            span = CommitRange.of(point, revisions)
            try:
                found = search_history(bisector, span, releases) if _starts_better(bisector, span) else []
            except Unsupported as error:
                if len(points) == 1:
                    raise
                bisector.note(f"{point.workload.model} was left out. {error}")
                continue
            except BadArchive as error:
                if not bad.source.exists(bad.revision):  # that one is damaged
                    raise
                bisector.note(f"{older.build.name} was passed over. {error}")
                break
            if is_convincing(found):
                return span, found
    if len(revisions) < 2:
        raise VkwatchError(f"Nothing here is older than {bad.revision.build.name}.")
    span = clearest_model(bisector, points, revisions, releases)
    return span, search_history(bisector, span, releases)


def _mixes_figures(found: Sequence[Finding]) -> bool:
    return len({finding.symptom.name for finding in found}) > 1


def _first_parents(source: BuildSource, old: Revision, new: Revision) -> list[Revision]:
    """`new` and its first parents, oldest first, back to the first that `old` has too. Empty if `old` has `new`."""
    revisions = source.between(old, new)
    if not revisions or not source.origin.repo:
        return revisions and [old, *revisions]
    return [*(source.resolve(parent) for parent in revisions[0].parents[:1]), *revisions]


def _starts_better(bisector: Bisector, span: CommitRange) -> bool:
    """Whether a few runs of each end make the range worth a search."""
    runs, last = bisector.runs, len(span) - 1
    if any(is_skipped(runs.at(span, end, 1)[-1]) for end in (last, 0)):
        return False
    new, old = (runs.at(span, end, THRESHOLDS.trusted_runs) for end in (last, 0))
    if (failure := commonest_failure(new, bisector.focus.signature)) and all(map(failure.read, old)):
        return True
    for figure in bisector.figures(span, 0, last):
        before, after = runs.readings(span, figure, 0), runs.readings(span, figure, last)
        noise = min(from_repeats([before]).sigma, from_repeats([after]).sigma)  # one end may have an outlier
        least = max(_LEAST_SIGMAS * noise, _LEAST_LOSS * abs(median(after)))
        every_run_moved = min(after) > median(before) if figure.rising else max(after) < median(before)
        if not figure.improvement and every_run_moved and abs(median(before) - median(after)) > least:
            return True
    return False


def _narrowed_by_releases(bisector: Bisector, span: CommitRange, releases: BuildSource) -> list[CommitRange]:
    """The parts of the range in which its releases show a step."""
    released = {index: found for index in range(len(span)) if (found := releases.find(span.build(index)))}
    try:
        for inward in (list(released), list(released)[::-1]):
            for index in takewhile(lambda index: index in released and not releases.exists(released[index]), inward):
                del released[index]
        if len(released) < 2:
            return []
        found = bisector.bisect(CommitRange.of(replace(span.base, source=releases), list(released.values())))
    except VkwatchError as error:
        bisector.runs.measurer.say(f"Going on without the releases. {error}")
        return []
    indices = {revision.key: index for index, revision in released.items()}
    sides = [[indices[finding.span.point(side).revision.key] for side in finding.step.sides] for finding in found]
    return [CommitRange.of(span.base, span.measured[good : bad + 1]) for good, bad in sides]


def _inside_merge(bisector: Bisector, finding: Finding, bench: str) -> list[Finding]:
    """A merge is to blame itself only if none of the branches that it brings in has a third of the step.

    `bench` is what was asked for. An op that stood in for a speed may not explain it on the branch.
    """

    def as_asked(one: Finding) -> Finding:
        return one if one.span.base.workload.bench == bench else one.as_speed()

    span, source, first_bad = finding.span, finding.span.base.source, finding.step.first_bad
    assert isinstance(span, CommitRange)
    parents = [] if first_bad is None else list(span.groups[first_bad][0].parents)
    for parent in parents[1:]:
        branch = _first_parents(source, source.resolve(parents[0]), source.resolve(parent))
        if len(branch) < 2:
            continue
        whole = as_asked(finding)
        found = bisector.search_by_any_means(CommitRange.of(whole.span.base, branch), whole.symptom, 0, len(branch) - 1)
        if is_convincing(found) and sum(_relative_size(as_asked(one)) for one in found) > _relative_size(whole) / 3:
            return [innermost for inner in found for innermost in _inside_merge(bisector, inner, bench)]
    return [finding]


def _relative_size(finding: Finding) -> float:
    if isinstance(finding.symptom, FailureSymptom):
        return 1
    before, after = (finding.value(side) or 0 for side in finding.step.sides)
    return abs(before - after) / (max(abs(before), abs(after)) or 1)
