"""A breakdown in words and as JSON."""

from typing import Any

from ...data.text import format_change
from .breakdown import Breakdown, moved_kernels

_MOST_KERNELS = 4


def where_the_time_went(breakdown: Breakdown) -> str:
    """Such as "pp512 -9.0%: FLASH_ATTN_EXT +17.2% (+0.15 ms), other ops +0.01 ms, outside ops +0.7 ms".

    The first figure is of speed, and the rest are of time. They add up, so a gain that hides a loss shows beside it.
    """
    total, outside = breakdown.total, breakdown.outside
    named = moved_kernels(breakdown)[:_MOST_KERNELS]
    parts = [f"{part.name} {format_change(part.b / part.a)} ({format_time(part.added)})" for part in named]
    rest = sum(part.added for part in breakdown.ops) - sum(part.added for part in named)
    parts.append(f"{'other' if named else 'all'} ops {format_time(rest)}")
    if outside:
        parts.append(f"{outside.name} {format_time(outside.added)}")
    test = breakdown.b.series.test or "The graph"
    return (
        f"{test} {format_change(total.a / total.b)}: {', '.join(parts)}" if outside else f"{test}: {', '.join(parts)}"
    )


def projection_text(breakdown: Breakdown) -> str | None:
    facts = breakdown.b.series.model_facts
    if not (breakdown.projected and facts and facts.slice):
        return None
    return f"projected for the whole {facts.slice.model}: {format_change(breakdown.projected)}"


def format_time(microseconds: float) -> str:
    """A difference in time, with its sign."""
    return f"{microseconds / 1000:+z,.2f} ms" if abs(microseconds) >= 100 else f"{microseconds:+z.0f} µs"


def ops_json(breakdown: Breakdown) -> list[dict[str, Any]]:
    """As in a comparison's rows, `ratio` is B's speed over A's, so above 1 is better."""
    series = breakdown.b.series
    where = {"machine": series.machine, "device": series.device, "model": series.model}
    return [
        {"test": series.test, "op": part.name, "a": part.a, "b": part.b, "ratio": part.speedup, "verdict": part.verdict}
        | where
        for part in breakdown.parts
    ]
