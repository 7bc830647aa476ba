"""The variables that change how ggml allocates memory, and which builds read them."""

from datetime import date
from typing import Literal, NamedTuple

from ...data.model.runs import Build, Policy
from .eras import DEVICE_LOCAL, PREFER_HOST, SYSMEM_FALLBACK, Milestone, Support

PREFER_HOST_MEMORY = "GGML_VK_PREFER_HOST_MEMORY"
DISABLE_HOST_VISIBLE_VIDMEM = "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM"
ALLOW_SYSMEM_FALLBACK = "GGML_VK_ALLOW_SYSMEM_FALLBACK"
BLOCK_SIZE = "GGML_VK_SUBALLOCATION_BLOCK_SIZE"
MAX_ALLOCATION_SIZE = "GGML_VK_FORCE_MAX_ALLOCATION_SIZE"
MAX_BUFFER_SIZE = "GGML_VK_FORCE_MAX_BUFFER_SIZE"
# The switches that choose a memory type.
PLACEMENT_SWITCHES = (ALLOW_SYSMEM_FALLBACK, DISABLE_HOST_VISIBLE_VIDMEM, PREFER_HOST_MEMORY)
# An order that ggml does not have. As a variable it travels with the Policy, into bundles and child processes.
MEMORY_ORDER = "VKWATCH_MEMORY_ORDER"
OFF_WORDS = ("0", "", "false", "off", "no")  # what people set a switch to in the belief that it is then off


class Variable(NamedTuple):
    kind: Literal["switch", "size"]  # a switch is on whenever it is set, even to 0; a size is bare bytes
    introduced: Milestone


VARIABLES = {
    PREFER_HOST_MEMORY: Variable("switch", PREFER_HOST),
    DISABLE_HOST_VISIBLE_VIDMEM: Variable("switch", DEVICE_LOCAL),
    ALLOW_SYSMEM_FALLBACK: Variable("switch", SYSMEM_FALLBACK),
    MAX_ALLOCATION_SIZE: Variable("size", Milestone(5835, 2345, 2346, date(2024, 3, 5))),
    BLOCK_SIZE: Variable("size", Milestone(11551, 4646, 4647, date(2025, 2, 6))),
    MAX_BUFFER_SIZE: Variable("size", Milestone(16354, 6486, 6735, date(2025, 10, 3))),
    "GGML_VK_DISABLE_ASYNC": Variable("switch", Milestone(17369, 7034, 7189, date(2025, 11, 21))),
    "GGML_VK_ENABLE_MEMORY_PRIORITY": Variable("switch", Milestone(17624, 7189, 7423, date(2025, 12, 5))),
    "GGML_VK_ASYNC_USE_TRANSFER_QUEUE": Variable("switch", Milestone(19976, 7938, 8224, date(2026, 3, 1))),
}


def transfer_only(policy: Policy) -> bool:
    """Whether the policy is an order that no build of ggml has."""
    return MEMORY_ORDER in policy.variables


def support(policy: Policy, build: Build | None) -> Support:
    """Whether a build reads all of the policy's ggml variables. One that does not ignores them silently."""
    if transfer_only(policy):
        return "no"
    answers = {VARIABLES[name].introduced.reached_by(build) for name in policy.variables if name in VARIABLES}
    return "no" if "no" in answers else "unknown" if "unknown" in answers else "yes"
