"""The kinds of array, and many short ranges of one as the rows of a table, so that NumPy can work on all at once."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


def windows(values: Floats, starts: Indices, ends: Indices) -> Floats:
    """A row for each `values[start:end]`, padded with NaN."""
    index = starts[:, None] + np.arange((ends - starts).max(initial=1))
    return np.where(index < ends[:, None], values.take(index, mode="clip"), np.nan)


def row_quantiles(table: Floats, share: float) -> Floats:
    """As `np.nanquantile` gives them, which loops over the rows in Python."""
    ordered, rows = np.sort(table), np.arange(len(table))
    rank = share * np.maximum(np.count_nonzero(~np.isnan(table), axis=1) - 1, 0)
    below, above = ordered[rows, np.floor(rank).astype(int)], ordered[rows, np.ceil(rank).astype(int)]
    return below + (above - below) * (rank % 1)


def sorted_medians(values: Floats, starts: Indices, lengths: Indices) -> Floats:
    """The median of each of these stretches, which are sorted within themselves."""
    return (values[starts + (lengths - 1) // 2] + values[starts + lengths // 2]) / 2
