"""What a change that was measured on a slice would do to the whole model. benchmarks/projection.py scores it.

A graph's time is a part that each layer adds, and a part that is paid once, such as copying the inputs. A slice has all
of the second and little of the first, so its own change in speed can be far from the model's.
"""

from typing import NamedTuple

from ...data.model.profiles import Profile
from ...data.model.runs import Slice


class Timed(NamedTuple):
    """A graph of a slice, with and without the logger."""

    profile: Profile
    microseconds: float


def projected_speedup(cut: Slice, a: Timed, b: Timed) -> float:
    """B's speed over A's on the whole model."""
    scale = cut.whole_layers / cut.layers
    # The ops recur in every further layer, and the time outside them is paid once.
    before, after = (side.microseconds + (scale - 1) * side.profile.microseconds for side in (a, b))
    if not (a.profile.one_layer and b.profile.one_layer and cut.layers > 1):
        return before / after

    # A generated token's ops are so short that the logger, which keeps them from overlapping, misses much of what a
    # layer costs. The line through a slice of one layer and this one does not.
    def extrapolated(side: Timed) -> float:
        one_layer = side.profile.one_layer or 0
        per_layer = max(side.microseconds - one_layer, 0) / (cut.layers - 1)
        return side.microseconds + (cut.whole_layers - cut.layers) * per_layer

    # That line magnifies noise. So it only chooses between two bounds: what the ops leave unexplained is paid once,
    # or the slice's whole change is paid in every layer.
    possible = after - before, scale * (b.microseconds - a.microseconds)
    change = min(max(extrapolated(b) - extrapolated(a), min(possible)), max(possible))
    whole = extrapolated(a)
    return whole / max(whole + change, b.microseconds)
