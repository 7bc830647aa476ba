"""Every tuned number of a comparison of profiles. They are shares, so 0.01 is 1%, unless they name a unit."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    alpha: float = 0.02  # the chance that any op of a comparison is flagged falsely
    usual_deviation: float = 0.01  # between processes; large ops repeat to about this on an H100
    usual_dof: float = 4  # how many repeats that assumption counts for
    least_effect: float = 0.03  # smaller differences are not flagged, however certain
    least_microseconds: float = 0.3  # nor are those of less than this a call, by which a GPU's timestamps wander
    least_share: float = 0.001  # nor those of less of the graph: the smallest ops jump by a tenth between processes
    margin: float = 0.05  # "same" means shown to be within this
    lone_effect: float = 0.15  # with one run a side, a difference of this size is likely to be real
    # A kernel that moved by less of its graph's time is not named. It is half of 10% on a kernel that takes 5%, since
    # only the shapes that were flagged count.
    notable_share: float = 0.0025
    uncached_bytes: int = 64 * 2**20  # less than this can sit in the GPU's cache


THRESHOLDS = Thresholds()
