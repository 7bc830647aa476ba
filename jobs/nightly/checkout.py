"""Which commits a night measures: the newest on the mainline, and those that earlier nights passed over."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import git

from ...collectors.builds.history import git_message
from ...collectors.builds.repository import Repository
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...data.model.runs import Build

_LOOK_BACK = 200  # commits
_FETCH_SECONDS = 1800


def fetch(repository: Repository) -> None:
    """Fetch `upstream`, else `origin`, else the first remote."""
    remotes = repository.git.remote().split()
    for remote in [name for name in ("upstream", "origin") if name in remotes][:1] or remotes[:1]:
        try:
            repository.git.fetch("--quiet", "--", remote, kill_after_timeout=_FETCH_SECONDS)
        except git.GitCommandError as error:
            raise VkwatchError(f"Could not fetch from {remote}: {git_message(error)}") from None


def mainline_tip(repository: Repository) -> str:
    """The name of the branch to follow. A remote's comes first: what was never pushed is not history."""
    branches = [repository.settings.mainline] if repository.settings.mainline else ["master", "main"]
    names = [f"{place}/{branch}" for place in ("refs/remotes/upstream", "refs/remotes/origin") for branch in branches]
    names += [f"refs/heads/{branch}" for branch in branches]
    return next((name for name in (*names, *branches, "@{upstream}") if repository.commit_of(name)), "HEAD")


def fast_forward(repository: Repository, tip: str) -> str | None:
    """Move a clean checkout that follows the tip. Otherwise say why it stays: builds never use its files."""
    run = repository.git
    if repository.repo.bare or repository.commit_of("HEAD") == repository.commit_of(tip):
        return None
    followed = run.rev_parse("--symbolic-full-name", "@{upstream}", with_exceptions=False)
    if followed != run.rev_parse("--symbolic-full-name", tip):
        return "it is not on the branch that was measured"
    if run.status("--porcelain", "--untracked-files=no"):
        return "it has uncommitted work"
    if run.rev_list("--max-count=1", f"{tip}..HEAD", "--"):
        return "it has commits of its own, which were not measured"
    try:
        run.merge("--ff-only", "--no-overwrite-ignore", "--quiet", tip)
    except git.GitCommandError as error:
        return git_message(error).rstrip(".")
    return None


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
            commits.append(revision)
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
