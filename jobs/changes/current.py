"""Keep the store's changes current, and triage them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...analysis.changes.text import triage_line
from ...data.errors import VkwatchError
from ...data.model.changes import Change, State, Triage, ranked, with_triage
from ...data.store.changes import add_triage, read_changes, read_stamps, read_triage, write_analysis
from ...data.store.database import Store
from ...data.store.draft import is_being_filled
from ...data.store.sorting import needs_sorting, sort_measurements
from ...data.store.unplaced import count_unordered, widest_variant_gap

RULES = 8  # raise it when the analysis changes, so that what stores keep is made again
MAX_NOTE = 10_000
MAX_LINK = 2_000
MAX_NAME = 200
_NOTABLE_GAP = 1.2  # about what two lone runs must differ by

# The changes last seen in each store, with their token, so that a page load need not decode them again.
_decoded: dict[Path, tuple[str | None, list[Change]]] = {}


class Stored(NamedTuple):
    """What the last analysis found."""

    changes: list[Change]
    is_current: bool  # false once runs have come or gone since


def stored_changes(store: Store) -> Stored | None:
    """Without analysing anything. None if these rules have never been applied to the store."""
    with store.session():
        token, analysed, stamp = read_stamps(store, RULES)
        if analysed is None or not analysed.startswith(f"{RULES}/"):
            return None
        if store.path not in _decoded or _decoded[store.path][0] != token:
            _decoded[store.path] = token, _listed(read_changes(store), read_triage(store))
        return Stored(list(_decoded[store.path][1]), analysed == stamp)


def current_changes(
    store: Store, *, afresh: bool = False, skip_import: bool = False, say: Callable[[str], None] = lambda text: None
) -> list[Change]:
    """Every listed change, ranked, open ones first. Only series that were touched since the last call are analysed.

    With `skip_import`, the stored changes are given while a large import is under way.
    """
    with store.session():
        stored = None if afresh else stored_changes(store)
        if stored and (stored.is_current or (skip_import and is_being_filled(store))):
            return stored.changes

        # NumPy and the analysis take longer to load than stored changes do.
        from ...analysis.changes.find import analyse
        from ...analysis.changes.series.families import find_families
        from ...data.store.snapshot import read_snapshot
        from .breakdowns import with_breakdowns
        from .workarounds import with_workarounds

        snapshot = None if needs_sorting(store) else read_snapshot(store, RULES, find_families, afresh)

    if snapshot is None:
        sort_measurements(store)
        return current_changes(store, afresh=afresh, skip_import=skip_import, say=say)
    summaries, changes = analyse(snapshot)
    changes = with_workarounds(store, list(with_breakdowns(store, changes, snapshot)), snapshot)
    token = write_analysis(store, snapshot, summaries, changes)
    if token is None:  # triage or another analysis was stored meanwhile, and its ids may have been shown
        return current_changes(store, afresh=afresh, skip_import=skip_import, say=say)
    say(f"Analysed {len(snapshot.stale):,} of {snapshot.series_count:,} series.")
    listed = _listed(changes, snapshot.triage)
    _decoded[store.path] = token, listed
    return list(listed)


def _listed(changes: list[Change], said: Mapping[str, list[Triage]]) -> list[Change]:
    return ranked([with_triage(change, said) for change in changes if not change.hidden])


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
    if change := _named(current_changes(store), id) or _stored(store, id):
        return change
    raise VkwatchError(f"No change has the id {id[:40]!r}. `vkwatch changes` lists them.")


def _stored(store: Store, id: str) -> Change | None:
    """As it was last listed, or last stood before it was withdrawn."""
    with store.session():
        records = read_changes(store, hidden=True)
        change = _named([record for record in records if not record.hidden or id.strip().lower() in record.ids], id)
        return change and with_triage(change, read_triage(store))


def _named(changes: list[Change], id: str) -> Change | None:
    name = id.strip().lower()
    found = [change for change in changes if name in change.ids]
    found = found or [change for change in changes if len(name) >= 3 and change.id.startswith(name)]
    if len(found) > 1:
        raise VkwatchError(f"{id} could be any of {', '.join(change.id for change in found)}.")
    return found[0] if found else None


def triage(
    store: Store,
    id: str,
    state: State | None,
    note: str | None = None,
    link: str | None = None,
    *,
    by: str | None = None,
    seen: Change | None = None,
) -> Change:
    """Add a person's word to a change's history, and return the change with its history up to that word.

    A state of None leaves it to the evidence. A note or link of None stays, and "" clears it. The word is about `seen`
    or else the change as it was last listed, so it covers no result that arrived since.
    """
    link = link and link.strip()
    if link and (len(link) > MAX_LINK or not re.fullmatch(r"(?i)https?://[^\s<>\"\x00-\x1f\x7f-\x9f]+", link)):
        raise VkwatchError(f"A link is one http or https address, of at most {MAX_LINK:,} characters.")
    if note and len(note) > MAX_NOTE:
        raise VkwatchError(f"A note may have at most {MAX_NOTE:,} characters.")
    if by and len(by) > MAX_NAME:
        raise VkwatchError(f"A name may have at most {MAX_NAME} characters.")
    seen = seen or _stored(store, id) or find_change(store, id)
    with store.transaction():
        change = _stored(store, seen.id) or seen
        note = change.triage.note if note is None else note
        link = change.triage.link if link is None else link
        entry = Triage(state=state, note=note or None, link=link or None, by=by or None, seen=seen.shifts)
        # A word that is taken back lets in the series that it kept apart.
        regroups = change.hidden or change.shifts != seen.shifts or (change.triage.silences and not entry.silences)
        add_triage(store, change.id, entry, analyse_again=regroups)
    now = find_change(store, change.id)
    return replace(now, history=now.history[: len(change.history) + 1])


def overruled(change: Change, seen: Change | None = None) -> str | None:
    """For the person who has just triaged: the word that theirs replaced, unless they had it before them."""
    if len(change.history) <= (len(seen.history) if seen else 0) + 1:
        return None
    return f"{change.id} had been {triage_line(change.history[-2])}. Yours stands, and its history keeps both."
