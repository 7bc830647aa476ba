"""Keep the store's changes current, and triage them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from ...data.errors import VkwatchError
from ...data.model.changes import Change, State, Triage, ranked
from ...data.store.changes import read_changes, read_stamps, read_triage, write_analysis, write_triage
from ...data.store.database import Store
from ...data.store.unplaced import count_unordered, widest_variant_gap

RULES = 3  # raise it when the analysis changes, so that what stores keep is made again
MAX_NOTE = 10_000
MAX_LINK = 2_000
_NOTABLE_GAP = 1.2  # about what two lone runs must differ by

# The changes last seen in each store, with their token, so that a page load need not decode them again.
_decoded: dict[Path, tuple[str | None, list[Change]]] = {}


def current_changes(
    store: Store, *, afresh: bool = False, say: Callable[[str], None] = lambda text: None
) -> list[Change]:
    """Every change, ranked, open ones first. Only series that were touched since the last call are analysed."""
    with store.session():
        token, analysed, stamp = read_stamps(store, RULES)
        if analysed == stamp and not afresh:
            if store.path not in _decoded or _decoded[store.path][0] != token:
                _decoded[store.path] = token, read_changes(store)
            return _with_triage(_decoded[store.path][1], read_triage(store))

        # NumPy and the analysis take longer to load than stored changes do.
        from ...analysis.changes.find import analyse
        from ...analysis.changes.series.families import find_families
        from ...data.store.snapshot import read_snapshot

        snapshot = read_snapshot(store, RULES, find_families, afresh)

    summaries, changes = analyse(snapshot)
    token = write_analysis(store, snapshot, summaries, changes)
    if token is None:  # another analysis was stored meanwhile, and its ids may have been shown
        return current_changes(store, say=say)
    say(f"Analysed {len(snapshot.stale):,} of {len(snapshot.series):,} series.")
    _decoded[store.path] = token, changes
    return _with_triage(changes, snapshot.triage)


def left_out(store: Store) -> Iterator[str]:
    """What the store holds that no change can show, so that a short list is not taken for good news."""
    with store.session():
        unordered, gap = count_unordered(store), widest_variant_gap(store)
    if unordered > 1:
        yield (
            f"Not analysed: {unordered:,} builds that have no place in history, since they lack a release's number. "
            "Import each with --build bNNNN, or give a CSV a `build` or `commit_date` column."
        )
    test, better, worse, times = gap or ("", "", "", 1)
    if times >= _NOTABLE_GAP:
        yield (
            f"Variants are in no history, but {better!r} beats {worse!r} by up to {times:.1f}x "
            f"({test}). See `vkwatch compare {shlex.join((worse, better))}`; if one is a policy or a "
            "build, import it again with --map LABEL=policy=NAME or --map LABEL=b4678."
        )


def find_change(store: Store, id: str) -> Change:
    """The change with this id, or with the only id that starts so. Raises VkwatchError if there is none."""
    changes, name = current_changes(store), id.strip().lower()
    found = [change for change in changes if name in change.ids]
    found = found or [change for change in changes if len(name) >= 3 and change.id.startswith(name)]
    if not found:
        raise VkwatchError(f"No change has the id {id[:40]!r}. `vkwatch changes` lists them.")
    if len(found) > 1:
        raise VkwatchError(f"{id} could be any of {', '.join(change.id for change in found)}.")
    return found[0]


def triage(store: Store, id: str, state: State | None, note: str | None = None, link: str | None = None) -> Change:
    """Set a change's state, or with None leave it to the evidence. A note or link of None stays; "" clears it."""
    link = link and link.strip()
    if link and (len(link) > MAX_LINK or not re.fullmatch(r"(?i)https?://[^\s<>\"\x00-\x1f\x7f-\x9f]+", link)):
        raise VkwatchError(f"A link is one http or https address, of at most {MAX_LINK:,} characters.")
    if note and len(note) > MAX_NOTE:
        raise VkwatchError(f"A note may have at most {MAX_NOTE:,} characters.")
    change = find_change(store, id)
    with store.transaction():
        old = _triage_of(change, read_triage(store)) or Triage()
        note = old.note if note is None else note
        link = old.link if link is None else link
        write_triage(store, change.id, Triage(state=state, note=note or None, link=link or None))
    return find_change(store, change.id)


def _triage_of(change: Change, said: Mapping[str, Triage]) -> Triage | None:
    return next((said[id] for id in change.ids if id in said), None)


def _with_triage(changes: list[Change], said: Mapping[str, Triage]) -> list[Change]:
    """A person's word stands, except that a change which has ended is recovered, unless it was never real."""
    triaged = []
    for change in changes:
        if triage := _triage_of(change, said):
            ended = change.state == "recovered" and triage.state != "dismissed"
            change = replace(change, triage=triage, state=change.state if ended else triage.state or change.state)
        triaged.append(change)
    return ranked(triaged)
