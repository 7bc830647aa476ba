"""The tuning of a bisection. benchmarks/bisect_score.py scores it, and test_rules.py shows what each rule is for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """A sigma is the noise of one run. The gap is the difference between the two ends of the whole range."""

    # The model of a run
    trusted_runs: int = 3  # the fewest whose median survives an outlier
    grid_levels: int = 40
    grid_noises: tuple[float, ...] = (0.55, 0.72, 0.87, 1, 1.17, 1.4, 1.9, 2.8, 4.5)  # times a rough estimate
    grid_offsets: tuple[float, ...] = (0, 0.25, 0.5, 1, 2.5, 6)  # likewise: the spread of the builds' own speeds
    offset_prior: tuple[float, ...] = (0.62, 0.14, 0.16, 0.05, 0.02, 0.01)
    outlier_inflation: float = 1.1  # outliers raise even a robust estimate of the noise by about this factor
    outlier_shares: tuple[float, float] = (0.05, 0.005)  # of runs that are far slower, and far faster
    paired_outlier_shares: tuple[float, float] = (0.06, 0.08)  # a run looks fast beside a disturbed reference run
    outlier_sigmas: float = 8
    pass_rates: tuple[float, ...] = (0.002, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.9995)  # the grid for a failure
    good_rate_prior: tuple[float, ...] = (0, 0.002, 0.002, 0.002, 0.002, 0.004, 0.008, 0.01, 0.02, 0.95)
    bad_rate_prior: tuple[float, ...] = (0.45, 0.07, 0.08, 0.09, 0.09, 0.09, 0.07, 0.05, 0.01, 0)

    # Two speeds
    slow_shares: tuple[float, ...] = (0.15, 0.3, 0.45, 0.6, 0.75)  # the grid for the share of runs in the slower group
    gap_sigmas: float = 4.5  # groups that are closer act as one with more noise
    one_speed_odds: float = 20  # which two speeds must overcome, since their gap is fitted to the same runs
    rounds_in_doubt: int = 2  # further rounds of ABBA, where the step could be the gap between two speeds
    runs_to_pair: int = 24  # of each commit, from which the gap is guessed

    # Comparing the ends
    odds: float = 4  # of a step in a range that somebody suspects
    odds_of_a_commit: float = 0.1  # the most that each commit adds to them, where a difference has to be proved
    same: float = 0.008  # the chance of a step at which the ends are taken to be alike
    different: float = 0.9  # and at which they are taken to differ
    better_sigmas: float = 2  # a bad end that is better by this much ends the search
    runs_to_compare: int = 160
    runs_of_ends_alone: int = 50  # after these, commits beside the ends join in
    commits_beside_ends: int = 4  # the most that do

    # Locating the step
    usual_build_cost: float = 10  # in runs
    batches: tuple[int, ...] = (1, 2, 4, 8, 16)  # a build is worth the runs that will follow it, not only the first
    rivals: int = 10  # the likeliest intervals, which a run is asked to tell apart
    least_gain: float = 0.008  # in nats a run, below which the search ends
    least_gain_for_failures: float = 0.0005  # one run tells little of a rare failure
    runs_to_locate: int = 160  # and the cost of a build for each that `git bisect` would need
    times_more_for_failures: int = 5
    spare_builds: int = 21  # beyond those that `git bisect` would need
    stride_share: float = 0.29  # of the way to the good end: the most that one bad run may add to the bad side
    halving_share: float = 0.3  # of the range, within which of the good end it is halved after all
    least_stride: int = 32  # commits
    runs_to_prove: int = 80  # that a located step is one, and not the builds' own speeds
    broken_distance: int = 3  # each broken commit multiplies the distance that is kept from them
    broken_discount: float = 0.8  # and the chance that a commit between two of them builds

    # Steering by a prior, which never decides a verdict
    backend_weight: float = 6  # of a commit that changes the backend, where others have 1
    prose_weight: float = 0.05  # of one that changes only docs
    favoured_odds: float = 2  # on the commits that mention a policy's variable or the failing assertion
    stored_step_weight: float = 10  # of the commits over which stored results show the step
    stored_flat_weight: float = 0.02  # of those over which they do not
    even_share: float = 0.05  # of the weight is spread evenly, which bounds what a wrong prior can cost

    # Drift
    trend_z: float = 3.8  # high, since the test is made after every run
    reference_every: int = 12  # runs, or a quarter of all so far
    drift_runs: int = 10  # in a row
    drift_sigmas: float = 2.5  # the reference has moved if by this much, and by `clear_share` of the step

    # Several steps
    clear_share: float = 1 / 4  # of the gap, by which two levels clearly differ
    clear_sigmas: float = 4  # and likewise
    further_odds: float = 0.05  # of a step beside one that was found
    further_chance: float = 0.25  # that it must reach before it is looked for
    further_share: float = 1 / 20  # of the gap, that it must be
    further_size: float = 0.03  # that it must be too, or else half the gap
    offset_margin: float = 10  # and this many times the usual difference between neighbouring builds

    # The verdict
    named: float = 0.8  # the chance that one commit must have to be named
    covered: float = 0.995  # the chance that the candidates have together
    shortlist: int = 8  # this many of the likeliest commits replace a longer list
    shortlist_chance: float = 0.2  # if they have this chance


THRESHOLDS = Thresholds()
