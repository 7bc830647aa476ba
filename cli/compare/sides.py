"""From the two words that the user typed to what is read from the store, or measured."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from msgspec import structs

from ...analysis.compare.sides import Side, complete_sides, parse_side
from ...analysis.memory.policies import PROPOSALS, all_policies
from ...collectors.benchmarks import find_benchmark
from ...collectors.benchmarks.llama_bench.flags import SETTING_FLAGS, TEST_FLAGS, split_arguments
from ...collectors.builds.source import BuildSource, Revision
from ...collectors.models.files import RANDOM, SLICE
from ...collectors.models.hub import HUB
from ...data.errors import VkwatchError
from ...data.model.runs import Build
from ...data.privacy import scrub
from ...data.store.database import Store
from ...data.store.queries import list_builds
from ...jobs.compare.live import Contender
from ...jobs.measure.policies import custom_policies
from ..options.common import say
from ..options.workload import Measuring

_FILTERS = ("bench", "build", "policy", "device", "machine", "model", "test")
_MAINLINE = re.compile(r"(\w+/)?(master|main)")
# What llama-bench's -dev calls a backend's first device, where that is not the backend's name and a 0.
_DEVICES = {"CPU": "none", "Metal": "MTL0"}
_BACKENDS = ("Vulkan", "CUDA", "ROCm", "Metal", "SYCL", "CPU")


def read_sides(store: Store, a: str, b: str | None) -> tuple[Side, Side]:
    if b is None and not parse_side(a).pull_request:
        raise VkwatchError(
            f"Name what to compare {a} with, as in `vkwatch compare b8224 b9222`. Only pr=N stands alone."
        )
    return complete_sides(_side(store, a if b is not None else "master"), _side(store, a if b is None else b))


def _side(store: Store, name: str) -> Side:
    """A policy's bare name means the policy, unless a build has that label."""
    side = parse_side(name)
    if side == Side(name) and name in all_policies(custom_policies()) | PROPOSALS and not list_builds(store, name):
        return Side(policy=name)
    if side.backend:
        side = side._replace(
            backend={known.lower(): known for known in _BACKENDS}.get(side.backend.lower(), side.backend)
        )
    return side._replace(settings=_settings(side.flags)) if side.flags else side


def _settings(flags: str) -> dict[str, str]:
    request = split_arguments(_words(flags))
    if request.values.keys() & TEST_FLAGS:
        raise VkwatchError(f"{flags} changes the test, and both sides must run the same. Choose tests with --test.")
    if several := [name for name, values in request.values.items() if len(values) > 1]:
        raise VkwatchError(f"{flags} gives {several[0]} several values, and a side takes one. Put a sweep after --.")
    [(_, settings)] = request._replace(values=request.values | {"n_prompt": ["1"]}).combinations()
    return settings


def _words(flags: str | None) -> tuple[str, ...]:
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
        or any(_folder(side) and not list_builds(store, side.build) for side in sides)
        or any(side.pull_request for side in sides)
        or any(split_arguments(_words(side.flags)).others for side in sides)  # no series records these
    )


def contenders(measuring: Measuring, sides: Sequence[Side], rev: str | None, head: str | None) -> list[Contender]:
    """Nothing is built yet. `head` is the commit that the user read of a pull request."""
    if measuring.policy and sides[0].policy:
        raise VkwatchError("The sides name the policies already. Leave out --policy.")
    if not find_benchmark(measuring.benchmark).uses_build and sides[0].build != sides[1].build:
        raise VkwatchError(f"{measuring.benchmark} runs no build of llama.cpp. Use --bench ggml-transfer.")
    shared = cache(measuring.source)
    ready = _pull_request(shared(or_repository=True), *sides, head) if sides[1].pull_request else {}

    def contender(side: Side) -> Contender:
        # In a repository, a branch is likelier than a folder with the same name.
        if side.build in ready:
            source, revision = shared(or_repository=True), ready[side.build]
            side = side._replace(build=revision.build.name)
        elif (folder := _folder(side)) and not (measuring.repo and folder.name == side.build):
            source = replace(measuring, bin=folder, repo=None, build=None).source()
            revision = source.select([])[-1]
            side = side if revision.build == Build() else side._replace(build=revision.build.name)
        else:
            name = side.build or rev
            source = shared(or_repository=bool(name))
            revision = source.resolve(name) if name else source.select([])[-1]
        policies = (replace(measuring, policy=[side.policy]) if side.policy else measuring).policies()
        return Contender(side, source, revision, policies, _arguments(measuring, side))

    a, b = map(contender, sides)
    if a.revision != b.revision and a.revision.build.is_same(b.revision.build):
        # Two folders of one commit differ in some other way, so B's runs must not pass for A's.
        build = structs.replace(b.revision.build, label=scrub(sides[1].build or ""))
        b = b._replace(side=b.side._replace(build=build.label), revision=replace(b.revision, build=build))
    return [a, b]


def _pull_request(source: BuildSource, a: Side, b: Side, read: str | None) -> dict[str | None, Revision]:
    """By the sides' names. Against master's tip, the pull request would answer for all that was merged since it began."""
    from ...collectors.builds.repository import Repository

    if not (isinstance(source, Repository) and b.pull_request):
        raise VkwatchError("A pull request is built from source. Give a clone of its repository with --repo.")
    base, head = source.pull_request(b.pull_request)
    if read and not head.key.startswith(read.lower()):
        raise VkwatchError(f"The pull request's head is now {head.key}, not {read}. Read what changed, and give that.")
    if not _MAINLINE.fullmatch(a.build or ""):
        return {b.build: head}
    say(f"Comparing pull request {b.pull_request} with its merge base, {base.build.name}.")
    return {a.build: base, b.build: head}


def _arguments(measuring: Measuring, side: Side) -> tuple[str, ...]:
    words = _words(side.flags)
    if (words or side.backend) and measuring.benchmark not in ("llama-bench", "profile"):
        raise VkwatchError(
            f"flags= and backend= are for llama-bench, so they cannot go with --bench {measuring.benchmark}."
        )
    if twice := split_arguments(tuple(measuring.arguments or ())).values.keys() & (side.settings or {}):
        raise VkwatchError(f"{SETTING_FLAGS[min(twice)].short} is both in a side's flags and after --. Give it once.")
    return (*words, "-dev", _DEVICES.get(side.backend, f"{side.backend}0")) if side.backend else words


def _folder(side: Side) -> Path | None:
    path = Path(side.build or "").expanduser()
    return path if side.build and path.is_dir() else None
