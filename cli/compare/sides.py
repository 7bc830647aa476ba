"""Read a side as the user typed it, and decide whether it must be measured."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...analysis.compare.sides import HOW_TO_WRITE, Side, parse_side
from ...analysis.memory.policies import nameable_policies
from ...collectors.backends import BACKENDS
from ...collectors.benchmarks.llama_bench.flags import split_arguments
from ...collectors.models.files import RANDOM, SLICE
from ...collectors.models.hub import HUB
from ...data.errors import VkwatchError
from ...data.model.flags import TEST_FLAGS
from ...data.store.database import Store
from ...data.store.queries import list_builds
from ...jobs.measure.policies import custom_policies
from ..options.workload import Measuring

_FILTERS = ("bench", "build", "policy", "device", "machine", "model", "test")
_BACKENDS = {name.lower(): name for name in (*(backend.name for backend in BACKENDS), "CPU")}


def read_side(store: Store, name: str) -> Side:
    """A policy's bare name means the policy, unless a build has that label."""
    side = parse_side(name)
    if side == Side(name) and name in nameable_policies(custom_policies()) and not _is_stored(store, name):
        return Side(policy=name)
    misspelt = re.fullmatch(r"(\w+)=.*", side.build or "")
    if misspelt and not (side.pull_request or _is_stored(store, side.build) or folder_of(side)):
        raise VkwatchError(f"A side has no {misspelt[1]}=. {HOW_TO_WRITE}")
    if side.backend:
        side = side._replace(backend=_BACKENDS.get(side.backend.lower(), side.backend))
    return side._replace(settings=_settings(side.flags)) if side.flags else side


def _settings(flags: str) -> dict[str, str]:
    request = split_arguments(words_of(flags))
    if request.values.keys() & TEST_FLAGS:
        raise VkwatchError(f"{flags} changes the test, and both sides must run the same. Choose tests with --test.")
    if several := [name for name, values in request.values.items() if len(values) > 1]:
        raise VkwatchError(f"{flags} gives {several[0]} several values, and a side takes one. Put a sweep after --.")
    [(_, settings)] = request._replace(values=request.values | {"n_prompt": ["1"]}).combinations()
    return settings


def words_of(flags: str | None) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(flags or ""))
    except ValueError as error:
        raise VkwatchError(f"The flags {flags} cannot be read: {error}.") from None
    if words and not words[0].startswith("-"):
        raise VkwatchError(f'{flags} does not start with a flag. Write it as you would for llama-bench: flags="-fa 0".')
    return words


def asks_to_measure(store: Store, measuring: Measuring, sides: Sequence[Side]) -> bool:
    return (
        replace(measuring, **dict.fromkeys(_FILTERS)) != Measuring()
        or any(model.startswith((HUB, RANDOM, SLICE)) or Path(model).is_file() for model in measuring.model or ())
        or any(folder_of(side) and not _is_stored(store, side.build) for side in sides)
        or any(side.pull_request for side in sides)
        or any(split_arguments(words_of(side.flags)).others for side in sides)  # no series records these
    )


def refuse_files(store: Store, sides: Sequence[Side]) -> None:
    """Only for stored runs. In a checkout, a file may have the name of a branch."""
    for name in (side.build for side in sides):
        if name and Path(name).is_file() and not _is_stored(store, name):
            raise VkwatchError(
                f"{name} is a file. Read saved output with `vkwatch import`, and then name its build. "
                "To measure a program, give its folder."
            )


def folder_of(side: Side) -> Path | None:
    path = Path(side.build or "").expanduser()
    return path if side.build and path.is_dir() else None


def _is_stored(store: Store, build: str | None) -> bool:
    return store.path.exists() and bool(list_builds(store, build))
