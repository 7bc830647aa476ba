"""The user's own policies, from vkwatch.toml and from --policy."""

import re
from typing import Any

from ...analysis.memory.custom import parse_policy
from ...analysis.memory.policies import all_policies
from ...data.config import config_path, section
from ...data.errors import VkwatchError
from ...data.model.record import digest
from ...data.model.runs import Policy
from ...data.privacy import scrub


def custom_policies() -> dict[str, Policy]:
    policies = {}
    for name, table in section("policies", dict[str, Any]).items():
        try:
            policies[name] = parse_policy(name, table)
        except VkwatchError as error:
            raise VkwatchError(f"{config_path()}, [policies.{name}]: {error}") from None
    return policies


def inline_policy(text: str) -> Policy:
    """`[NAME:]VAR=VALUE`, with further variables after spaces or commas. Unnamed, it is named for what it sets."""
    name, _, pairs = text.partition(":") if re.match(r"[^=]*:", text) else ("", "", text)
    table = {"variables": re.split(r"[\s,]+(?=[A-Za-z_]\w*=)", pairs.strip())}
    try:
        variables = parse_policy("unnamed", table).variables
        return parse_policy(name or _name_for(pairs, variables), table)
    except VkwatchError as error:
        raise VkwatchError(f"--policy {text}: {error}") from None


def policy_with(variables: dict[str, str]) -> Policy:
    """The known policy that sets just these, or else one with the name that --policy would give it."""
    known = (policy for policy in all_policies(custom_policies()).values() if policy.variables == variables)
    pairs = " ".join(f"{name}={value}" for name, value in variables.items())
    return next(known, None) or Policy(_name_for(pairs, variables), variables)


def _name_for(pairs: str, variables: dict[str, str]) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"GGML_VK_|VKWATCH_MEMORY_|=1$", "", scrub(pairs)).lower())
    return f"{'-'.join(words)[:60]}-{digest(variables)[:4]}"
