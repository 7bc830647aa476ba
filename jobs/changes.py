"""Keep the store's changes current, and triage them."""

from ..data.findings import Change, State
from ..data.store import Store


def current_changes(store: Store) -> list[Change]:
    """Every change, ranked, open ones first. Only series that were touched since the last call are analysed."""
    return []


def find_change(store: Store, id: str) -> Change:
    """The change with this id, or with the only id that starts so. Raises VkwatchError if there is none."""
    raise NotImplementedError


def triage(store: Store, id: str, state: State | None, note: str | None = None, link: str | None = None) -> Change:
    """Set a change's state, or with None leave it to the evidence. A note or link of None stays; "" clears it."""
    raise NotImplementedError
