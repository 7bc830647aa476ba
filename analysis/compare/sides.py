"""What the two sides of a comparison name."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, get_args

from ...data.errors import VkwatchError

Axis = Literal["policy", "driver", "backend", "flags"]

_KEYS = ("build", "pr", *get_args(Axis))
HOW_TO_WRITE = 'Write b4678, a hash, a branch, pr=N, policy=NAME, driver=NAME, backend=CUDA or flags="-fa 0".'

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
    backend: str | None = None
    flags: str | None = None  # as they were typed
    settings: Mapping[str, str] | None = None  # what the flags set, by the names that series have for them

    @property
    def name(self) -> str:
        parts = self.build, self.policy, self.driver, self.backend, self.flags
        return ", ".join(filter(None, parts)) or "no flags"

    @property
    def pull_request(self) -> int | None:
        number = re.fullmatch(r"pr=(\d{1,9})", self.build or "")
        return int(number[1]) if number else None


def parse_side(text: str) -> Side:
    """A build's name or KEY=VALUE, or several of them joined by commas."""
    named: dict[str, str] = {}
    for part in re.split(rf",(?=\s*(?:{'|'.join(_KEYS)})=)", text):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals or key not in _KEYS:
            key, value = "build", part.strip()
        if key == "pr":
            number = re.fullmatch(r"(?:#|\S+/pull/)?(\d{1,9})(?:[/#]\S*)?", value)
            key, value = "build", f"pr={int(number[1])}" if number else ""
        if not (value or key == "flags") or key in named:
            raise VkwatchError(f"{text!r} is not a side. {HOW_TO_WRITE}")
        named[key] = value
    return Side(**named)  # pyright: ignore[reportArgumentType]


def complete_sides(a: Side, b: Side) -> tuple[Side, Side]:
    """A build that one side names holds for both. A policy, a backend or flags are set against the default."""
    if (a.driver is None) != (b.driver is None) and not (a.backend or b.backend):
        raise VkwatchError("Name a driver on both sides, as in `compare driver=RADV driver=AMDVLK`.")

    def completed(own: Side, other: Side) -> Side:
        return own._replace(
            build=own.build or other.build,
            policy=own.policy or (other.policy and "default"),
            backend=own.backend or (other.backend and "Vulkan"),
        )

    return completed(a, b), completed(b, a)


def varied(a: Side, b: Side) -> tuple[Axis, ...]:
    return tuple(axis for axis in get_args(Axis) if getattr(a, axis) != getattr(b, axis))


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
