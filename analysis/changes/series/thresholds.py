"""The tuned numbers of this package. Sizes are logarithms, so 0.01 is 1%. A bar is a normal deviate."""

import math
from typing import NamedTuple


class Thresholds(NamedTuple):
    job_seconds: float = 3600  # runs further apart than this were not made in one job
    short_history: int = 12  # up to so many builds every gap is tried, and the step detector is not needed

    # Noise.
    wide_gap: float = 4  # sigmas: in a short history, a gap this wide is a step and no part of the noise
    few_gaps: int = 5  # with more gaps than this, at least half of them are noise
    inside_share: float = 0.5  # of the scatter inside a process, which the noise between processes is at least
    spike: float = 3  # sigmas by which one build stands apart from both neighbours...
    spike_return: float = 0.5  # ...which differ from each other by less than this share of that
    wander: float = 0.07  # the share of the variance that no number of builds averages away
    precedent: float = 0.6  # a build that strayed by this share of a step is a precedent for it
    huge_precedent: float = 0.9  # the same, for a huge step
    huge: float = math.log(2.75)  # more than a disturbed run is seen to lose

    # Listing a step.
    smallest_step: float = 0.019  # just under 2%, so that 2% passes
    settling: float = math.log(1.2)  # the most that the first builds of a long history may move unlisted
    window: int = 30  # builds on each side that give a step its size
    jump: float = 9  # sigmas: a gap this wide is tried, even if the detector fitted no level there...
    rare_jumps: int = 4  # ...unless more builds than this have strayed as far
    rare_dips: int = 2  # the same for one slow build, which counts itself
    cold_start: int = 5  # after so many builds, a slow first run is taken for an outlier
    sharpness: float = 0.3  # the share of a step that must lie in its own gap, or else it is a ramp
    bar: float = 3.1  # for a gap that nothing else points to, plus...
    bar_growth: float = 0.33  # ...this times the logarithm of the number of builds, which are all places for chance
    low_bar: float = 1.8  # for a step that the detector found, or that reruns bear out
    repeats_bar: float = 2.8  # for a step of a short history, with repeated runs on both sides
    weak: float = 0.5  # a finding with this share of its bar is kept, since its siblings may bear it out
    rare: float = 2e-3  # the chance that outliers alone give a step, at which it is listed
    recovery_errors: float = 2.5  # a drop is undone by a rise to within so many standard errors...
    recovery_share: float = 0.1  # ...or this share of it

    # Where it could lie.
    reach: int = 10  # builds to either side, at most
    reach_likelihood: float = 6  # by which the logarithm of a place's likelihood may fall short of the chosen one's
    build_weight: tuple[float, float] = (4, 8)  # the most that one build adds, in a series with strays and without

    # Listing it in a fleet.
    chance_steps: float = 0.3  # a long series of noise has this many steps, times e to the power of minus...
    chance_decay: float = 0.8  # ...this times the deviate that they reach; fitted to benchmarks/young_fleet.py
    false_steps: float = 1  # so many may be listed by chance...
    false_share: float = 0.15  # ...plus this share of the places at which steps are listed

    # Confirming it.
    ruled_out: float = 1e-6  # the chance that outliers alone give a step, at which it can be confirmed
    confirming_bar: float = 1.4  # times the bar...
    correlation_bar: float = 0.8  # ...and more by this share of the correlation, which a fit of levels understates
    plain: float = 9  # sigmas at which two runs confirm a step that has no precedent; a smaller one takes...
    fewest_runs: int = 3  # ...so many...
    outlier: float = 5  # ...and so does any in a series that has strayed by so many sigmas

    # Measuring the newest build again.
    surprise: float = 0.029  # the least drop that is worth a rerun...
    quiet: float = 0.018  # ...in a series with no more noise than this. In any other it is...
    surprise_sigmas: float = 3.2  # ...so many sigmas
    fewest_builds: int = 4  # at the old level; with fewer, only a drop that is listed gets reruns
    lasting_runs: int = 8  # after so many runs a surprise is borne out...
    lasting_sigmas: float = 2.5  # ...if it is still this large, and so more than a slow night
    slow_run: float = 0.9  # the share of that drop which a run must lose to count as slow
    second_speed: float = 0.07  # a larger drop than this, or any in a series that is not quiet, is not rerun...
    habit: float = 0.075  # ...if this share of the newest builds lost as much
    noise_window: int = 60  # the newest builds, which tell the noise of undisturbed runs
    disturbed: float = 3.2  # sigmas below the 90th percentile, from where on a build counts as disturbed
    undisturbed_margin: float = 1.3  # on the noise of the others, which is a rough estimate
    refuting: float = 0.35  # a run that loses under this share of the least surprise is fast...
    refuting_share: float = 0.3  # ...and this share of fast runs refutes it
    most_runs: int = 30  # a doubt that outlasts so many is left to later builds

    smallest_drift: float = 0.04
    drift_sigmas: float = 5  # a machine's speed wanders by a few times its noise, and means nothing by it
    drift_doubt: float = 12  # over the number of builds, the share that is added since their noise is itself uncertain
    drift_hint: float = 3  # to save time, a long history is searched only if its fitted levels span so many sigmas
    drift_builds: int = 6  # the fewest that can show it
    sure_drift: float = 1.4  # times the least drift, to be confirmed...
    sure_drift_builds: int = 10  # ...over at least so many builds

    # The ops of a profile.
    op_hint: float = 0.7  # the least score at which an op's finding is kept
    op_share: float = 0.015  # an op with less of its graph's time is not rerun for a slow result...
    op_surprise: float = 0.06  # ...and nor is one that lost less than this, since a graph has many ops to be slow
    most_ops: float = 0.6  # a graph has moved as a whole if this share of its ops have...
    fewest_ops: int = 4  # ...and at least so many

    # Policies and twins.
    twin_settings: int = 2  # in which two series can differ and still be twins
    shared_builds: int = 2  # twins that have more builds in common ran side by side
    policy_gain: float = math.log(1.1)  # the least that is worth setting a variable for
    policy_cost: float = math.log(1.05)
    pair_bar: float = 3.5
    builds_compared: int = 3

    # Failures and placement.
    failure_size: float = math.log(10)  # for ranking, a failure counts as ten times slower...
    placement_size: float = math.log(2)  # ...and a move of the model as twice
    moved_layers: float = 0.05  # the share of the layers that must move
    moved_weights: float = 0.1  # or of the weights
    moved_buffer: float = 0.5  # or by which a cache or a compute buffer must grow or shrink...
    moved_bytes: int = 64 * 2**20  # ...and by so many bytes


THRESHOLDS = Thresholds()
