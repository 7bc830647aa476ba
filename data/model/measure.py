"""What kind of figure a series holds, which way is better, and how a change in it is put into words."""

import re
from typing import Literal, NamedTuple

from ..text import format_value

Better = Literal["higher", "lower", "neither"]
Kind = Literal["speed", "time", "size", "other"]

_UNITS: dict[Kind, re.Pattern[str]] = {
    "speed": re.compile(r".*/s|[kMGT]?FLOPS"),
    "time": re.compile(r"[mnuµ]?s(/.*)?|seconds|min"),
    "size": re.compile("B"),
}


class Measure(NamedTuple):
    unit: str | None
    better: Better

    @property
    def kind(self) -> Kind:
        for kind, units in _UNITS.items():
            if units.fullmatch(self.unit or ""):
                return kind
        return "other"

    @property
    def has_direction(self) -> bool:
        """Whether one way is better. Placement, such as the bytes on each device, is only ever different."""
        return self.better != "neither"

    @property
    def sign(self) -> int:
        """The factor that makes a difference of figures positive when it is for the better."""
        return -1 if self.better == "lower" else 1

    def speedup(self, before: float | None, after: float | None) -> float | None:
        """The ratio of two figures, turned so that above 1 is better. None unless both are positive."""
        if before is None or after is None or min(before, after) <= 0:
            return None
        return (after / before) ** self.sign

    def format(self, value: float) -> str:
        return format_value(value, self.unit)

    def describe(self, before: float, after: float) -> str:
        """A change as a headline puts it: "8% slower", "3.4x faster" or "12% higher"."""
        word = "higher" if after > before else "lower"
        if self.kind in ("speed", "time"):
            word = "faster" if word == self.better else "slower"
        if min(before, after) <= 0:
            return f"{word} ({format_value(before)} to {self.format(after)})"
        times = max(before, after) / min(before, after)
        if times < 1.5:
            return f"{abs(after / before - 1):.0%} {word}"
        return f"{times:.1f}x {word}" if times < 10 else f"{times:.0f}x {word}"
