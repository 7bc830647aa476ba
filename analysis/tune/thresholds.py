"""Every tuned number of the searches for a faster setup. Gains are logarithms, so 0.01 is 1%.

benchmarks/tuning.py scores them.
"""

from typing import NamedTuple


class Thresholds(NamedTuple):
    usual_noise: float = 0.015  # assumed until the search has repeats of its own
    usual_noise_weight: float = 2  # the degrees of freedom that this assumption counts as
    outlier: float = 0.08  # a run that is this far below the median of its setup is left out
    worthwhile: float = 0.02  # a move is dropped once it is unlikely to gain this much
    benefit_of_doubt: float = 1.0  # standard errors that are added to its gain first
    least_gain: float = 0.01  # a smaller gain is not adopted, however certain
    sure: float = 2.2  # standard errors by which its fresh runs must be ahead
    most_runs: int = 8  # of one setup in a race, or a side in the confirmation
    reference_runs: int = 6  # the leader's newest runs that others are set against
    reference_every: int = 8  # after so many runs of others it runs again, since machines drift
    new_ground: float = 0.1  # once the leader has gained this much, the moves that lost before get another try
    alpha: float = 0.025  # the chance that the confirmation passes a winner that is none
    noisy: float = 0.03  # where runs vary by more, finding nothing does not show that the start is best
    least_confirming: int = 3  # runs a side

    recovered: float = 0.75  # the share of a regression that a workaround must win back
    precision: float = 0.1  # the standard error, as a share of the regression, that it is measured to
    most_workaround_runs: int = 15
    least_passes: int = 6  # in a row, that a workaround for a failure needs

    least_devices: int = 2  # that a switch must win on, to say something of their vendor or driver


THRESHOLDS = Thresholds()
