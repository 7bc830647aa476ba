"""How two environments differ, in words."""

from ..data.findings import Difference
from ..data.runs import Environment


def differences(before: Environment, after: Environment) -> list[Difference]:
    """What changed, the likeliest cause first. A fact that only one side has is unknown, not changed."""
    return [
        Difference(fact, old, new, f"{fact} {old} to {new}")
        for fact, old in before.facts.items()
        if (new := after.facts.get(fact, old)) != old
    ]
