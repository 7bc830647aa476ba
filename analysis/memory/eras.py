"""The changes to ggml's allocator, and which of them a build has."""

from datetime import date, timedelta
from typing import Literal

from ...data.model.record import Record
from ...data.model.runs import Build
from .thresholds import THRESHOLDS

Support = Literal["yes", "no", "unknown"]


class Milestone(Record, frozen=True):
    """A change to ggml. Whether the builds between `lacking` and `having` have it is not known."""

    pull_request: int
    lacking: int  # the newest build known to be without it
    having: int  # the oldest build known to have it
    earliest: date  # the day that it was merged
    latest: date | None = None  # the end of a range of days, if the exact one is not known

    def reached_by(self, build: Build | None) -> Support:
        """No build means the newest known."""
        if build is None:
            return "yes"
        if build.number is not None and THRESHOLDS.least_build_number <= build.number <= self.lacking:
            return "no"
        if build.number is not None and build.number >= self.having:
            return "yes"
        if build.committed_at:
            day, slack = build.committed_at.date(), timedelta(days=1)  # time zones differ
            if day < self.earliest - slack:
                return "no"
            if day > (self.latest or self.earliest) + slack:
                return "yes"
        return "unknown"

    @property
    def since(self) -> str:
        exact = self.having == self.lacking + 1
        return f"b{self.having}" if exact else f"a build between b{self.lacking} and b{self.having}"


BAR_FIRST = Milestone(9251, 3830, 3831, date(2024, 9, 28))  # host-visible VRAM is preferred
PREFER_HOST = Milestone(11592, 4677, 4678, date(2025, 2, 10))
DEVICE_LOCAL = Milestone(15109, 6112, 6113, date(2025, 8, 7))
SYSMEM_FALLBACK = Milestone(15649, 6328, 6329, date(2025, 8, 31))
UMA_MAPPED = Milestone(22930, 9667, 9668, date(2026, 6, 16))  # host-visible memory is preferred on UMA
REBAR_DETECTION = Milestone(31658, 12170, 12171, date(2026, 8, 22), date(2026, 11, 23))
# Oldest first. An era is the time between two of these.
MILESTONES = (BAR_FIRST, PREFER_HOST, DEVICE_LOCAL, SYSMEM_FALLBACK, UMA_MAPPED, REBAR_DETECTION)
RECENT_ERAS = range(MILESTONES.index(SYSMEM_FALLBACK) + 1, len(MILESTONES) + 1)


def possible_eras(build: Build | None) -> range:
    """The eras that a build may belong to, each as the number of MILESTONES reached."""
    answers = [milestone.reached_by(build) for milestone in MILESTONES]
    oldest = max((count for count, answer in enumerate(answers, 1) if answer == "yes"), default=0)
    newest = next((count for count, answer in enumerate(answers) if answer == "no"), len(answers))
    return range(min(oldest, newest), max(oldest, newest) + 1)
