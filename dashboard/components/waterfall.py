"""Where a graph's time went from A to B, as a waterfall whose parts add up."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from markupsafe import Markup

from ...analysis.profile.breakdown import OUTSIDE, Breakdown, Part, moved_kernels
from ...analysis.profile.names import parse_op
from ...analysis.profile.pairing import REGROUPED
from ...analysis.profile.text import projection_text
from ...analysis.profile.thresholds import THRESHOLDS
from ...data.model.series import Series, grouped
from ...data.text import counted, format_change, format_settings
from . import markup, names
from .addresses import Address
from .labels import ops_address, warning_badges
from .markup import Tone, badge, details, join, link, muted, table, tag
from .snapshot import Snapshot

_KERNELS = 7
_TONES: dict[str, Tone] = {"slower": "worse", "likely slower": "worse", "faster": "better", "likely faster": "better"}
_FIGURES = ("A, µs", "B, µs", "Time", "Added, µs")


def waterfalls(snapshot: Snapshot, found: Iterable[tuple[Series, Breakdown]], address: Address) -> Markup | None:
    """Each breakdown comes with the series that it explains."""
    drawn = [_waterfall(snapshot, series, breakdown, address) for series, breakdown in found]
    title = markup.heading("Where the time went", "in one graph; each bar starts where the last one ends")
    return title + join(*drawn) if drawn else None


def moved_ops(breakdowns: Iterable[Breakdown]) -> Markup | None:
    """For the top of a page, since a kernel can clearly move where no speed does."""
    moved = dict.fromkeys((kernel.name, kernel.verdict) for each in breakdowns for kernel in moved_kernels(each))
    badges = [badge(f"{name} {verdict}", _TONES[verdict]) for name, verdict in moved if verdict in _TONES]
    return join(" ", muted("In the graphs below:"), " ", *badges[:_KERNELS]) if badges else None


def _steps(breakdown: Breakdown) -> list[Part]:
    """The kernels that moved most, each with its shapes added together; the other ops; and the time outside ops."""
    kernels: list[Part] = []
    for kernel, shapes in grouped(breakdown.ops, _kernel).items():
        for verdict, parts in grouped(
            shapes, lambda part: part.verdict if part.verdict in _TONES else "unknown"
        ).items():
            name = kernel if len(parts) == len(shapes) else f"{kernel}, {len(parts)} of {len(shapes)} shapes"
            kernels.append(_added_up(name, parts)._replace(verdict=verdict))
    kernels.sort(key=lambda part: -abs(part.added))
    least = THRESHOLDS.notable_share * breakdown.a.microseconds
    steps = [part for part in kernels if abs(part.added) >= least][:_KERNELS]
    if rest := [part for part in kernels if part not in steps]:
        steps.append(_added_up("other ops" if steps else "ops", rest))
    return [*steps, breakdown.outside] if breakdown.outside else steps


def _kernel(part: Part) -> str:
    return part.name if part.name == REGROUPED else parse_op(part.name).kernel


def _added_up(name: str, parts: Sequence[Part]) -> Part:
    return Part(name, sum(part.a for part in parts), sum(part.b for part in parts))


def _waterfall(snapshot: Snapshot, series: Series, breakdown: Breakdown, address: Address) -> Markup:
    steps, total = _steps(breakdown), breakdown.total
    digits = 0 if total.a >= 2000 else 1
    # Each figure is a difference of rounded running totals, so the printed ones add up too.
    levels = [round(level, digits) for level in accumulate((part.added for part in steps), initial=0.0)]
    low, width = min(levels), (max(levels) - min(levels)) or 1

    def row(name: object, part: Part, start: float, end: float, tone: Tone) -> list[object]:
        bar = markup.span_bar((min(start, end) - low) / width, abs(end - start) / width, tone)
        return [name, *_times(part, digits), f"{end - start:+z,.{digits}f}", bar]

    rows = [
        row(_label(part), part, start, end, _TONES.get(part.verdict, "warn" if part.name == OUTSIDE else "plain"))
        for part, (start, end) in zip(steps, pairwise(levels), strict=True)
    ]
    whole = tag("b", "whole graph" if breakdown.outside else "all ops")
    rows.append(row(whole, total, 0, levels[-1], "worse" if total.added > 0 else "better"))
    each = ([_label(part), *_times(part, 1), f"{part.added:+z,.1f}"] for part in breakdown.ops)
    return join(
        _title(snapshot, series, breakdown, address),
        tag("div", table(["Part", *_FIGURES, ""], rows, _FIGURES), class_="waterfall"),
        muted(_outside_remark(breakdown.outside)),
        details(f"Each of {counted(len(breakdown.ops), 'op')}", table(["Op", *_FIGURES], each, _FIGURES)),
    )


def _outside_remark(outside: Part | None) -> str | None:
    if outside is None:
        return "No speed is stored for both sides, so the time outside ops is unknown."
    return (
        "Time outside ops is negative where ops overlap without the logger." if min(outside.a, outside.b) < 0 else None
    )


def _title(snapshot: Snapshot, series: Series, breakdown: Breakdown, address: Address) -> Markup:
    a, b, total = breakdown.a, breakdown.b, breakdown.total
    facts = [(side.build.name, side.series.policy, names.backend_and_driver(side.series)) for side in (a, b)]
    differing = [(first, second) for first, second in zip(*facts, strict=True) if first != second]
    sides = ", ".join(f"{first} (A) to {second} (B)" for first, second in differing)
    shared = [first for first, second in zip(*facts, strict=True) if first == second]
    speed = f": speed {format_change(total.a / total.b)}" if breakdown.outside else ""
    title = f"{series.test or 'One graph'} on {series.device_name}{speed}"
    badges = warning_badges([series], snapshot.is_simulated(series.machine))
    more = link("Ops", page) if (page := ops_address(b.series, address, op=None)) else None
    projection = projection_text(breakdown)
    return join(
        markup.chart_title(title, badges, sides, series.model, format_settings(series.settings), *shared, more),
        projection and markup.notice(badge("projection", "warn"), f"Measured on a slice, and {projection}"),
    )


def _label(part: Part) -> Markup:
    return join(part.name, badge(part.verdict, _TONES[part.verdict]) if part.verdict in _TONES else None, separator=" ")


def _times(part: Part, digits: int) -> list[str | None]:
    change = format_change(part.b / part.a) if part.speedup else None
    return [f"{part.a:z,.{digits}f}", f"{part.b:z,.{digits}f}", change]
