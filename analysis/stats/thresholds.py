"""The tuned numbers of the step detector. benchmarks/detection/detection.py scores them.

Numba builds them into its cached code, so delete this folder's __pycache__ after changing one.
"""

from typing import NamedTuple


class Thresholds(NamedTuple):
    # Fitting levels. Prices are in units of log likelihood.
    rounds: int = 3  # at most, of fitting levels and then learning the noise from what is left
    least_noise: float = 0.001
    shortest_level: int = 3  # in points; the first and the last level may have one fewer
    levels_per_sigma: int = 3  # how fine the grid of levels is
    levels_tried: int = 6  # on each side of where a new one seems to lie
    step_price: float = 3.0  # of a step, plus...
    length_price: float = 1.2  # ...this times the logarithm of the series' length
    dip_length: int = 12  # a return to the old level within this many points...
    dip_price: float = 0.3  # ...costs this share of a step, since regressions get reverted
    late_price: float = 0.85  # the share for a step among the newest points, which has had no time to gather evidence
    correlation_price: float = 1.0  # a step costs more by this times the correlation, which wanders like a step
    outlier_price: float = 0.85  # the share of a step that an outlier costs at most...
    outlier_growth: float = 0.02  # ...plus this share of its loss, so that one between two levels joins the nearer
    habit_weight: float = 1.0  # of an offset that recurs, such as a second speed, beside Student's t
    widening: float = 0.1  # offsets are alike within a sigma plus this share of their size
    pruning: float = 1.5  # a level is given up once it is behind by the price of so many steps
    correlation_doubt: float = 0.5  # standard errors that are taken off the estimated correlation
    slope_doubt: float = 2.0  # a slope whose squared t is this large is halved
    clip: float = 2.5  # sigmas past which a residual tells no more about slope or correlation

    # Which edges between levels are steps. Sizes are logarithms: 0.01 is 1%.
    nearby: int = 20  # points on each side that give a step its size
    smallest_step: float = 0.019  # just under 2%, so that 2% passes
    standard_errors: float = 3.5  # by the noise near the step
    sharpness: float = 0.5  # the share of a step that must remain once the trend of each side is taken out
    beside_slope: float = 3.0  # standard errors that must remain once a slope through both levels is allowed for...
    slope_points: int = 15  # ...if each level has so many points to show a slope
    early_step: float = 0.85  # a step after n points must exceed this over n squared, since setups take time to settle
    lone_step: float = 0.405  # the newest point is a step by itself if it moves by this, a factor of 1.5


THRESHOLDS = Thresholds()
