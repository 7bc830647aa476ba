"""Bring a checkout up to date, and find the newest commit of its mainline."""

import git

from ...collectors.builds.history import FETCH_SECONDS, git_message
from ...collectors.builds.repository import Repository
from ...data.errors import VkwatchError


def fetch(repository: Repository) -> None:
    if remote := repository.remote():
        try:
            repository.git.fetch("--quiet", "--", remote, kill_after_timeout=FETCH_SECONDS)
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
