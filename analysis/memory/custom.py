"""Turn a [policies.NAME] table into a Policy that ggml will read the way its author meant."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from ...data.errors import VkwatchError
from ...data.model.runs import Policy
from ...data.text import parse_bytes
from .flags import flag_names, parse_order
from .policies import POLICIES, PROPOSALS
from .switches import MEMORY_ORDER, VARIABLES, is_mistaken_for_off, is_size

# Lower case, with or without the prefix: `suballocation_block_size`, `max_allocation_size`.
SHORT_NAMES = {
    short: name
    for name in VARIABLES
    for short in (name.lower(), name.removeprefix("GGML_VK_").lower(), name.removeprefix("GGML_VK_FORCE_").lower())
} | {"order": MEMORY_ORDER, "memory_order": MEMORY_ORDER}
_VARIABLE_TABLES = ("variables", "env", "environment")
_OTHER_KEYS = ("base", "description")


def parse_policy(name: str, table: object) -> Policy:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise VkwatchError("a policy's name is up to 100 letters, digits, dots and dashes.")
    if name.lower() in POLICIES:
        raise VkwatchError("this policy is built in. Give yours another name, so that their results stay apart.")
    if not isinstance(table, dict):
        raise VkwatchError('write a table, with lines such as suballocation_block_size = "512MiB".')
    base, built_in = str(table.get("base", "default")), POLICIES | PROPOSALS
    if base not in built_in:
        raise VkwatchError(f"base is one of {', '.join(built_in)}.")
    variables = dict(built_in[base].variables)
    for variable, value in _settings(table).items():
        try:
            text = _value(variable, value)
        except VkwatchError as error:
            raise VkwatchError(f"{variable}: {error}") from None
        if text is None:
            variables.pop(variable, None)
        else:
            variables[variable] = text
    return Policy(name, variables)


def _settings(table: Mapping[str, Any]) -> dict[str, object]:
    """What the table sets, by the variables' full names."""
    pairs: list[tuple[str, object]] = []
    for key, value in table.items():
        if key in _VARIABLE_TABLES:
            pairs += _variable_table(key, value)
        elif key.lower().replace("-", "_") in SHORT_NAMES or key.isupper():
            pairs.append((key, value))
        elif key not in _OTHER_KEYS:
            close = get_close_matches(key, [*SHORT_NAMES, *_VARIABLE_TABLES, *_OTHER_KEYS], n=1)
            hint = f"Did you mean {close[0]}?" if close else "A lower-case variable goes in `variables = {...}`."
            raise VkwatchError(f"unknown key {key}. {hint}")
    settings: dict[str, object] = {}
    for key, value in pairs:
        variable = SHORT_NAMES.get(key.lower().replace("-", "_"), key)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise VkwatchError(f"{key!r} cannot be the name of an environment variable.")
        if variable in settings:
            raise VkwatchError(f"{variable} is set twice.")
        settings[variable] = value
    return settings


def _variable_table(key: str, value: object) -> list[tuple[str, object]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list) and all(isinstance(item, str) and "=" in item for item in value):
        return [(name, text) for name, _, text in (item.partition("=") for item in value)]
    raise VkwatchError(f'{key} is a table, such as {{ RADV_PERFTEST = "nogttspill" }}.')


def _value(variable: str, value: object) -> str | None:
    """The variable's text, or None to leave it unset."""
    if variable == MEMORY_ORDER:
        entries = value if isinstance(value, list) else [value]
        texts = ("+".join(map(str, entry)) if isinstance(entry, list) else str(entry) for entry in entries)
        return " > ".join(map(flag_names, parse_order(">".join(texts))))
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise VkwatchError("the value must be text, a number, true or false.")
    if is_size(variable):
        return str(parse_bytes(str(value)))  # ggml stops at a suffix: it would read 1G as one byte
    if value is False and variable.startswith("GGML_"):
        return None
    if is_mistaken_for_off(variable, str(value)):
        raise VkwatchError(
            f"ggml turns this on whenever it is set, even to {value!r}. To have it off, leave it out, or write false "
            "without quotes in vkwatch.toml."
        )
    return str(int(value) if isinstance(value, bool) else value)
