"""Match the ops of two graphs, so that each match does the same work on both sides.

Builds name ops differently: the logger has gained detail over time, and a fusion renames one op and removes others.
"""

from collections.abc import Hashable
from math import isclose
from typing import NamedTuple

from ...data.model.profiles import OpTiming, Profile
from ...data.model.series import grouped
from .names import parse_op

REGROUPED = "renamed or fused ops"


class Match(NamedTuple):
    name: str
    a: list[OpTiming]
    b: list[OpTiming]


def match_ops(a: Profile, b: Profile) -> list[Match]:
    """Every op of both sides is in exactly one match. Those that nothing pairs are set against each other as one."""
    left_a, left_b, matches = dict(a.ops), dict(b.ops), []
    for key in (_whole_name, _type_and_shape, _shape, _operation):
        groups_b = grouped(left_b, key)
        for label, names_a in grouped(left_a, key).items():
            names_b = groups_b.get(label, [])
            if isclose(_calls(left_a, names_a), _calls(left_b, names_b)) and _same_types(names_a, names_b):
                name = _shared_name(names_a, names_b)
                matches.append(Match(name, [left_a.pop(n) for n in names_a], [left_b.pop(n) for n in names_b]))
    if left_a or left_b:
        matches.append(Match(REGROUPED, list(left_a.values()), list(left_b.values())))
    return matches


def _whole_name(name: str) -> Hashable:
    return name


def _type_and_shape(name: str) -> Hashable:
    return _shape(name), parse_op(name).weights


def _shape(name: str) -> Hashable:
    """A product's n and batch have changed their meaning between builds, but not m and k."""
    sizes = parse_op(name).sizes
    return _operation(name), sizes.get("m"), sizes.get("k")


def _operation(name: str) -> Hashable:
    """The logger has also moved the line between a matrix and a vector."""
    parsed = parse_op(name)
    return parsed.fusion, parsed.op.removesuffix("_VEC")


def _calls(ops: dict[str, OpTiming], names: list[str]) -> float:
    return sum(ops[name].calls for name in names)


def _same_types(names_a: list[str], names_b: list[str]) -> bool:
    """Or one side does not say."""
    types_a, types_b = ({parse_op(name).weights for name in names} for names in (names_a, names_b))
    return types_a == types_b or None in types_a | types_b


def _shared_name(names_a: list[str], names_b: list[str]) -> str:
    """The name of the side that says it in one, or else that of the operation."""
    single = [names[0] for names in (names_b, names_a) if len(names) == 1]
    return single[0] if single else parse_op(names_b[0]).op
