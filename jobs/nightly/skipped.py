"""The commits or releases that earlier nights passed over."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from ...collectors.builds.source import BuildSource, Revision
from ...data.model.runs import Build

_LOOK_BACK = 200  # commits


def skipped_commits(
    source: BuildSource, head: Revision, covered: Sequence[Build], targets: Collection[str | None]
) -> list[Revision]:
    """The unmeasured commits since the oldest covered build, except those that cannot affect the benchmarks."""
    if head.build.label or not (oldest := source.before(head, _LOOK_BACK)):
        return []
    covered_earlier = any(b.number and oldest.build.number and b.number < oldest.build.number for b in covered)
    inputs = [source.inputs(head, target) for target in targets]
    commits: list[Revision | None] = [None] if covered_earlier else []  # None for a build that is covered
    for revision in [oldest, *source.between(oldest, head)][:-1]:
        if any(map(revision.build.is_same, covered)):
            commits.append(None)
        elif commits and not revision.build.label and any(each.include_any(revision.paths) for each in inputs):
            commits += [revision] if source.exists(revision) else []
    return list(_widest_gaps_first([*commits, None]))


def _widest_gaps_first(commits: list[Revision | None]) -> Iterator[Revision]:
    """The middle of the widest gap, again and again, so that wherever time runs out the rest are evenly spread."""
    while any(commits):
        ends = [index for index, revision in enumerate(commits) if revision is None]
        start, end = max(pairwise(ends), key=lambda gap: (gap[1] - gap[0], gap[1]))
        middle = (start + end + 1) // 2
        if revision := commits[middle]:
            yield revision
        commits[middle] = None
