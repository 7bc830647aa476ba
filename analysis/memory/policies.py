"""The built-in policies, and which policies are worth measuring on a device and a build."""

from collections.abc import Iterable, Mapping

from ...data.errors import VkwatchError
from ...data.model.hardware import Gpu
from ...data.model.runs import Build, Policy
from . import switches
from .placement import effect

POLICIES = {
    policy.name: policy
    for policy in (
        Policy("default"),
        Policy("device-local", {switches.DISABLE_HOST_VISIBLE_VIDMEM: "1"}),
        Policy("prefer-host", {switches.PREFER_HOST_MEMORY: "1"}),
        Policy("sysmem-fallback", {switches.ALLOW_SYSMEM_FALLBACK: "1"}),
    )
}
# Orders that were proposed for ggml, which only the `transfer` benchmark can try.
PROPOSALS = {"cached-first": Policy("cached-first", {switches.MEMORY_ORDER: "HV+HC+CA > DL+HV+HC > DL > HV+HC"})}


def all_policies(custom: Mapping[str, Policy] | None = None) -> dict[str, Policy]:
    """ggml's policies, then the user's. `custom` holds those of vkwatch.toml."""
    return POLICIES | dict(custom or {})


def nameable_policies(custom: Mapping[str, Policy] | None = None) -> dict[str, Policy]:
    """All that --policy knows by name, which includes the proposals."""
    return POLICIES | PROPOSALS | dict(custom or {})


def find_policy(name: str, custom: Mapping[str, Policy] | None = None) -> Policy:
    known = nameable_policies(custom)
    if policy := known.get(name) or known.get(name.strip().lower().replace("_", "-")):
        return policy
    raise VkwatchError(
        f"No policy is called {name}. Choose from {', '.join(known)}, or add [policies.NAME] to vkwatch.toml."
    )


def why_unsupported(policy: Policy, build: Build | None) -> str | None:
    """A sentence for the user, where the build is known to ignore the policy."""
    if switches.transfer_only(policy):
        return f"Policy {policy.name} is a memory order that ggml does not have; only `--bench transfer` can try it."
    if build is None or switches.support(policy, build) != "no":
        return None
    milestones = (first for name, first in switches.VARIABLES.items() if name in policy.variables)
    milestone = max(milestones, key=lambda milestone: milestone.lacking)
    return f"{build.name} ignores policy {policy.name}, which llama.cpp honours from {milestone.since}."


def distinct_policies(gpu: Gpu, policies: Iterable[Policy], build: Build | None = None) -> list[Policy]:
    """The policies worth measuring on a device: those that the build reads, less any that acts like an earlier one."""
    kept: dict[object, Policy] = {}
    for policy in policies:
        if switches.transfer_only(policy) or switches.support(policy, build) != "no":
            kept.setdefault(effect(gpu, policy, build), policy)
    return list(kept.values())
