"""Bisect history: order the ends, find a good one if none is known, use releases first, and look inside merges."""

from dataclasses import replace
from statistics import median, pstdev

from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ..measure.measurer import Point
from .lines import Commits, first_parents
from .locate import Aim, Finding, Locator, is_firm
from .questions import Fault, commonest_fault, is_skipped, telling_figures
from .runs import Track

_FIRST_STRIDE = 4  # shorter ones would cost more builds than they save
_SMALLEST_LOSS = 0.02  # that ends the stepping back; each commit has a speed of its own


def ordered(source: BuildSource, good: Revision, bad: Revision) -> tuple[list[Revision], bool]:
    """The range, oldest first, and whether the bad end is the older."""
    if good == bad:
        raise VkwatchError(f"--good and --bad are both {bad.build.name}. Name two builds.")
    if len(revisions := first_parents(source, good, bad)) > 1:
        return revisions, False
    if len(revisions := first_parents(source, bad, good)) > 1:
        return revisions, True
    raise VkwatchError(f"{good.build.name} and {bad.build.name} have no history in common.")


def search_range(
    locator: Locator, base: Point, revisions: list[Revision], aim: Aim, releases: BuildSource | None
) -> list[Finding]:
    """Releases only say where to look. Their speed is not a local build's, so the verdict takes none of their runs."""
    brackets = _brackets(locator, base, revisions, aim, releases) if releases else []
    found = [finding for part in brackets for finding in locator.locate(Track(Commits.of(part), base), aim)]
    if not is_firm(found):
        found = locator.locate(Track(Commits.of(revisions), base), aim)
    return [inner for finding in found for inner in _inside_merge(locator, finding)]


def step_back(
    locator: Locator, base: Point, bad: Revision, aim: Aim, releases: BuildSource | None, furthest: int
) -> tuple[list[Revision], list[Finding]]:
    """Try commits at doubling distances until one is better. Returns the last range too."""
    source, stride, tried = base.source, _FIRST_STRIDE, bad
    aim, revisions = replace(aim, losses_only=True), [bad]
    while (older := source.before(bad, min(stride, furthest))) and older != tried:
        revisions, tried, stride = first_parents(source, older, bad), older, 2 * stride
        track = Track(Commits.of(revisions), base)
        found = search_range(locator, base, revisions, aim, releases) if _looks_better(locator, track, aim) else []
        if is_firm(found):
            return revisions, found
    if len(revisions) < 2:
        raise VkwatchError(f"Nothing here is older than {bad.build.name}.")
    return revisions, search_range(locator, base, revisions, aim, releases)


def _looks_better(locator: Locator, track: Track, aim: Aim) -> bool:
    new, old = locator.survey(track, len(track.line) - 1), locator.survey(track, 0)
    if is_skipped(old[-1]):
        return False
    if (fault := commonest_fault(new, aim.signature)) and {fault.read(run) for run in old} == {1}:
        return True
    for figure in telling_figures(old, new, aim.track):
        before, after = (locator.values(track, figure, place) for place in (0, len(track.line) - 1))
        margin = max(1.5 * min(pstdev(before), pstdev(after)), _SMALLEST_LOSS * abs(median(after)))
        apart = min(after) > median(before) if figure.rising else max(after) < median(before)
        if not figure.improvement and apart and abs(median(before) - median(after)) > 2 * margin:
            return True
    return False


def _brackets(
    locator: Locator, base: Point, revisions: list[Revision], aim: Aim, releases: BuildSource
) -> list[list[Revision]]:
    """The stretches of the range in which its releases show a step."""
    released = {index: found for index, revision in enumerate(revisions) if (found := releases.find(revision.build))}
    indices = list(released)
    if len(indices) < 2:
        return []
    track = Track(Commits.of(list(released.values())), replace(base, source=releases))
    try:
        found = locator.locate(track, aim)
    except VkwatchError as error:
        locator.ledger.measurer.say(f"Going on without the releases. {error}")
        return []
    return [revisions[indices[first] : indices[last] + 1] for first, last in (finding.sides for finding in found)]


def _inside_merge(locator: Locator, finding: Finding) -> list[Finding]:
    """A merge is to blame itself only if none of the branches that it brings in has the step."""
    line, base, first_bad = finding.track.line, finding.track.base, finding.step.first_bad
    assert isinstance(line, Commits)
    if first_bad is None or len(parents := line.groups[first_bad][0].parents) < 2:
        return [finding]
    for parent in parents[1:]:
        branch = first_parents(base.source, base.source.resolve(parents[0]), base.source.resolve(parent))
        if len(branch) < 2:
            continue
        found = locator.search(Track(Commits.of(branch), base), finding.question, 0, len(branch) - 1)
        if is_firm(found) and sum(_size(locator, inner) for inner in found) > _size(locator, finding) / 3:
            return [innermost for inner in found for innermost in _inside_merge(locator, inner)]
    return [finding]


def _size(locator: Locator, finding: Finding) -> float:
    before, after = (locator.level(finding, side) or 0 for side in finding.sides)
    return 1 if isinstance(finding.question, Fault) else abs(before - after) / (max(abs(before), abs(after)) or 1)
