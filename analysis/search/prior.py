"""Which commits to suspect before any run. A prior only steers a search, so it can afford to be bold."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

_BACKEND = re.compile("vulkan", re.IGNORECASE)
_PROSE = re.compile(r"\.(md|rst)$|^(docs?|\.github)/")


def suspicion(paths: Sequence[str] | None) -> float:
    """By the files that a commit changes."""
    code = [path for path in paths or () if not _PROSE.search(path)]
    if paths and not code:
        return 0.05
    return 6.0 if any(map(_BACKEND.search, code)) else 1.0


def clued(weights: Sequence[float], places: Collection[int]) -> list[float]:
    """Commits whose own text bears on the step are together twice as suspect as all the others."""
    own = sum(weights[place] for place in places)
    factor = max(1, 2 * (sum(weights) - own) / own) if own else 1
    return [weight * factor if place in places else weight for place, weight in enumerate(weights)]


def assertion_in(signature: str) -> list[str]:
    """The source text of a failure's assertion, if it has one."""
    return re.findall(r"(?:GGML_ASSERT|assert)\([^\0]+\)$", signature)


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
