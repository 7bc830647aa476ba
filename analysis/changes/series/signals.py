"""The former names of `findings`, until grouping has moved."""

from .findings import Control, Mark, Summary
from .findings import Finding as Clue

__all__ = ["Clue", "Control", "Mark", "Summary"]
