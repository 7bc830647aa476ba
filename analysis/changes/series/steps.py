"""Where speed steps, and how surely. All the candidates of a batch of series are weighed at once, as arrays.

A step faces two tests. Student's t test asks whether it stands out from the noise. A sign test asks whether the runs
on either side could all be outliers, given how often the series has strayed as far (Dixon and Mood, 1946).
"""

import numpy as np

from ...stats.arrays import Flags, Floats, Indices, row_quantiles, windows
from ...stats.noise import FLOOR, normal_deviate
from ...stats.thresholds import THRESHOLDS as DETECTOR
from .findings import NO_CEILING
from .histories import Histories
from .reruns import Reruns
from .scatter import Scatter
from .thresholds import THRESHOLDS

# The builds [at, end) differ from the builds [start, at).
STEP = np.dtype(
    [
        *((name, np.intp) for name in ("start", "at", "end")),
        *((name, float) for name in ("level", "size", "error", "bar", "ceiling", "score")),  # `level` is the old one
        ("is_significant", bool),  # enough to be confirmed
        ("solid_before", bool),  # that side cannot be a run of outliers
        ("solid_after", bool),
    ]
)
Steps = np.ndarray


class Search:
    def __init__(self, histories: Histories, scatter: Scatter) -> None:
        self.histories, self.scatter = histories, scatter
        self._without_spikes = np.where(scatter.is_spike, np.nan, histories.scaled)
        self._share_sums = np.append(0, scatter.shares.cumsum())
        self._is_detected = scatter.is_detected & ~scatter.is_spike
        self._is_detected |= np.roll(scatter.is_detected & scatter.is_spike, 1)

    def steps(self) -> Steps:
        """Oldest first: those that stand, and the weak ones that were dropped on the way.

        This is backward elimination. Each round drops the weakest candidate of every series that has a doubtful one,
        and so gives its neighbours more builds.
        """
        histories, scatter, found = self.histories, self.scatter, [np.zeros(0, STEP)]
        candidates = self._candidates()
        while len(candidates):
            steps = self._weigh(*self._sides(candidates, candidates))
            series, doubtful = histories.series[candidates], np.flatnonzero(steps["score"] < 1)
            strength = np.where(steps["score"] > 0, abs(steps["size"]) / steps["error"], 0)
            # A step that was detected or measured again goes last, or a neighbour that is slow by chance would take it.
            is_known = (histories.was_rerun | self._is_detected)[candidates] & scatter.is_long[series]
            doubtful = doubtful[np.lexsort((strength[doubtful], is_known[doubtful], series[doubtful]))]
            unfinished, firsts = np.unique(series[doubtful], return_index=True)
            leaves = ~np.isin(series, unfinished)
            found.append(_with_stairs(steps[leaves]))
            weakest = doubtful[firsts]
            found.append(steps[weakest][steps["score"][weakest] >= THRESHOLDS.weak])
            leaves[weakest] = True
            candidates = candidates[~leaves]
        steps = np.concatenate(found)
        return steps[steps["at"].argsort()]

    def dips(self, cuts: Indices) -> Steps:
        """Single builds that stand apart from both neighbours, unless the series makes a habit of it."""
        histories, scatter = self.histories, self.scatter
        at = np.flatnonzero(scatter.is_spike)
        like_it = scatter.count_strays(histories.series[at], scatter.gaps[at] * THRESHOLDS.precedent)
        # One fast build is of no use to anyone, unless it was measured again and is truly lost.
        at = at[histories.was_rerun[at] | ((scatter.gaps[at] < 0) & (like_it <= THRESHOLDS.rare_dips))]
        start, _, _ = self._sides(at, cuts)
        dips = self._weigh(start, at, at + 1)
        return dips[dips["score"] >= THRESHOLDS.weak]

    def surprises(self, cuts: Indices) -> Flags:
        """For each series, whether its newest build is slow enough to be worth another run."""
        newest = self.histories.ends - 1
        start, _, _ = self._sides(np.maximum(newest - 1, self.histories.starts), cuts)
        return Reruns(self.histories, self.scatter, start, newest).are_wanted()

    def reaches(self, steps: Steps) -> tuple[Indices, Indices]:
        """The earliest and the latest build at which each step could lie: a likelihood interval (Siegmund, 1988)."""
        at, size, series = steps["at"], steps["size"], self.histories.series[steps["at"]]
        first, last = np.maximum(steps["start"], at - THRESHOLDS.reach), np.minimum(steps["end"], at + THRESHOLDS.reach)
        distances = (steps["level"] + size / 2)[:, None] - windows(self.histories.scaled, first, last - 1)
        # One build counts for no more than an outlier is rare.
        most = np.where(
            self.scatter.count_strays(series, -abs(size) * THRESHOLDS.precedent) > 0, *THRESHOLDS.build_weight
        )[:, None]
        likelihoods = np.clip(distances * (size / self.scatter.sigmas[series] ** 2)[:, None], -most, most).cumsum(1)
        is_likely = (
            likelihoods >= np.take_along_axis(likelihoods, (at - first - 1)[:, None], 1) - THRESHOLDS.reach_likelihood
        )
        return first + 1 + is_likely.argmax(1), first + is_likely.shape[1] - is_likely[:, ::-1].argmax(1)

    def _candidates(self) -> Indices:
        """Every gap of a short history. Of a long one: the detector's steps, the newest builds and rare jumps."""
        histories, scatter = self.histories, self.scatter
        is_candidate = self._is_detected | ~scatter.is_long[histories.series]
        is_candidate[histories.ends - 1] = True
        is_candidate[np.maximum(histories.ends - 2, 0)] = True
        is_jump = abs(scatter.gaps) > THRESHOLDS.jump * scatter.sigmas[histories.series]
        jumps = np.flatnonzero(is_jump & ~np.roll(scatter.is_spike, 1))
        like_it = scatter.count_strays(histories.series[jumps], -abs(scatter.gaps[jumps]) * THRESHOLDS.precedent)
        is_candidate[jumps[like_it <= THRESHOLDS.rare_jumps]] = True
        return np.flatnonzero(is_candidate & ~histories.is_first & ~scatter.is_spike)

    def _sides(self, at: Indices, cuts: Indices) -> tuple[Indices, Indices, Indices]:
        """Each of these builds, between the nearest cuts or ends of its series."""
        histories = self.histories
        series, cuts = histories.series[at], np.concatenate(([0], cuts, [len(histories)]))
        start = np.maximum(cuts[np.maximum(np.searchsorted(cuts, at) - 1, 0)], histories.starts[series])
        return start, at, np.minimum(cuts[np.searchsorted(cuts, at, "right")], histories.ends[series])

    def _weigh(self, start: Indices, at: Indices, end: Indices) -> Steps:
        histories, scatter, series = self.histories, self.scatter, self.histories.series[at]
        first, last = np.maximum(start, at - THRESHOLDS.window), np.minimum(end, at + THRESHOLDS.window)
        level, error = self._median(first, at), np.sqrt(self._variance(first, at) + self._variance(at, last))

        # A drop that outlasts its reruns is measured from the undisturbed runs, and needs no other test.
        rerun = np.flatnonzero(histories.was_rerun[at] & (histories.runs[at] >= THRESHOLDS.lasting_runs))
        is_borne_out = np.zeros(len(at), bool)
        reruns = Reruns(histories, scatter, start[rerun], at[rerun])
        is_borne_out[rerun] = lasts = reruns.bear_out()
        level[is_borne_out] = reruns.level[lasts]
        error[is_borne_out] *= np.maximum(reruns.sigmas[lasts], FLOOR) / scatter.sigmas[series[is_borne_out]]

        size = self._median(at, last) - level
        is_borne_out &= size < 0
        deviate = normal_deviate(size / error / scatter.sigmas[series], scatter.dofs[series])
        bar = THRESHOLDS.bar + THRESHOLDS.bar_growth * np.log(histories.lengths[series])

        # One run is all the baseline that a short history may have. Amid a long one, two in a row can be outliers.
        is_lenient = ~scatter.is_long[series] | (abs(size) >= THRESHOLDS.huge)
        fewest_before = np.where(is_lenient, 1, THRESHOLDS.fewest_runs)
        fewest_after = np.where(is_lenient | (end == histories.ends[series]), 2, THRESHOLDS.fewest_runs)
        ceiling_before, solid_before = self._sign_test(first, at, level + size / 2, -size, fewest_before)
        ceiling_after, solid_after = self._sign_test(at, last, level + size / 2, size, fewest_after)
        # The detector has weighed a step against the series' outliers and slope already.
        is_detected = self._is_detected[at] & (end - at > 1) & (at - start > 1)
        previous = np.where(scatter.is_spike[at - 1], at - 2, at - 1)
        is_sharp = (histories.scaled[at] - histories.scaled[previous]) * size >= THRESHOLDS.sharpness * size**2
        ceiling = np.where(is_detected | is_borne_out, NO_CEILING, np.minimum(ceiling_before, ceiling_after) * is_sharp)

        # Builds alone must pass a high bar, since a series wanders and the detector has picked the best of all places.
        has_repeats = ~scatter.is_long[series] & (histories.runs[at] > 1) & (histories.runs[previous] > 1)
        caution = 1 + THRESHOLDS.correlation_bar * scatter.correlations[series]
        is_significant = is_borne_out | (deviate >= bar * THRESHOLDS.confirming_bar * caution)
        is_significant |= ~scatter.is_long[series] & (~has_repeats | (deviate >= bar))
        bar = np.where(has_repeats & ~is_significant, THRESHOLDS.repeats_bar, bar)
        bar = np.where(is_detected | is_borne_out, THRESHOLDS.low_bar, bar)
        solid_before, solid_after = solid_before | is_borne_out, solid_after | is_borne_out
        # A new setup takes a few builds to settle. By the time that a history is long, that is no news.
        settling = np.minimum(DETECTOR.early_step / (at - histories.starts[series]) ** 2, THRESHOLDS.settling)
        can_settle = scatter.is_long[series] & ~histories.was_rerun[at]
        least = np.maximum(THRESHOLDS.smallest_step, np.where(can_settle, settling, 0))
        score = np.where(abs(size) >= least, np.minimum(deviate / bar, ceiling), 0)
        columns = start, at, end, level, size, error, bar, ceiling, score, is_significant, solid_before, solid_after
        return np.rec.fromarrays(columns, dtype=STEP).view(np.ndarray)

    def _sign_test(
        self, first: Indices, last: Indices, middle: Floats, size: Floats, fewest: Indices
    ) -> tuple[Floats, Flags]:
        """Could the builds on one side of a step be outliers? The highest score that allows, and if it is ruled out."""
        histories, scatter, series = self.histories, self.scatter, self.histories.series[first]
        agreeing, is_huge = self._agreeing(first, last, middle, size), abs(size) >= THRESHOLDS.huge
        distance = abs(size) * np.where(is_huge, THRESHOLDS.huge_precedent, THRESHOLDS.precedent)
        # These builds are no precedent for themselves, and nor is a neighbour on the way to them.
        near = np.maximum(first - 1, histories.starts[series]), np.minimum(last + 1, histories.ends[series])
        own = windows(scatter.residuals, *near) * np.sign(size)[:, None]

        def strays_beyond(distance: Floats) -> Indices:
            elsewhere = scatter.count_strays(series, np.copysign(distance, size)) - (own > distance[:, None]).sum(1)
            return np.maximum(elsewhere, 0)

        precedents = strays_beyond(distance)
        length = histories.lengths[series]
        chance = np.clip((precedents / length) ** agreeing, 1e-30, 1)
        ceiling = np.where(is_huge & (agreeing > 0), NO_CEILING, np.log(chance) / np.log(THRESHOLDS.rare))

        # To confirm, allow for a precedent that has not been seen yet: Laplace's rule of succession.
        is_solid = ((precedents + scatter.is_long[series]) / length) ** agreeing <= THRESHOLDS.ruled_out
        plain = THRESHOLDS.plain * scatter.sigmas[series]
        has_outliers = scatter.is_long[series] & (strays_beyond(THRESHOLDS.outlier * scatter.sigmas[series]) > 0)
        is_plain = (precedents == 0) & (is_huge | ((abs(size) > plain) & ~has_outliers))
        is_solid = np.where(is_plain, agreeing >= fewest, is_solid & (agreeing >= THRESHOLDS.fewest_runs))
        return np.minimum(ceiling, NO_CEILING), is_solid

    def _agreeing(self, first: Indices, last: Indices, middle: Floats, size: Floats) -> Indices:
        """The runs of these builds that lie past the middle of a step, less those that do not."""
        edges = self.histories.edges
        counts = edges[last] - edges[first]
        step = np.repeat(np.arange(len(first)), counts)
        runs = np.arange(len(step)) + np.repeat(edges[last] - counts.cumsum(), counts)
        is_past = (self.histories.scaled_runs[runs] - middle[step]) * size[step] > 0
        return np.maximum(2 * np.bincount(step[is_past], minlength=len(first)) - counts, 0)

    def _median(self, first: Indices, last: Indices) -> Floats:
        """Of these builds, less the spikes among them."""
        medians = row_quantiles(windows(self._without_spikes, first, last), 0.5)
        return np.where(np.isnan(medians), self.histories.scaled[first], medians)

    def _variance(self, first: Indices, last: Indices) -> Floats:
        """Of that median, in units of one run's. Correlated builds count as fewer (Bayley and Hammersley, 1946)."""
        count, correlation = last - first, self.scatter.correlations[self.histories.series[first]]
        effective_count = count * (1 - correlation) / (1 + correlation)
        share = (self._share_sums[last] - self._share_sums[first]) / count
        return share * np.minimum(1, THRESHOLDS.wander + 1.1 / effective_count)


def _with_stairs(steps: Steps) -> Steps:
    """A build between two steps that go the same way is no outlier, since the builds beyond it do not come back."""
    is_stair = (steps["end"][:-1] == steps["at"][1:]) & (steps["size"][:-1] * steps["size"][1:] > 0)
    steps["solid_after"][:-1] |= is_stair
    steps["solid_before"][1:] |= is_stair
    return steps
