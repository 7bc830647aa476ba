"""The user's own policies, from vkwatch.toml and from --policy."""

import re
from typing import Any

from ...analysis.memory.custom import parse_policy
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
        words = re.findall(r"[a-z0-9]+", re.sub(r"GGML_VK_|VKWATCH_MEMORY_|=1$", "", scrub(pairs)).lower())
        return parse_policy(name or f"{'-'.join(words)[:60]}-{digest(variables)[:4]}", table)
    except VkwatchError as error:
        raise VkwatchError(f"--policy {text}: {error}") from None
