"""Which commits to suspect before any run. A prior only steers a search, so it can afford to be bold."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

_BACKEND = re.compile("vulkan", re.IGNORECASE)
_PROSE = re.compile(r"\.(md|rst)$|^(docs?|\.github)/")


def suspicion(paths: Sequence[str] | None) -> float:
    """By the files that a commit changes."""
    code = [path for path in paths or () if not _PROSE.search(path)]
    if paths and not code:
        return 0.05
    return 6.0 if any(map(_BACKEND.search, code)) else 1.0


def hinted(weights: Sequence[float], levels: Mapping[int, float], ratio: float) -> list[float]:
    """Weights in the light of stored levels, by place, where the step sought multiplies the level by `ratio`.

    Only steps between stored neighbours count, so levels from another toolchain serve as well as any.
    """
    weights = list(weights)
    for first, last in pairwise(sorted(levels)):
        moved = levels[last] - levels[first]
        expected = (levels[first] or levels[last]) * (ratio - 1)
        share = min(max(moved / expected, 0), 1) if expected else 0
        for place in range(first + 1, last + 1):
            weights[place] *= 0.02 + len(weights) / (last - first) * 10 * share**4
    return weights
