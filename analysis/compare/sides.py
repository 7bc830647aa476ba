"""What the two sides of a comparison name."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ...data.errors import VkwatchError

Axis = Literal["policy", "driver"]

# What people call a driver, and what Vulkan does.
_NICKNAMES = {
    "amdvlk": "amd open-source driver",
    "amdgpu-pro": "amd proprietary driver",
    "anv": "intel open-source mesa driver",
    "lavapipe": "llvmpipe",
}


class Side(NamedTuple):
    """What differs between the two sides. What neither names is the same in both."""

    build: str | None = None
    policy: str | None = None
    driver: str | None = None

    @property
    def name(self) -> str:
        return ", ".join(part for part in self if part)


def parse_side(text: str) -> Side:
    """`b4678`, a hash, a label, `policy=NAME`, `driver=NAME`, or several of them joined by commas."""
    named: dict[str, str] = {}
    for part in re.split(r",(?=\s*(?:build|policy|driver)=)", text):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals or key not in Side._fields:
            key, value = "build", part.strip()
        if not value or key in named:
            raise VkwatchError(f"{text!r} is not a side. Write b4678, a hash, a label, policy=NAME or driver=NAME.")
        named[key] = value
    return Side(**named)


def complete_sides(a: Side, b: Side) -> tuple[Side, Side]:
    """A build that one side names holds for both, and a policy that one side names is set against the default."""
    if (a.driver is None) != (b.driver is None):
        raise VkwatchError("Name a driver on both sides, as in `compare driver=RADV driver=AMDVLK`.")
    policy = "default" if a.policy or b.policy else None
    return (
        Side(a.build or b.build, a.policy or policy, a.driver),
        Side(b.build or a.build, b.policy or policy, b.driver),
    )


def varied(a: Side, b: Side) -> tuple[Axis, ...]:
    return tuple(axis for axis in ("policy", "driver") if getattr(a, axis) != getattr(b, axis))


def find_driver(name: str, drivers: Iterable[str | None]) -> str:
    """The one driver with this name or nickname, or with this in its name."""
    known = sorted({driver for driver in drivers if driver})
    names = name.lower(), _NICKNAMES.get(name.lower())
    found = [d for d in known if d.lower() in names] or [d for d in known if name.lower() in d.lower()]
    if len(found) > 1:
        raise VkwatchError(f"driver={name} could be any of {', '.join(found)}. Name one of them.")
    if not found:
        raise VkwatchError(f"No driver is called {name}. Those known here: {', '.join(known) or 'none'}.")
    return found[0]
