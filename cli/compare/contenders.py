"""Make two sides ready to measure: find their builds, their policies and their arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from msgspec import structs

from ...analysis.compare.sides import Side
from ...collectors.benchmarks import find_benchmark
from ...collectors.benchmarks.llama_bench.flags import split_arguments
from ...collectors.builds.repository import Repository
from ...collectors.builds.source import BuildSource, Revision
from ...data.errors import VkwatchError
from ...data.model.flags import SETTING_FLAGS
from ...data.model.runs import Build
from ...data.privacy import scrub
from ...jobs.compare.live import Contender
from ..options.common import say
from ..options.workload import Measuring
from .sides import folder_of, words_of

_NEEDS_A_CLONE = "A pull request is built from source. Give a clone of its repository with --repo."
_MAINLINE = re.compile(r"(\w+/)?(master|main)")
# What llama-bench's -dev calls a backend's first device, where that is not the backend's name and a 0.
_DEVICES = {"CPU": "none", "Metal": "MTL0"}
_OP_DEVICES = _DEVICES | {"CPU": "CPU"}  # for test-backend-ops' -b


def contenders(measuring: Measuring, sides: Sequence[Side], rev: str | None, head: str | None) -> list[Contender]:
    """Nothing is built yet. `head` is the commit that the user read of a pull request."""
    if measuring.policy and sides[0].policy:
        raise VkwatchError("The sides name the policies already. Leave out --policy.")
    if not find_benchmark(measuring.benchmark).uses_build and sides[0].build != sides[1].build:
        raise VkwatchError(f"{measuring.benchmark} runs no build of llama.cpp. Use --bench ggml-transfer.")

    def is_folder(side: Side) -> bool:
        """In a repository, a branch is likelier than a folder with the same name."""
        folder = folder_of(side)
        return bool(folder and not (measuring.repo and folder.name == side.build))

    names = [side.build or rev for side in sides if not is_folder(side)]
    shared = cache((measuring.or_this_folder(*names) if any(names) else measuring).source)
    if sides[1].pull_request and not measuring.repo:
        try:
            shared()
        except VkwatchError as error:
            raise VkwatchError(f"{error} {_NEEDS_A_CLONE}") from None
    ready = _pull_request(shared(), sides[0], sides[1], head) if sides[1].pull_request else {}

    def contender(side: Side) -> Contender:
        if side.build in ready:
            source, revision = shared(), ready[side.build]
            side = side._replace(build=revision.build.name)
        elif is_folder(side):
            source = replace(measuring, bin=folder_of(side), repo=None, build=None, releases=False).source()
            revision = source.select([])[-1]
            side = side if revision.build == Build() else side._replace(build=revision.build.name)
        else:
            name = side.build or rev
            source = shared()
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
    """By the sides' names. Against master's tip, the pull request would answer for all that was merged since."""
    if not (isinstance(source, Repository) and b.pull_request):
        raise VkwatchError(_NEEDS_A_CLONE)
    base, head = source.pull_request(b.pull_request)
    if read and head.key != read.lower():
        raise VkwatchError(
            f"The pull request has changed. Its head is {head.key}. Review that commit, and give its hash."
        )
    if not _MAINLINE.fullmatch(a.build or ""):
        return {b.build: head}
    say(f"Comparing pull request {b.pull_request} with its merge base, {base.build.name}.")
    return {a.build: base, b.build: head}


def _arguments(measuring: Measuring, side: Side) -> tuple[str, ...]:
    words = words_of(side.flags)
    if measuring.benchmark == "ops" and not words:
        return ("-b", _OP_DEVICES.get(side.backend, f"{side.backend}0")) if side.backend else ()
    if (words or side.backend) and measuring.benchmark not in ("llama-bench", "profile"):
        raise VkwatchError(
            f"{'flags' if words else 'backend'}= does nothing for --bench {measuring.benchmark}. It is for llama-bench."
        )
    if twice := split_arguments(tuple(measuring.arguments or ())).values.keys() & (side.settings or {}):
        raise VkwatchError(f"{SETTING_FLAGS[min(twice)].short} is both in a side's flags and after --. Give it once.")
    return (*words, "-dev", _DEVICES.get(side.backend, f"{side.backend}0")) if side.backend else words
