"""Read a user's git repository: names, order and build numbers. Nothing here writes to it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import git

from ...data.errors import VkwatchError
from ...data.model.runs import Build
from .source import Revision

RELEASE = re.compile(r"b(\d{1,5})")

_FORMAT = "--format=%x01%H%x00%P%x00%ct%x00%s"
_PLAIN_LOG = ("--no-show-signature", "--no-renames", "--diff-merges=first-parent")  # whatever the user's settings
_REMOTE = re.compile(r"(?:https://(?:[^/]*@)?|(?:ssh://)?git@)([\w.-]+)[:/]([\w./-]+?)(?:\.git)?/?")
FETCH_SECONDS = 1800
_NAMES_AT_ONCE = 500  # a command line has a limit


class History:
    def __init__(self, path: Path, mainline: str | None = None) -> None:
        try:
            self.repo = git.Repo(path, search_parent_directories=True)
        except (git.InvalidGitRepositoryError, git.NoSuchPathError):
            raise VkwatchError(f"{path} is not a git repository. Name a checkout with --repo.") from None
        self.git = self.repo.git
        self.git.update_environment(GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0")
        self.root = Path(self.repo.working_dir)
        self._mainline_name = mainline
        self.known: dict[str, Revision] = {}  # by hash, with the variants that were made outside the repository
        try:
            self.shallow = self.git.rev_parse("--is-shallow-repository") == "true"
        except git.GitCommandError as error:
            raise VkwatchError(f"git cannot read {path}: {git_message(error)}") from None

    def commit_of(self, name: str) -> str | None:
        """The full hash. `b4678` is a release, tagged or not, before it is the start of a hash."""
        if release := RELEASE.fullmatch(name):
            return self._parse(f"refs/tags/{name}") or self._parse(f"refs/heads/{name}") or self._nth(int(release[1]))
        return self._parse(name) or self._parse(f"origin/{name}")

    def revisions(self, commits: Sequence[str]) -> list[Revision]:
        """By full hash. It is quickest with parents first."""
        new = [commit for commit in dict.fromkeys(commits) if commit not in self.known]
        for start in range(0, len(new), _NAMES_AT_ONCE):
            self._read(new[start : start + _NAMES_AT_ONCE])
        return [self.known[commit] for commit in commits]

    def between(self, old: Revision, new: Revision) -> list[Revision]:
        return self.revisions(self.git.rev_list("--first-parent", "--reverse", f"{old.key}..{new.key}", "--").split())

    def before(self, revision: Revision, steps: int) -> Revision | None:
        oldest = self.git.rev_list("--first-parent", f"--max-count={steps + 1}", revision.key, "--").split()[-1]
        return None if oldest == revision.key else self.revisions([oldest])[0]

    def mentioning(self, text: str, old: Revision, new: Revision) -> set[str]:
        if self._is_partial:
            return set()
        options = [*_PLAIN_LOG, "--first-parent", "--no-patch", "--no-textconv", "--format=%H", f"-S{text}"]
        log = self.git.log(*options, f"{old.key}..{new.key}", "--", ":!*.md", ":!*.gguf*", with_exceptions=False)
        return set(log.split())

    def touching(self, word: str, files: str, old: Revision, new: Revision) -> set[str]:
        if self._is_partial:
            return set()
        # With no context, a patch holds only the changed lines and, in each hunk's heading, their function.
        options = [*_PLAIN_LOG, "--first-parent", "--unified=0", "--no-textconv", "--no-color", "--format=%x01%H"]
        log = self.git.log(*options, f"{old.key}..{new.key}", "--", files, with_exceptions=False)
        return {patch.split()[0] for patch in log.split("\x01")[1:] if word.lower() in patch.lower()}

    def remote(self) -> str | None:
        """The one to follow: `upstream`, else `origin`, else the first."""
        remotes = self.git.remote().split()
        return next((name for name in ("upstream", "origin", *remotes) if name in remotes), None)

    def add_to_mainline(self, commit: str) -> None:
        """For a tip that was fetched under no name."""
        self._branches.append(commit)

    def git_path(self, name: str) -> Path:
        return self.root / self.git.rev_parse("--git-path", name)

    def _parse(self, name: str) -> str | None:
        found = self.git.rev_parse("--verify", "-q", "--end-of-options", f"{name}^{{commit}}", with_exceptions=False)
        return found if re.fullmatch("[0-9a-f]{40,64}", found) else None

    def _nth(self, number: int) -> str | None:
        for tip in filter(None, map(self._parse, (*self._branches, "HEAD"))):
            line = self.git.rev_list("--first-parent", "--reverse", tip, "--").split()
            index = bisect_left(line, number, key=lambda commit: self._number(commit) or 0)
            if index < len(line) and self._number(line[index]) == number:
                return line[index]
        return None

    def _read(self, commits: list[str]) -> None:
        log = self.git.log(*_PLAIN_LOG, "--no-walk=unsorted", "-z", "--name-only", _FORMAT, *commits, "--")
        branched = self._off_the_mainline(commits)
        for entry in log.split("\x01")[1:]:
            commit, parent_list, time, title, *paths = entry.split("\0")
            parents = tuple(parent_list.split())
            number, depth = (None, None) if commit in branched else self._number_and_depth(commit, parents)
            pull_request = re.search(r"\(#(\d{1,9})\)\s*$|^Merge pull request #(\d{1,9})\b", title)
            build = Build(
                commit=commit,
                number=number,
                depth=depth,
                repository=self._web_address,
                label=self._branch_of(commit) if commit in branched else None,
                committed_at=datetime.fromtimestamp(int(time), UTC),
                pull_request=int(pull_request[1] or pull_request[2]) if pull_request else None,
            )
            changed = tuple(path.lstrip("\n") for path in paths if path.strip())
            self.known[commit] = Revision(key=commit, build=build, title=title, parents=parents, paths=changed)

    def _number_and_depth(self, commit: str, parents: tuple[str, ...]) -> tuple[int | None, int | None]:
        """Its build number, or failing that its depth. One more than its parent's saves asking git."""
        if commit in self._releases:
            return self._releases[commit], None
        if len(parents) == 1 and (parent := self.known.get(parents[0])) and not parent.build.label:
            if parent.build.number is not None:
                return parent.build.number + 1, None
            if parent.build.depth is not None:
                return None, parent.build.depth + 1
        number = self._number(commit)
        return number, self._count(commit) if number is None else None

    def _number(self, commit: str) -> int | None:
        """A release's number is its count of commits. A shallow clone cannot count, but can go from a tag."""
        if self._releases:
            nearest = self.git.describe(
                "--tags", "--long", "--match=b[0-9]*", "--exclude=b*[!0-9]*", commit, with_exceptions=False
            )
            if match := re.match(r"b(\d+)-(\d+)-g", nearest):
                return int(match[1]) + int(match[2])
            later = self.git.tag("--contains", commit, "--sort=version:refname", "--list", "b[0-9]*").split()
            if release := next(filter(None, map(RELEASE.fullmatch, later)), None):
                return max(0, int(release[1]) - self._count(f"{commit}..refs/tags/{release[0]}"))
        return None if self.shallow or self._is_ggml else self._count(commit)

    def _count(self, commits: str) -> int:
        return int(self.git.rev_list("--count", commits, "--"))

    def _off_the_mainline(self, commits: list[str]) -> set[str]:
        if not self._branches:
            return set()
        tags = ["--exclude=b*[!0-9]*", "--tags=b[0-9]*"]
        outside = set(self.git.rev_list(*commits, "--not", *self._branches, *tags, "--").split()) & set(commits)
        if self.shallow:  # where history is cut off, a commit with no link to the mainline may still be on it
            return {c for c in outside if self.git.merge_base(c, *self._branches, with_exceptions=False)}
        return outside

    def _branch_of(self, commit: str) -> str:
        places = ("refs/heads", "refs/remotes", "refs/pull")
        names = self.git.for_each_ref("--contains", commit, "--format=%(refname:short)", *places).split()
        return names[0][:200] if names else f"detached-{commit[:9]}"

    @cached_property
    def _is_ggml(self) -> bool:
        """Its commits number thousands too, so its count would name an unrelated release of llama.cpp."""
        return bool(self.git.ls_tree("HEAD", "--", "src/ggml.c", with_exceptions=False))

    @cached_property
    def _is_partial(self) -> bool:
        """A partial clone would download each file that it compares."""
        return bool(self.git.config("--get-regexp", r"^remote\..*\.promisor$", with_exceptions=False))

    @cached_property
    def _branches(self) -> list[str]:
        """Those that are the mainline. A fork's own master is not, where it knows its upstream."""
        if name := self._mainline_name:
            if found := [branch for branch in (name, f"origin/{name}") if self._parse(branch)]:
                return found
            raise VkwatchError(f"[build] mainline: {self.root} has no branch called {name}.")
        for places in (["refs/remotes/upstream"], ["refs/remotes/origin", "refs/heads"]):
            usual = [f"{place}/{branch}" for place in places for branch in ("master", "main")]
            if found := self.git.for_each_ref("--format=%(refname)", *usual).split():
                return found
        return []

    @cached_property
    def _releases(self) -> dict[str, int]:
        listing = self.git.for_each_ref("--format=%(refname:strip=2) %(objectname) %(*objectname)", "refs/tags/b[0-9]*")
        rows = (line.split() for line in listing.splitlines())
        return {row[-1]: int(release[1]) for row in rows if (release := RELEASE.fullmatch(row[0]))}

    @cached_property
    def _web_address(self) -> str | None:
        for remote in ("upstream", "origin"):
            url = self.git.config("--get", f"remote.{remote}.url", with_exceptions=False)
            if match := _REMOTE.fullmatch(url):
                return f"https://{match[1]}/{match[2]}"
        return None


def git_message(error: git.CommandError) -> str:
    return " ".join(error.stderr.strip().removeprefix("stderr:").strip(" '").split()) or str(error)
