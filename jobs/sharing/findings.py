"""Changes and their bisections, from a store or a server, and how to know one change in two places."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ...data.model.bisections import Bisection
from ...data.model.changes import Change
from ...data.model.record import Record, digest
from ...data.store.bisections import list_bisections
from ...data.store.database import Store
from ...data.store.queries import list_series
from ..changes.current import current_changes
from .remote import Remote

_PAGE = 200


class Outline(Record, frozen=True, kw_only=True):
    """Enough to recognise a change whose id differs, as it does where two runners first met it at different builds.

    Users' text appears only as digests, so an outline can stand in an HTML comment.
    """

    id: str
    kind: str
    machines: tuple[str, ...]
    environment: bool = False
    fault: str | None = None
    numbers: tuple[int, int] | None = None  # of the first and the last build that could be to blame
    commit: str | None = None  # the first bad one that was measured

    def resembles(self, other: "Outline") -> bool:
        if (self.kind, self.fault) != (other.kind, other.fault):
            return False
        # A commit reaches every machine. What one machine does to itself does not.
        if (self.environment or other.environment) and not set(self.machines) & set(other.machines):
            return False
        if self.numbers and other.numbers:
            return max(self.numbers[0], other.numbers[0]) <= min(self.numbers[1], other.numbers[1])
        return self.commit is not None and self.commit == other.commit


def outline(change: Change) -> Outline:
    start, last = change.start and change.start.number, change.end.number
    return Outline(
        id=change.id,
        kind=change.kind,
        machines=_digests(shift.series.machine for shift in change.shifts),
        environment=change.cause == "environment",
        fault=change.failure and digest(change.failure.signature)[:8],
        numbers=None if last is None else (last if start is None else min(start + 1, last), last),
        commit=change.end.commit and change.end.commit[:7],
    )


def counterpart(change: Change, others: Iterable[Change]) -> Change | None:
    """The same change in another store that holds the same runs."""
    own, series = outline(change), {shift.series.id for shift in change.shifts}
    shared = [
        (sum(shift.series.id in series for shift in other.shifts), other)
        for other in others
        if is_called(other, change.id) or own.resembles(outline(other))
    ]
    count, best = max(shared, key=lambda pair: pair[0], default=(0, None))
    return best if count else None


def is_called(change: Change, id: str | None) -> bool:
    return id in (change.id, *change.aliases)


@dataclass(frozen=True)
class Findings:
    changes: list[Change]
    bisections: list[Bisection]
    machines: Collection[str] | None = None  # those that the source knows; None for a server, which knows them all
    url: str | None = None  # of the dashboard that shows them

    def bisection_of(self, change: Change) -> Bisection | None:
        """The latest that reached a verdict."""
        own = (b for b in self.bisections if b.state == "finished" and is_called(change, b.change))
        return max(own, key=lambda bisection: bisection.updated_at, default=None)

    def speaks_for(self, other: Outline) -> bool:
        """Whether it has news of every machine that the change was seen on."""
        return self.machines is None or set(other.machines) <= set(_digests(self.machines))


def stored_findings(store: Store) -> Findings:
    machines = {series.machine for series in list_series(store).values()}
    return Findings(current_changes(store), list_bisections(store), machines)


def served_findings(remote: Remote) -> Findings:
    changes = _all_pages(remote, "/changes", list[Change], full="true")
    return Findings(changes, _all_pages(remote, "/bisections", list[Bisection]), url=remote.url)


def _all_pages(remote: Remote, path: str, shape: Any, **query: str) -> list[Any]:
    found: dict[str, Any] = {}
    offset = 0
    while True:
        page = remote.request("GET", path, shape, params=query | {"limit": _PAGE, "offset": offset})
        found |= {item.id: item for item in page}  # an upload between two pages can shift the list
        offset += len(page)
        if len(page) < _PAGE:
            return list(found.values())


def _digests(machines: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(digest(machine)[:8] for machine in set(machines)))
