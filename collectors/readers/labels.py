"""The words that people put on a column or above a table, and the builds and policies that they name."""

import re
from collections.abc import Mapping

from ...analysis.memory.policies import POLICIES
from ...analysis.memory.switches import VARIABLES
from ...data.model.runs import Build, Policy
from ..backends.perf_logger import VARIABLE as PERF_LOGGER
from ..backends.vulkan import SWITCH_PREFIX

_BASELINE = r"before|master|main|mainline|upstream|baseline|base|default|vanilla|stock|original|unpatched|actual code"
_BY_AGE = r"after|old|new|good|bad|current|previous|latest"
_PATCHED = r"patch|patched|pr|pull request|branch|fix|fixed|revert|reverted|fork|modified"
_WORD = re.compile(rf"(?<![\w/.-])(?:{_BASELINE}|{_BY_AGE}|{_PATCHED})(?![\w/=]|\.\w)", re.IGNORECASE)
_NEGATED = re.compile(r"\b(?:without|w/o|no|not|unset|before)\b", re.IGNORECASE)
_BUILD = re.compile(
    r"(?<![\w.-])(?:b(\d{3,6})|(?i:build|^(?:llama\.cpp )?version):? #?(\d{4,6})"
    r"|((?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}))(?![\w-]|\.\w)"
)
_ASSIGNMENT = re.compile(rf"\b({SWITCH_PREFIX}[A-Z0-9_]{{1,60}}) ?= ?[\"']?([\w.,-]{{0,40}})")
# These choose a device or print more, and leave the work as it is.
_NOT_POLICY = re.compile("VISIBLE_DEVICES|LOGGER")
_SWITCHES = {name for name, variable in VARIABLES.items() if variable.kind == "switch"}


def tidy_label(text: str) -> str | None:
    """Without the markup and punctuation around it. `Before` is `before`, so that it is easy to type."""
    label = " ".join(re.sub(r"[*`]|\(\s*\)|\[\s*\]", " ", text).split()).strip("#=_-–—:;,.<>| ")
    if re.fullmatch(r"\([^()]*\)|\[[^][]*\]", label):
        label = label[1:-1].strip()
    return (label.lower() if label.isalpha() and len(label) > 2 and _WORD.fullmatch(label) else label[:80]) or None


def is_label(text: str) -> bool:
    """Whether these words plainly say which build or policy was measured."""
    return bool(_WORD.search(text) or _BUILD.search(text) or named_policy(text))


def is_baseline(label: str) -> bool:
    return re.search(rf"\b(?:{_BASELINE}|without|w/o)\b", label, re.IGNORECASE) is not None


def is_patched(label: str) -> bool:
    """Whether the code was changed, whatever build it reports."""
    return re.search(rf"\b(?:{_PATCHED})\b", label, re.IGNORECASE) is not None and not is_baseline(label)


def named_build(text: str) -> Build | None:
    """The one release or commit that a text names."""
    found = _BUILD.findall(text)
    numbers = {int(tag or number) for tag, number, _ in found if tag or number}
    commits = {commit for _, _, commit in found if commit}
    if len(numbers) > 1 or len(commits) > 1 or not (numbers or commits):
        return None
    return Build(commit=next(iter(commits), None), number=next(iter(numbers), None))


def named_policy(label: str, known: Mapping[str, Policy] = POLICIES) -> Policy | None:
    """The policy that a label names, by its name or by its variable."""
    words = "_" + "_".join(re.findall(r"[A-Z0-9]+", label.upper())) + "_"
    variables = assigned_variables(label)
    named = []
    for policy in known.values():
        spellings = [re.sub(r"\W", "_", policy.name.upper())]
        if len(policy.variables) == 1:
            spellings += [name.removeprefix(SWITCH_PREFIX) for name in policy.variables if name in _SWITCHES]
        if policy.variables and any(f"_{spelling}_" in words for spelling in spellings):
            named.append(policy)
    if (variables or named) and _NEGATED.search(label):
        return POLICIES["default"]
    return policy_of(variables, known) if variables else named[0] if len(named) == 1 else None


def assigned_variables(text: str, with_logger: bool = False) -> dict[str, str]:
    """A switch is on whatever it is set to, so it is always written as 1."""
    found = _ASSIGNMENT.findall(text) if SWITCH_PREFIX in text else []
    kept = (pair for pair in found if not _NOT_POLICY.search(pair[0]) or (with_logger and pair[0] == PERF_LOGGER))
    return {name: "1" if name in _SWITCHES else value for name, value in kept}


def policy_of(variables: Mapping[str, str], known: Mapping[str, Policy]) -> Policy:
    spelled = " ".join(f"{name}={value}" for name, value in sorted(variables.items()))[:500]
    return next((p for p in known.values() if p.variables == variables), None) or Policy(spelled, dict(variables))
