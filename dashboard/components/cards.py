"""A change as a card in a list: its headline, badges, figures and sparkline."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from ...data.model.changes import Change, Shift
from ...data.store.charts import Provenance
from ...data.text import format_value
from ..figures.sparkline import bars, sparkline
from ..figures.style import BETTER, NEUTRAL, TONE_COLOURS, cut
from .addresses import Address
from .labels import after_text, remarks, shift_tone, warning_badges
from .markup import Tone, badge, card, cards, join, muted, tag
from .snapshot import Snapshot

_SHIFTS_WITH_REMARKS = 8
_SPARKLINE_BUILDS = 60  # before the step


def change_cards(snapshot: Snapshot, changes: Sequence[Change], address: Address) -> Markup:
    leads = snapshot.find_series(change.shifts[0].series.id for change in changes)
    snapshot.histories(leads.values())  # one scan of the store for all
    return cards(_card(snapshot, change, address) for change in changes)


def change_badges(change: Change) -> Markup:
    kind = badge("better policy" if change.kind == "policy" else change.kind, _tone(change))
    cause = badge(f"cause: {change.cause}") if change.kind not in ("policy", "stopped") else None
    flags = {
        f"flaky: {change.flake_rate or 0:.0%} of runs": change.flake_rate,
        "reopened": change.reopened,
        "no longer in the results": change.withdrawn,
        "minor": change.is_minor,
        "has a workaround": change.workarounds,
    }
    flagged = join(*(badge(text, "warn") for text, holds in flags.items() if holds))
    return join(
        kind, badge(change.state), flagged, cause, warning_badges((s.series for s in change.shifts), change.simulated)
    )


def change_provenance(snapshot: Snapshot, change: Change) -> Provenance:
    """Of the runs on either side of it. A note on another build may have nothing to do with it."""
    shifts = change.shifts[:_SHIFTS_WITH_REMARKS]
    series = snapshot.find_series(each.id for shift in shifts for each in (shift.baseline, shift.series) if each)
    builds = {snapshot.build_keys.get(each, 0) for shift in shifts for each in (shift.start, shift.end) if each}
    return Provenance.merge(snapshot.provenance(series.values(), builds).values())


def _tone(change: Change) -> Tone:
    if change.kind == "policy":
        return "warn"
    return "worse" if change.is_bad else shift_tone(change.shifts[0])


def _card(snapshot: Snapshot, change: Change, address: Address) -> Markup:
    shift = change.shifts[0]
    backends = sorted({each.series.backend for each in change.shifts if each.series.backend})
    facts = muted(change.span, None if shift.after is None else _figures(shift), ", ".join(backends))
    note = change.triage.note and tag("div", tag("b", "Triage: "), cut(change.triage.note, 300), class_="remark")
    lines = change_badges(change), facts, note, remarks(change_provenance(snapshot, change), many_sources=False)
    image = tag("img", src=_picture(snapshot, change), alt=_figures(shift))
    tone = _tone(change) if change.is_open else "plain"
    return card(change.headline, address("change", id=change.id), *lines, tone=tone, image=image)


def _figures(shift: Shift) -> str:
    """Such as "50 → 14.7 t/s". Sizes each keep their unit, since one may be in MiB and the other in GiB."""
    measure, after = shift.series.measure, after_text(shift)
    if shift.before is None or shift.after is None:
        return after
    return f"{measure.format(shift.before) if measure.kind == 'size' else format_value(shift.before)} → {after}"


def _picture(snapshot: Snapshot, change: Change) -> str:
    shift, colour = change.shifts[0], TONE_COLOURS.get(_tone(change), BETTER)
    if shift.baseline and shift.before and shift.after:
        old, new = (snapshot.palette.get(series.policy) for series in (shift.baseline, shift.series))
        colours = (old.colour, new.colour) if old and new and old != new else (NEUTRAL, colour)
        return bars(shift.before, shift.after, colours)
    key, end = snapshot.find_one(shift.series), snapshot.build_keys.get(shift.end)
    history = snapshot.histories([key])[key] if key else None
    if history is None or end is None or end not in history["build"]:  # the change is newer than the snapshot
        return sparkline(np.array([value for value in (shift.before, shift.after) if value], float), 1, colour)
    history = history[np.isin(history["build"], [*snapshot.positions, end])]
    builds, start = history["build"].tolist(), snapshot.build_keys.get(shift.start or shift.end)
    step = builds.index(end)
    last_good = builds.index(start) if start in builds else step
    # As much of the past as there is of the present, so that an old step is not squeezed against the edge.
    first = max(0, min(last_good, step - max(_SPARKLINE_BUILDS, len(builds) - step)))
    coloured = min(last_good + 1, step) if change.kind == "drift" else step
    return sparkline(history["value"][first:], coloured - first, colour)
