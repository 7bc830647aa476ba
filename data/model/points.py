"""Runs' measurements as one array, which is the form that analysis reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .runs import Failure

# One run's measurement of one series.
POINT = np.dtype(
    [
        ("series", "i4"),
        ("build", "i4"),
        ("position", "i4"),  # on the mainline, or -1
        ("environment", "i4"),
        ("run", "i4"),
        ("scatter", "f4"),  # of the samples inside the process, as a share of the value; 0 where unknown
        ("time", "f8"),  # in seconds; 0 where unknown
        ("value", "f8"),  # NaN where the run failed
        ("fault", "u4"),  # equal for failures with one signature
        ("job", "u2"),  # equal for runs of one job or one file
        ("confirm", "?"),
        ("control", "?"),
        ("bisect", "?"),
        ("simulated", "?"),
    ],
    align=True,
)
Points = NDArray[np.void]
Visit = tuple[int, int, int, float]  # the build, environment, key and time of a machine's last run of a build


class RunDetails(NamedTuple):
    failure: Failure | None
    variables: dict[str, str]
