"""Releases that are downloaded when they are first needed, and then kept in the cache of builds.

A release is numbered by its count of commits, and about a third of the numbers have none. Asking for each of a thousand
would be slow, so a number is taken to have a release until the site has said otherwise.
"""

import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from ....data.config import section
from ....data.errors import VkwatchError
from ....data.model.runs import Build
from ....data.text import listed, parse_bytes
from ...machine.system import system_and_architecture
from .. import cache
from ..releases import binaries_in, program_folders
from ..settings import BuildSettings
from ..source import Binaries, BuildSource, Origin, Revision
from .archives import BadArchive, unpack
from .site import REPOSITORY, Site, Stopped

_WIDEST_GAP = 64  # numbers that are tried in a row, where nothing says that a release lies beyond them
_NAME = re.compile(r"b?(\d{1,5})", re.IGNORECASE)


class Downloads(BuildSource):
    activity = "Downloading"

    def __init__(self, origin: Origin) -> None:
        self.origin, self.site = origin, Site()
        self._cache_limit = parse_bytes(str(section("build", BuildSettings).cache_size))

    def resolve(self, name: str) -> Revision:
        steps = re.fullmatch(r"(.+?)(?:\^|~(\d{0,6}))", name)
        if steps and (earlier := self.before(self.resolve(steps[1]), int(steps[2] or 1))):
            return earlier
        if name in ("HEAD", "latest"):
            return self._latest
        if not (named := _NAME.fullmatch(name)):
            raise VkwatchError(f"{name} is not a release. Write one like b9222, or latest. Commits need --repo.")
        if self.exists(revision := _release(int(named[1]))):
            return revision
        near = [found.build.name for step in (-1, 1) if (found := self._nearest(int(named[1]), step))]
        advice = f" Try {listed(near, word='or')}." if near else ""
        raise VkwatchError(f"{self.site} has no {revision.key} for {' '.join(system_and_architecture())}.{advice}")

    def enclosing(self, name: str, step: int) -> Revision:
        named = _NAME.fullmatch(name)
        nearest = named and (self._nearest(int(named[1]), step) or self._nearest(int(named[1]), -step))
        return nearest or self.resolve(name)

    def find(self, build: Build) -> Revision | None:
        return None if build.number is None or build.label else _release(build.number)

    def exists(self, revision: Revision) -> bool:
        return self.is_cached(revision, None) or self.site.archive_name(_number(revision)) is not None

    def is_known_gap(self, revision: Revision) -> bool:
        return self.site.names.get(_number(revision), "") is None

    def between(self, old: Revision, new: Revision) -> list[Revision]:
        return [_release(number) for number in range(_number(old) + 1, _number(new) + 1)]

    def before(self, revision: Revision, steps: int) -> Revision | None:
        start = max(0, _number(revision) - steps)
        return self._nearest(start, -1) or self._first_of(range(start + 1, _number(revision)))

    def is_cached(self, revision: Revision, target: str | None) -> bool:
        return cache.read_entry(self._folder(revision)) is not None

    def prepare(self, revision: Revision, target: str | None) -> Binaries:
        folder = self._folder(revision)
        if not self.is_cached(revision, target):
            try:
                self._fetch(revision, threading.Event())
            except BadArchive:
                self.site.names[_number(revision)] = None  # a gap for the rest of this job, so a search can go on
                raise
            cache.trim(self._cache_limit, folder)
        cache.mark_used(folder)
        programs = next(iter(program_folders(folder / "files")), folder / "files")
        return binaries_in(programs, revision.build, target, self.origin.cwd)

    @contextmanager
    def preparing_ahead(self, revisions: Sequence[Revision], target: str | None) -> Iterator[list[Revision]]:
        stop, fetched = threading.Event(), []

        def fetch_all() -> None:
            with suppress(Stopped, VkwatchError, OSError):  # a release that is really needed will say what is wrong
                for wanted in revisions:
                    near = (_release(_number(wanted) + distance) for distance in (0, 1, -1, 2, -2))
                    revision = next((one for one in near if not stop.is_set() and self.exists(one)), None)
                    if revision and not self.is_cached(revision, None):
                        self._fetch(revision, stop)
                        fetched.append(revision)

        thread = threading.Thread(target=fetch_all, daemon=True)
        thread.start()
        try:
            yield fetched
        finally:
            stop.set()
            thread.join()

    def commits_between(self, old: Revision, new: Revision) -> list[tuple[str, str]]:
        return self.site.commits(_number(old), _number(new))

    @cached_property
    def _latest(self) -> Revision:
        """The newest that has this system's archive, which may be uploaded an hour after the others."""
        if found := self._first_of(islice(self.site.listed(), _WIDEST_GAP)):
            return found
        newest = self._first_of(cache.read_json(self._newest_file, list[int]) or ())
        if newest is None:
            raise VkwatchError(f"{self.site} lists no release for this system. Name one, such as b9222.")
        while later := self._nearest(_number(newest) + 1, 1):  # a mirror need not list its releases
            newest = later
        return newest

    def _nearest(self, number: int, step: int) -> Revision | None:
        return self._first_of(range(number, max(0, number + step * _WIDEST_GAP), step))

    def _first_of(self, numbers: Iterable[int]) -> Revision | None:
        return next(filter(self.exists, map(_release, numbers)), None)

    def _folder(self, revision: Revision) -> Path:
        return cache.folder_for(self.site.address, system_and_architecture(), revision.key)

    @property
    def _newest_file(self) -> Path:
        """It holds the highest number that was ever downloaded from this site."""
        return cache.folder_for(self.site.address, "newest").with_suffix(".json")

    def _fetch(self, revision: Revision, stop: threading.Event) -> None:
        number, folder = _number(revision), self._folder(revision)
        if not (name := self.site.archive_name(number)):
            raise VkwatchError(f"{self.site} has no {revision.key} for this system.")
        archive = folder / name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder / "files", ignore_errors=True)  # of a job that was killed while it unpacked
        try:
            self.site.download(f"b{number}/{name}", archive, stop)
            self.site.verify(number, name, archive)
            unpack(archive, name, folder / "files")
        except BadArchive as error:
            cache.discard(folder)
            raise BadArchive(f"{error} Nothing of it was run, and the next try downloads it afresh.") from None
        archive.unlink()
        cache.finish(folder, {})
        self._newest_file.write_text(str([max([number, *(cache.read_json(self._newest_file, list[int]) or ())])]))


def _release(number: int) -> Revision:
    return Revision(key=f"b{number}", build=Build(number=number, repository=REPOSITORY))


def _number(revision: Revision) -> int:
    return int(revision.key.removeprefix("b"))
