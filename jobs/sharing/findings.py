"""Changes and their bisections, read from a store or from a server."""

from dataclasses import dataclass

from ...data.model.bisections import Bisection
from ...data.model.changes import Change
from ...data.store.bisections import list_bisections
from ...data.store.database import Store
from ...data.store.queries import list_series
from ..changes.current import current_changes
from .matching import Outline, short_hash
from .remote import Remote


@dataclass(frozen=True)
class Findings:
    changes: list[Change]
    bisections: list[Bisection]
    machines: set[str] | None = None  # those that the store knows; None for a server, which knows them all
    url: str | None = None  # of the dashboard that shows them

    def bisection_of(self, change: Change) -> Bisection | None:
        """The latest that reached a verdict."""
        own = (b for b in self.bisections if b.state == "finished" and b.change in change.ids)
        return max(own, key=lambda bisection: bisection.updated_at, default=None)

    def knows_machines_of(self, change: Outline) -> bool:
        return self.machines is None or set(change.machines) <= set(map(short_hash, self.machines))


def stored_findings(store: Store) -> Findings:
    machines = {series.machine for series in list_series(store).values()}
    return Findings(current_changes(store), list_bisections(store), machines)


def served_findings(remote: Remote) -> Findings:
    # An upload between two pages can shift the list, and so repeat a change.
    changes = {change.id: change for change in remote.items("/changes", Change, full="true")}
    return Findings(list(changes.values()), list(remote.items("/bisections", Bisection)), url=remote.url)
