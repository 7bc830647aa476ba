"""The tuned numbers that turn findings into changes. tests/analysis/changes/test_thresholds.py shows what each does."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    """Scores are in units of the bar that a finding must reach to be believed by itself."""

    fleet_penalty: float = 0.05  # the bar rises by this share each time that the number of series grows e-fold
    supported_score: float = 0.7  # is enough beside a sure finding on its device, or where many series agree
    elsewhere_score: float = 0.85  # is enough for a repeated finding, where one at the same place is confirmed
    stray_share: float = 0.05  # of series have some finding at any one build by chance
    shared_chance: float = 2e-4  # related series are believed together if so many strays are less likely than this
    brief_builds: int = 2  # a failure that lasts no longer is brief
    flaky_times: int = 3  # a failure is flaky once one device has had it briefly so many times
    flaky_chance: float = 0.01  # it has ended once so many passes in a row would be this unlikely at its rate...
    flaky_passes: tuple[int, int] = (20, 100)  # ...though they must be at least so many, and need be no more than that
    regular_builds: int = 4  # a series can be said to stop if it has so many builds...
    regular_share: float = 0.8  # ...which are this share of its machine's...
    missed_builds: int = 3  # ...and its machine has gone on for so many
    stopped_size: float = 0.05  # what that counts for in ranking
    policy_cost_score: float = 0.4  # is enough to warn that a policy loses in a test
    spared_sigmas: float = 2  # a series counts as spared only if the change is so many times its noise
    id_slack: int = 2  # builds by which new runs can move a change without changing its id
    quoted_share: float = 0.85  # of the largest move, with which pp512 or a tg test takes the headline
    mostly_share: float = 0.8  # of a change's series under one driver, for the headline to name that driver
    uneven_share: float = 0.1  # by which the moves of one test must differ for the headline to say "up to"
    estimate_gap: float = 0.01  # between a step's two builds and its estimate, at which the estimate is given too


THRESHOLDS = Thresholds()
