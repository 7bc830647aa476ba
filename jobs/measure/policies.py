"""The user's own policies, from vkwatch.toml."""

from typing import Any

from ...analysis.memory.custom import parse_policy
from ...data.config import config_path, section
from ...data.errors import VkwatchError
from ...data.model.runs import Policy


def custom_policies() -> dict[str, Policy]:
    policies = {}
    for name, table in section("policies", dict[str, Any]).items():
        try:
            policies[name] = parse_policy(name, table)
        except VkwatchError as error:
            raise VkwatchError(f"{config_path()}, [policies.{name}]: {error}") from None
    return policies
