"""Every tuned number of a comparison. benchmarks/self_compare.py scores them, and a test holds each."""

from typing import NamedTuple

from ..profile.thresholds import THRESHOLDS as OF_PROFILES


class Thresholds(NamedTuple):
    """A deviation is the standard deviation of the logarithm of one run's figure, so 0.01 is 1%."""

    false_alarms: float = 0.05  # the promise: at most this share of whole comparisons flags any row falsely
    alpha: float = 0.025  # the level that is tested, lower because real noise is not normal
    margin: float = 0.05  # "same" means shown to be within this, unless the user gives another
    least_effect: float = 0.01  # smaller differences are not flagged, however certain
    least_deviation: float = 0.001  # runs that tie because their figures were rounded are not exact
    few_runs: int = 4  # this many, on both sides together, say little about their own noise
    inner_share: float = 0.5  # few runs, or runs in blocks, vary at least this much of what samples in a run do
    least_rounds: int = 3  # of measuring, before a row may count as settled
    patient_rounds: int = 6  # after these, a row is given up if the runs allowed are too few to settle it
    suspicion: float = 0.01  # a profile is measured again while a kernel would be named with a p below this
    lone_suspicion: float = 0.07  # after one run a side, by how much of its own time it must have moved
    early_rounds: int = 4  # so many rounds of a suspect profile go before all else
    costly_share: float = 0.005  # of its graph's time: a kernel that lost less does not make B worse

    # With nothing better to go by, a run may be off by this factor and by this many deviations more.
    # A machine's first process has been seen 2.8 times slower than its later ones, with samples that agreed to 1%.
    worst_factor: float = 3.0
    worst_deviations: float = 5.0

    history_runs: int = 31  # the runs of nearby builds that stand in for repeats
    least_history: int = 14  # with fewer, they are not used
    least_history_deviation: float = 0.01  # a quiet month does not promise a quiet night
    history_trust: float = 0.25  # the share of its degrees of freedom that counts, since real histories have outliers
    spikes: float = 0.01  # a lone run is a spike of over x deviations with a probability of about spikes / x
    least_alike: int = 3  # it is no spike if this many nearby runs, itself included, are at its level

    few_turns: float = 0.5  # sides that change places at most this often for each run were not measured in turn
    # A steady drift puts two successive sets of runs up to the square root of 12 deviations apart.
    drift_deviations: float = 3.5
    busy_factor: float = 30.0  # a software device shares the CPU, and other programs have slowed one 27 times

    # Unproven differences of this size, and of this many deviations, are still worth a "likely" or a "may win".
    hint: float = 0.1
    hint_deviations: float = 3.0
    moved_memory: float = 0.1  # a buffer's size must change by this share to be mentioned
    bandwidth_match: float = 1.25  # generation skips the embeddings and does other work too, so no match is exact
    uncached_bytes: int = OF_PROFILES.uncached_bytes


THRESHOLDS = Thresholds()
