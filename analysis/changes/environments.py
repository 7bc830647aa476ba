"""How two environments differ, in words."""

import re
from collections.abc import Iterable

from ...data.model.changes import Difference
from ...data.model.record import digest
from ...data.model.runs import Environment
from ...data.model.series import USUAL_SETTINGS, Series, differing_settings

# The build prints these, so a commit can change them on a machine that is as it was.
_REPORTED_BY_BUILD = "ggml "
_LIKELIEST_FIRST = ("driver", "driver version", "memory class", "GPU libraries", "build options", "compiler", "glslc")
_DRIVERS = {"radv": "RADV", "AMD open-source driver": "AMDVLK"}
_VARIABLE = re.compile(r"_*[A-Z]+_\w+|radv_\w+")
_UNSET = "unset"


def is_recorded(environment: Environment) -> bool:
    """Whether the machine was looked at. A log's few facts cannot show that nothing changed."""
    return environment.fingerprint is not None or "driver version" in environment.facts


def _facts(environment: Environment) -> dict[str, str]:
    """A packager's revision of one version of a compiler, which stands in parentheses, is no difference."""
    facts = dict(environment.facts)
    if "compiler" in facts:
        facts["compiler"] = re.sub(r" ?\([^()]*\)(?= \d)", "", facts["compiler"])
    return facts


def epoch(environment: Environment) -> int:
    """Equal for environments that no commit could tell apart, and 0 for all that were not recorded."""
    facts = {fact: value for fact, value in _facts(environment).items() if not fact.startswith(_REPORTED_BY_BUILD)}
    return int(digest(facts)[:7], 16) + 1 if is_recorded(environment) else 0


def differences(before: Environment, after: Environment) -> list[Difference]:
    """What changed, the likeliest cause first. A fact that only one side has is unknown, not changed."""
    old, new = _facts(before), _facts(after)
    if is_recorded(before) and is_recorded(after):
        for name in filter(_VARIABLE.fullmatch, old.keys() ^ new.keys()):
            old.setdefault(name, _UNSET)
            new.setdefault(name, _UNSET)
    if before.fingerprint and after.fingerprint and before.fingerprint.gpus and not after.fingerprint.gpus:
        return [Difference("devices", before.fingerprint.gpus[0].name, "none", "no Vulkan device is left")]
    changed = sorted((fact for fact in old.keys() & new.keys() if old[fact] != new[fact]), key=_likelihood)
    # What follows from another difference is not news.
    implied = {"driver": ("driver version", "heaps"), "memory class": ("heaps",)}
    hidden = {fact for cause in changed for fact in implied.get(cause, ())}
    return [difference(fact, old[fact], new[fact]) for fact in changed if fact not in hidden]


def across_join(old: Series, new: Series) -> list[Difference]:
    """What else changed where one series took another's place."""
    found = []
    if old.device_id != new.device_id:
        before, after = (series.device_name if series.device else "no named device" for series in (old, new))
        found.append(Difference("device", before, after, f"{before} replaced by {after}"))
    elif old.driver != new.driver:
        found.append(difference("driver", old.driver or "no named driver", new.driver or "no named driver"))
    if old.backend != new.backend:
        found.append(difference("backend", old.backend or "unknown", new.backend or "unknown"))
    for name in differing_settings(old, new):
        before, after = (series.settings.get(name, USUAL_SETTINGS.get(name, _UNSET)) for series in (old, new))
        found.append(difference(name, before, after))
    return found


def of_the_machine(found: Iterable[Difference]) -> list[Difference]:
    return [difference for difference in found if not difference.fact.startswith(_REPORTED_BY_BUILD)]


def difference(fact: str, old: str, new: str) -> Difference:
    return Difference(fact, old, new, _words(fact, old, new))


def _likelihood(fact: str) -> tuple[bool, int, str]:
    rank = _LIKELIEST_FIRST.index(fact) if fact in _LIKELIEST_FIRST else len(_LIKELIEST_FIRST)
    return fact.startswith(_REPORTED_BY_BUILD), rank, fact


def _words(fact: str, old: str, new: str) -> str:
    if fact == "driver":
        return f"{_DRIVERS.get(old, old)} replaced by {_DRIVERS.get(new, new)}"
    if fact == "driver version":
        versions = [re.match(r"Mesa (\S+)", version) for version in (old, new)]
        if versions[0] and versions[1] and versions[0][1] != versions[1][1]:
            return f"Mesa {versions[0][1]} to {versions[1][1]}"
    if fact == "memory class" and "full_bar" in (old, new) and old.endswith("_bar") and new.endswith("_bar"):
        return f"resizable BAR {'on' if new == 'full_bar' else 'off'}"
    if fact == "build options":
        was, now = (set(options.replace(", ", " ").split()) for options in (old, new))
        parts = [f"{word} {' '.join(sorted(part))}" for word, part in (("was", was - now), ("now", now - was)) if part]
        return f"built with other options ({'; '.join(parts)})" if parts else "built with other options"
    if _UNSET in (old, new):
        return f"{fact} unset" if new == _UNSET else f"{fact}={new} set"
    return f"{fact} {old} to {new}"
