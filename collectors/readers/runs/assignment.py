"""Give each run its build and policy, from what the file says, the labels in it, and the user's options."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ....analysis.memory.policies import POLICIES
from ....data.model.runs import Build, Policy
from ..labels import is_baseline, is_patched, named_build, named_policy, only_driver, policy_of
from ..options import Options, parse_build
from ..rows import Block, Origin


class Assignment(NamedTuple):
    build: Build
    policy: Policy
    driver: str | None = None
    named_driver: str | None = None  # by the label, where `driver` is by the user
    unmapped: bool = False  # its build has the file's own label, which the user may yet map


@dataclass
class Assigner:
    """Assigns the builds and policies of one import."""

    options: Options
    policies: Mapping[str, Policy]
    corrects_build: bool  # whether --build replaces a build that the input names
    mapped: set[str] = field(default_factory=set)  # the keys of `options.labels` that have matched

    def assign(self, origin: Origin, block: Block, labels: Collection[str]) -> Assignment:
        """`labels` are all the labels in the file."""
        label = origin.label or block.label
        build = self._with_build_option(block.build_of(origin))
        policy = self.policy_named(origin.policy or self.options.policy or "default")
        if block.variables:
            policy = policy_of(block.variables, self.policies)
        if label is None:
            return Assignment(build, policy)
        if target := self._target(label, labels):
            return self._mapped(build, policy, target)
        if block.of_fork:  # unless the user has said what it is
            given = self.corrects_build or build.label
            return Assignment(build if given else replace(build, label=label, number=None), policy, unmapped=not given)
        if named := named_policy(label, self.policies):
            return Assignment(_labelled(build, "patch") if is_patched(label) else build, named)
        if (block.devices or origin.hardware.gpus or block.hinted.gpus) and (driver := only_driver(label)):
            return Assignment(build, policy, named_driver=driver)
        named = None if is_patched(label) else named_build(label)
        # `b4678 + flag` names the same build as `b4678`, but is a variant of it.
        if named and not any(len(other) < len(label) and named_build(other) == named for other in labels):
            return Assignment(replace(named, label=build.label), policy)
        if is_baseline(label) and any(self._is_policy(other, labels) for other in labels):
            return Assignment(build, policy)
        return Assignment(_labelled(build, label), policy, unmapped=True)

    def reassign(self, build: Build, policy: Policy, labels: Collection[str]) -> Assignment:
        """For a run that is stored already. `labels` are those of all the builds of its import."""
        if build.label and (target := self._target(build.label, labels)):
            return self._mapped(self._with_build_option(replace(build, label=None)), policy, target)
        return Assignment(self._with_build_option(build), policy)

    def _with_build_option(self, own: Build) -> Build:
        if self.options.build is None:
            return own
        given = parse_build(self.options.build)
        if given.label:
            return replace(own, label=given.label)
        given = replace(given, label=own.label)
        if given.is_same(own):
            return replace(own, commit=given.commit) if len(given.commit or "") > len(own.commit or "") else own
        return given if self.corrects_build or (own.number is None and not own.commit) else own

    def policy_named(self, name: str) -> Policy:
        return self.policies.get(name) or Policy(name)

    def _target(self, label: str, labels: Collection[str]) -> str | None:
        """What --map turns this label into. A key matches an equal label, or else the only label that contains it."""
        for key, target in self.options.labels.items():
            same = [other for other in labels if other.lower() == key.lower()]
            if (same or [other for other in labels if key.lower() in other.lower()]) == [label]:
                self.mapped.add(key)
                return target
        return None

    def _mapped(self, build: Build, policy: Policy, target: str) -> Assignment:
        kind, _, name = target.partition("=")
        if name and kind == "driver":
            return Assignment(build, policy, driver=name)
        if (name and kind == "policy") or target in self.policies:
            return Assignment(build, self.policy_named(name or target))
        given = parse_build(name if name and kind == "build" else target)
        return Assignment(replace(build, label=given.label) if given.label else given, policy)

    def _is_policy(self, label: str, labels: Collection[str]) -> bool:
        if target := self._target(label, labels):
            return self._mapped(Build(), Policy(), target).policy != Policy()
        return named_policy(label, self.policies) not in (None, POLICIES["default"])


def _labelled(build: Build, label: str) -> Build:
    return replace(build, label=f"{build.label} {label}"[:500] if build.label else label)
