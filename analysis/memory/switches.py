"""ggml's variables: how it reads each, and from which build for those that change how it allocates memory."""

import re
from collections.abc import Mapping
from datetime import date

from ...data.model.runs import Build, Policy
from .eras import DEVICE_LOCAL, PREFER_HOST, SYSMEM_FALLBACK, Milestone, Support

PREFER_HOST_MEMORY = "GGML_VK_PREFER_HOST_MEMORY"
DISABLE_HOST_VISIBLE_VIDMEM = "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM"
ALLOW_SYSMEM_FALLBACK = "GGML_VK_ALLOW_SYSMEM_FALLBACK"
BLOCK_SIZE = "GGML_VK_SUBALLOCATION_BLOCK_SIZE"
MAX_ALLOCATION_SIZE = "GGML_VK_FORCE_MAX_ALLOCATION_SIZE"
MAX_BUFFER_SIZE = "GGML_VK_FORCE_MAX_BUFFER_SIZE"
NODES_PER_SUBMIT = "GGML_VK_MAX_NODES_PER_SUBMIT"
# The switches that choose a memory type.
PLACEMENT_SWITCHES = (ALLOW_SYSMEM_FALLBACK, DISABLE_HOST_VISIBLE_VIDMEM, PREFER_HOST_MEMORY)
# An order that ggml does not have. As a variable it travels with the Policy, into bundles and child processes.
MEMORY_ORDER = "VKWATCH_MEMORY_ORDER"


# The first build that reads each. Those that are not switches are sizes, in bare bytes.
VARIABLES = {
    PREFER_HOST_MEMORY: PREFER_HOST,
    DISABLE_HOST_VISIBLE_VIDMEM: DEVICE_LOCAL,
    ALLOW_SYSMEM_FALLBACK: SYSMEM_FALLBACK,
    MAX_ALLOCATION_SIZE: Milestone(5835, 2345, 2346, date(2024, 3, 5)),
    BLOCK_SIZE: Milestone(11551, 4646, 4647, date(2025, 2, 6)),
    MAX_BUFFER_SIZE: Milestone(16354, 6486, 6735, date(2025, 10, 3)),
    "GGML_VK_DISABLE_ASYNC": Milestone(17369, 7034, 7189, date(2025, 11, 21)),
    "GGML_VK_ENABLE_MEMORY_PRIORITY": Milestone(17624, 7189, 7423, date(2025, 12, 5)),
    "GGML_VK_ASYNC_USE_TRANSFER_QUEUE": Milestone(19976, 7938, 8224, date(2026, 3, 1)),
}


def is_switch(name: str) -> bool:
    """Whether ggml checks only that the variable is set. It does so for all of its own that name no number or list."""
    return re.fullmatch(r"GGML_VK_(?!\w*(?:SIZE|MAX_|MIN_|FREQUENCY|DEVICES|STATS))\w+", name) is not None


def as_ggml_reads(variables: Mapping[str, str]) -> dict[str, str]:
    """With 1 for each switch, whatever it is set to."""
    return {name: "1" if is_switch(name) else value for name, value in variables.items()}


def is_mistaken_for_off(name: str, value: str) -> bool:
    """Whether a switch has a value that people give it in the belief that it is then off."""
    return is_switch(name) and value.strip().lower() in ("0", "", "false", "off", "no")


def is_size(name: str) -> bool:
    return name in VARIABLES and not is_switch(name)


def is_diagnostic(name: str) -> bool:
    """Whether a variable of ggml's chooses a device or prints more, and leaves the work as it is."""
    return re.search("VISIBLE_DEVICES|LOGGER|DEBUG|STATS", name) is not None


def transfer_only(policy: Policy) -> bool:
    """Whether the policy is an order that no build of ggml has."""
    return MEMORY_ORDER in policy.variables


def support(policy: Policy, build: Build | None) -> Support:
    """Whether a build reads all of the policy's ggml variables. One that does not ignores them silently."""
    if transfer_only(policy):
        return "no"
    answers = {VARIABLES[name].reached_by(build) for name in policy.variables if name in VARIABLES}
    return "no" if "no" in answers else "unknown" if "unknown" in answers else "yes"
