"""Where the runs so far put a single step, and whether there is one at all."""

from collections.abc import Mapping
from statistics import median

import numpy as np

from .models import Array, Model

_RIVALS = 10  # gaps that a run is asked to tell apart


class Belief:
    """Commits between two measured neighbours are alike to the runs, so the unit is the gap, however long."""

    def __init__(self, readings: Mapping[int, tuple[float, ...]], model: Model, odds: float) -> None:
        """`odds` are those of a step before any run."""
        self.model = model
        self.commits = sorted(readings)
        self.runs = np.array([len(readings[commit]) for commit in self.commits], dtype=float)
        likelihoods = [model.likelihood(readings[commit]) for commit in self.commits]
        upto, onward = _products([model.prior * likelihoods[0], *likelihoods[1:]]), _products(likelihoods[::-1])[::-1]
        fallen = upto[:-1] @ model.drops
        evidence = np.einsum("gnol,gnol->gno", fallen, onward[1:]) + 1e-300

        self._evidence = evidence.sum(axis=(1, 2))
        sizes = np.diff(self.commits) / (self.commits[-1] - self.commits[0])
        self.gaps = self.weigh(sizes)
        step = odds * (self._evidence @ sizes)
        self.exists = float(step / (step + upto[-1].sum()))
        # A few builds cannot tell a step from their own offsets, but they can show that there is something to explain.
        even_step = odds * (evidence[:, :, 0].sum(axis=1) @ sizes)
        self.differ = max(self.exists, float(even_step / (even_step + upto[-1][:, 0].sum())))

        unknowns = np.einsum("g,gno->no", sizes, evidence)
        unknowns /= unknowns.sum()
        self.noise = float(unknowns.sum(axis=1) @ model.noises)
        self._offsets = unknowns.sum(axis=0)

        # For each gap and spread of offsets: its chance given the gap, and the level on each side.
        by_offset = evidence.sum(axis=1)
        self._offsets_by_gap = by_offset / self._evidence[:, None]
        risen = onward[1:] @ model.drops.swapaxes(1, 2)
        self._before = np.einsum("gnol,gnol->gol", upto[:-1], risen) @ model.levels / by_offset
        self._after = np.einsum("gnol,gnol->gol", fallen, onward[1:]) @ model.levels / by_offset
        self.drop = float(self.gaps @ (self._offsets_by_gap * (self._before - self._after)).sum(axis=1))
        self._medians = np.array([median(readings[commit]) for commit in self.commits])

    def weigh(self, prior: Array) -> Array:
        """The chance that the step is in each gap, given its chance before any run."""
        weights = self._evidence * prior
        return weights / weights.sum()

    def span(self, share: float) -> tuple[int, int, float]:
        """The measured commits about the likeliest gaps that together hold this share, and what they do hold."""
        first = last = int(self.gaps.argmax())
        while (held := float(self.gaps[first : last + 1].sum())) < share:
            if self.gaps[:first].sum() > self.gaps[last + 1 :].sum():
                first -= 1
            else:
                last += 1
        return self.commits[first], self.commits[last + 1], held

    def window(self, length: int) -> tuple[int, int, float]:
        """The run of this many commits that holds the most: the commit before it, its last, and what it holds."""
        commits, upto = np.array(self.commits), np.concatenate([[0], self.gaps.cumsum()])
        starts = np.concatenate([commits, commits - length]).clip(commits[0], commits[-1] - length)
        held = np.interp(starts + length, commits, upto) - np.interp(starts, commits, upto)
        start = int(starts[held.argmax()])
        return start, start + length, float(held.max())

    def precision(self, runs: Array) -> Array:
        """How closely a build with this many runs shows its side's level."""
        return 1 / (self._offsets @ self.model.offsets**2 + self.noise**2 / np.maximum(runs, 1e-9))

    def told_by_rerun(self, gaps: Array) -> Array:
        """Nats that one more run of each measured commit tells of the gap.

        A run tells gaps apart as far as they predict different values for it. They differ on the commit's side, but
        also on the sides' levels, and not at all once the build's own speed is well known.
        """
        rivals = np.argsort(-gaps)[:_RIVALS]
        chances = gaps[rivals] / gaps[rivals].sum()
        spread = self.model.offsets**2
        own = spread / (spread + self.noise**2 / self.runs[:, None])
        is_bad = (np.arange(len(self.commits)) > rivals[:, None])[..., None]
        side = np.where(is_bad, self._after[rivals, None], self._before[rivals, None])
        predicted = np.einsum("rco,ro->rc", side + own * (self._medians[:, None] - side), self._offsets_by_gap[rivals])
        alike = np.exp(-(((predicted[:, None] - predicted) / (2 * self.noise)) ** 2))
        return -chances @ np.log(np.einsum("rsc,s->rc", alike, chances) + 1e-300)

    def told_by_new(self, gaps: Array, shares: Array, runs: Array) -> Array:
        """Nats told by each number of runs of unmeasured commits, given the share of each gap that is before them."""
        rivals = np.argsort(-gaps)[:_RIVALS]
        weights = self._offsets_by_gap[rivals]
        predicted = np.concatenate([(side[rivals] * weights).sum(axis=1) for side in (self._after, self._before)])
        chances = np.hstack([shares[:, rivals], 1 - shares[:, rivals]]) * np.tile(gaps[rivals] / gaps[rivals].sum(), 2)
        variance = self.model.offsets[:, None] ** 2 + self.noise**2 / runs
        alike = np.exp(-((predicted[:, None] - predicted) ** 2) / (4 * variance[..., None, None]))
        return -np.einsum("o,obch,ch->cb", self._offsets, np.log(chances @ alike + 1e-300), chances)


def _products(factors: list[Array]) -> Array:
    """`cumprod` on the first axis, which NumPy's own does five times slower."""
    products = np.empty((len(factors), *factors[0].shape))
    products[0] = factors[0]
    for index in range(1, len(factors)):
        np.multiply(products[index - 1], factors[index], out=products[index])
    return products
