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
    if not (a.profile.per_layer and b.profile.per_layer):
        return before / after

    # A generated token's ops are so short that the logger, which keeps them from overlapping, misses much of what a
    # layer costs. Timing a layer without the logger does not.
    whole, changed = (
        side.microseconds + (cut.whole_layers - cut.layers) * max(side.profile.per_layer or 0, 0) for side in (a, b)
    )
    # That magnifies noise. So it only chooses between two bounds: what the ops leave unexplained is paid once, or the
    # slice's whole change is paid in every layer.
    possible = after - before, scale * (b.microseconds - a.microseconds)
    change = min(max(changed - whole, min(possible)), max(possible))
    return whole / max(whole + change, b.microseconds)
