"""The tuning of a bisection. benchmarks/bisect_score.py scores it, and test_rules.py shows what each rule is for."""


class Thresholds:
    """A sigma is the noise of one run. The gap is the difference between the two ends of the whole range."""

    # Choosing what to bisect
    trusted_runs = 3  # the fewest whose median survives an outlier
    clear_move, least_noise = 2.0, 0.01  # a figure has clearly moved by this many sigmas, each with 1% added
    runs_to_see_a_flaky_failure = 30
    first_step_back = 4  # commits; shorter steps would cost more builds than they save
    step_back_sigmas, step_back_loss = 2.5, 0.04  # an older commit is better by both, before its range is searched
    branch_share = 1 / 3  # of a merge's step, that a branch must show to be blamed in its place

    # The model of a run
    grid_levels = 40
    grid_noises = (0.55, 0.72, 0.87, 1, 1.17, 1.4, 1.9, 2.8, 4.5)  # times a rough estimate of the noise
    grid_offsets = (0, 0.25, 0.5, 1, 2.5, 6)  # likewise, for the spread of the speeds that builds have of their own
    offset_prior = (0.62, 0.14, 0.16, 0.05, 0.02, 0.01)
    outlier_inflation = 1.1  # outliers raise even a robust estimate of the noise by about this factor
    outlier_shares = (0.05, 0.005)  # of runs that are far slower, and far faster
    paired_outlier_shares = (0.06, 0.08)  # a run looks fast when the reference run beside it was disturbed
    outlier_sigmas = 8
    odd_build = 1e-9  # the chance that a build is like neither side, so that no one build can rule a step out
    pass_rates = (0.002, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.9995)  # the grid for a failure
    good_rate_prior = (0, 0.002, 0.002, 0.002, 0.002, 0.004, 0.008, 0.01, 0.02, 0.95)
    bad_rate_prior = (0.45, 0.07, 0.08, 0.09, 0.09, 0.09, 0.07, 0.05, 0.01, 0)

    # Comparing the ends
    odds = 4.0  # of a step in a range that somebody suspects
    same, different = 0.008, 0.9  # the chances of a step at which the ends are taken to be alike, or to differ
    better_sigmas = 2  # a bad end that is better by this much ends the search
    runs_of_ends_alone, runs_to_compare = 50, 160  # after the first, commits beside the ends join in
    commits_beside_ends, runs_beside_ends = 4, 8  # the most that join in, and the runs that each is expected to get

    # Choosing runs
    usual_build_cost = 10.0  # in runs
    batches = (1, 2, 4, 8, 16)  # a build is worth the runs that will follow it, not only the first
    rivals = 10  # the likeliest intervals, which a run is asked to tell apart
    least_gain, least_gain_for_failures = 0.008, 0.0005  # in nats a run. One run tells little of a rare failure
    runs_to_locate, runs_for_each_halving, times_more_for_failures = 160, 10, 5
    spare_builds, builds_for_each_halving = 20, 1.2
    broken_distance, broken_discount = 3, 0.8  # each broken commit multiplies the distance kept, and a try's worth

    # Steering by a prior. It never decides a verdict, so it can afford to be bold.
    backend_weight, prose_weight = 6.0, 0.05  # of a commit that changes the backend, or only docs; others have 1
    favoured_odds = 2  # on the commits that mention a policy's variable or the failing assertion
    stored_step_weight, stored_flat_weight = 10, 0.02  # of commits where stored results step, and where they do not
    even_share = 0.05  # of the weight is spread evenly, which bounds what a wrong prior can cost

    # Drift
    trend_z = 3.8  # high, since the test is made after every run
    reference_every, reference_share = 8, 1 / 4  # it is rerun after this many runs, or this share of all so far
    drift_sigmas, drift_share = 2.5, 1 / 4  # the reference has moved if by both; the share is of the step

    # Several steps
    further_odds, further_chance = 0.05, 0.25  # of a step beside a known one: at first, and before it is looked for
    further_share, further_size = 1 / 20, 0.03  # it must be this share of the gap, and this large or half the gap
    apart_share, apart_sigmas, apart_errors = 1 / 4, 2, 1.5  # how far a third level is from both ends
    fixed_sigmas = 4  # and `apart_share`: how far the level must rise again for a drop to count as fixed
    offset_margin, most_offset = 10, 0.1  # times the usual difference of builds, and its limit, that a step must pass

    # The verdict
    named = 0.8  # the chance that one commit must have to be named
    covered = 0.995  # the chance that the candidates have together
    shortlist, shortlist_chance = 8, 0.2  # the likeliest commits replace a longer list if they have this chance


THRESHOLDS = Thresholds()
