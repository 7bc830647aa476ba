"""What the user adds to an import, and how that and the file's own labels decide a run's build and policy."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ...analysis.memory.policies import POLICIES
from ...data.errors import VkwatchError
from ...data.model.runs import Build, Policy
from .labels import is_baseline, is_patched, named_build, named_policy, policy_of
from .rows import Block, Origin


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user knows and the input may lack."""

    machine: str | None = None
    build: str | None = None  # b4678, a hash or a label
    policy: str | None = None
    device: str | None = None
    driver: str | None = None
    model: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # a column's or table's label to a build, or policy=NAME

    def __post_init__(self) -> None:
        given = (self.machine, self.build, self.policy, self.device, self.driver, self.model)
        for text in (*given, *self.labels, *self.labels.values()):
            if text is not None and not (text.strip() and len(text) <= 400 and text.isprintable()):
                raise VkwatchError(f"{text[:50]!r} cannot be a name, which has 1 to 400 printable characters.")


class Side(NamedTuple):
    build: Build
    policy: Policy
    driver: str | None = None
    unmapped: bool = False  # its build has the file's own label, which the user may yet map


@dataclass
class Sides:
    """Decides builds and policies, for one import."""

    options: Options
    policies: Mapping[str, Policy] = field(default_factory=lambda: POLICIES)
    overrule: bool = False  # whether the option's build replaces one that the input names
    mapped: set[str] = field(default_factory=set)  # the keys of `options.labels` that have matched

    def decide(self, origin: Origin, block: Block, labels: Collection[str]) -> Side:
        """`labels` are all that the file has."""
        label = origin.label or block.label
        side = Side(self._with_option(own_build(origin, block)), self._policy(origin, block))
        if label is None:
            return side
        if target := self._target(label, labels):
            return self._mapped(side, target)
        if policy := named_policy(label, self.policies):
            return side._replace(
                policy=policy, build=_labelled(side.build, "patch") if is_patched(label) else side.build
            )
        if (build := named_build(label)) and not is_patched(label) and not self._share_build(label, labels):
            return side._replace(build=replace(build, label=side.build.label))
        if is_baseline(label) and any(self._is_policy(other, labels) for other in labels):
            return side
        return side._replace(build=_labelled(side.build, label), unmapped=True)

    def _with_option(self, own: Build) -> Build:
        if self.options.build is None:
            return own
        given = parse_build(self.options.build)
        if given.label:
            return replace(own, label=given.label)
        if given.number is not None and given.number == own.number:
            return own
        if given.commit and own.commit and (given.commit.startswith(own.commit) or own.commit.startswith(given.commit)):
            return replace(own, commit=max(given.commit, own.commit, key=len))
        return replace(given, label=own.label) if self.overrule or (own.number is None and not own.commit) else own

    def _policy(self, origin: Origin, block: Block) -> Policy:
        if block.variables:
            return policy_of(block.variables, self.policies)
        return self._by_name(origin.policy or self.options.policy or "default")

    def _by_name(self, name: str) -> Policy:
        return self.policies.get(name) or Policy(name)

    def _target(self, label: str, labels: Collection[str]) -> str | None:
        """A key matches the label that it is, or else the one label that contains it."""
        for key, target in self.options.labels.items():
            same = [other for other in labels if other.lower() == key.lower()]
            if (same or [other for other in labels if key.lower() in other.lower()]) == [label]:
                self.mapped.add(key)
                return target
        return None

    def _mapped(self, side: Side, target: str) -> Side:
        kind, _, name = target.partition("=")
        if name and kind == "driver":
            return side._replace(driver=name)
        if (name and kind == "policy") or target in self.policies:
            return side._replace(policy=self._by_name(name or target))
        build = parse_build(name if name and kind == "build" else target)
        return side._replace(build=replace(side.build, label=build.label) if build.label else build)

    def _is_policy(self, label: str, labels: Collection[str]) -> bool:
        if target := self._target(label, labels):
            return self._mapped(Side(Build(), Policy()), target).policy != Policy()
        return named_policy(label, self.policies) not in (None, POLICIES["default"])

    @staticmethod
    def _share_build(label: str, labels: Collection[str]) -> bool:
        """`b4678` and `b4678 + flag` are still two things."""
        return any(len(other) < len(label) and named_build(other) == named_build(label) for other in labels)


def own_build(origin: Origin, block: Block) -> Build:
    build = origin.build if origin.build.commit or origin.build.number is not None else block.build
    label = origin.build.label or block.build.label
    return replace(build, label=label) if label else build


def parse_build(text: str) -> Build:
    """b4678, a hash or a label."""
    if number := re.fullmatch(r"b?(\d{1,6})", text):
        return Build(number=int(number[1]))
    return Build(commit=text.lower()) if re.fullmatch(r"[0-9a-fA-F]{6,64}", text) else Build(label=text)


def _labelled(build: Build, label: str) -> Build:
    return replace(build, label=f"{build.label} {label}"[:500] if build.label else label)
