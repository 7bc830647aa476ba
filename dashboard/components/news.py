"""What has happened to changes, and when: one change's history, and all that is new since a visit."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup

from ...data.model.changes import Change
from ...data.store.activity import count_arrivals
from ...data.text import counted
from . import names
from .addresses import Address
from .markup import Tone, badge, details, heading, join, link, linkified, muted, notice, outside_link, table, tag
from .snapshot import Snapshot

_MOST_ROWS = 30
_TONES: dict[str, Tone] = {"new": "warn", "reopened": "worse", "recovered": "better"}


class Happening(NamedTuple):
    at: datetime
    what: str  # "new", "reopened", "triaged", or the state that the evidence gave
    change: Change


def happenings(changes: Sequence[Change], since: datetime) -> list[Happening]:
    """At most one for each change, the latest first. What is found and confirmed in one night is just new."""
    found = []
    for change in changes:
        events = [event for event in change.events if event.at > since]
        if events:
            is_new = len(events) == len(change.events) and change.is_open
            was_closed = not is_new and change.events[-len(events) - 1 :][0].state not in ("suspected", "confirmed")
            what = (
                "new" if is_new else "reopened" if change.is_open and (was_closed or change.reopened) else change.state
            )
            found.append(Happening(events[-1].at, "withdrawn" if change.withdrawn else what, change))
        elif change.triage.at and change.triage.at > since:
            found.append(Happening(change.triage.at, "triaged", change))
    return sorted(found, key=lambda happening: happening.at, reverse=True)


def digest_of(snapshot: Snapshot, changes: Sequence[Change], since: datetime, title: str, address: Address) -> Markup:
    """One line that counts what has happened, which opens to a list."""
    found, (runs, machines) = happenings(changes, since), count_arrivals(snapshot.store, since)
    arrived = f"{counted(runs, 'run')} from {counted(machines, 'machine')}" if runs else "no new run"
    counts = Counter(happening.what for happening in found)
    badges = join(*(badge(f"{count:,} {what}", _TONES.get(what, "plain")) for what, count in counts.items()))
    line = join(tag("b", f"{title}: "), arrived, ". ", badges or "No change is new or altered.")
    rows = (
        [badge(what, _TONES.get(what, "plain")), link(change.headline, address("change", id=change.id)), _when(at)]
        for at, what, change in found[:_MOST_ROWS]
    )
    return notice(details(line, table(["", "Change", "When"], rows)) if found else line)


def history(change: Change) -> Markup | None:
    """What analysis and people have said of it, the latest first."""
    entries: list[tuple[datetime | None, str, Markup]] = [
        (event.at, "vkwatch", badge(event.state)) for event in change.events
    ]
    for word in change.history:
        source = word.link and outside_link(word.link, word.link)
        said = join(
            badge(word.state or "left to the evidence"), word.note and linkified(word.note), source, separator=" "
        )
        entries.append((word.at, word.by or "a person", said))
    entries.sort(key=lambda entry: entry[0].timestamp() if entry[0] else 0)
    lines = [
        tag("div", muted(names.timestamp(at), who), tag("div", said), class_="entry")
        for at, who, said in reversed(entries)
    ]
    return heading("History") + join(*lines) if lines else None


def _when(time: datetime) -> Markup:
    return tag("span", names.ago(time), title=names.timestamp(time), class_="name")
