"""The trees that programs are built in. Each takes one commit at a time, and keeps its objects for the next."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from . import cache
from .source import Revision


class Lane:
    """A binary names its tree as the place of its libraries, which by then may be a later commit's.

    So the tree has that name only during a build, and the loader falls back on the copies that were kept.
    """

    def __init__(self, home: Path) -> None:
        self.home, self.tree, self._idle = home, home / "tree", home / "idle"

    @contextmanager
    def opened(self, revision: Revision) -> Iterator[Path]:
        self.home.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            self._idle.rename(self.tree)
        try:
            yield self.tree
        finally:
            self.hide()
            cache.finish(self.home, {"at": str(_moment(revision))})

    def hide(self) -> None:
        with suppress(FileNotFoundError):
            self.tree.rename(self._idle)

    def distance(self, revision: Revision) -> float:
        """From its last commit, in seconds of history, which stand in for how much there is to compile."""
        entry = cache.read_entry(self.home)
        return abs(float(entry.facts.get("at", 0)) - _moment(revision)) if entry else math.inf


def nearest(lanes: Sequence[Lane], revisions: Sequence[Revision]) -> list[Lane]:
    """A lane for each revision. A new one is started only where all the others are taken."""
    chosen: dict[Revision, Lane] = {}
    for revision, lane in sorted(product(revisions, lanes), key=lambda pair: pair[1].distance(pair[0])):
        if revision not in chosen and lane not in chosen.values():
            chosen[revision] = lane
    return [chosen[revision] for revision in revisions]


def _moment(revision: Revision) -> float:
    return revision.build.committed_at.timestamp() if revision.build.committed_at else 0
