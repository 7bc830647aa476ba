"""A build's value in a series: the median of its runs that gave a figure. Controls are never part of it.

The view `build_values` gives the same figure to queries, and a test holds the two together.
"""

from collections.abc import Iterable
from statistics import median


def build_value(figures: Iterable[float | None]) -> float | None:
    """The value of a build whose runs gave these figures, where None is a failed run. None if every run failed."""
    passed = [figure for figure in figures if figure is not None]
    return median(passed) if passed else None
