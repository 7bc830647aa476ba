"""Where the runs so far put a single step, and whether there is one at all."""

from collections.abc import Mapping

import numpy as np

from .search_models import Array, Fit, Model


class Belief:
    """Commits between two measured neighbours are alike to the runs, so the unit is the gap, however long."""

    def __init__(self, readings: Mapping[int, tuple[float, ...]], model: Model, odds: float) -> None:
        """`odds` are those of a step before any run."""
        self.model = model
        self.commits = sorted(readings)
        self.runs = np.array([len(readings[commit]) for commit in self.commits], dtype=float)
        likelihoods = [model.likelihood(readings[commit]) for commit in self.commits]
        upto, onward = _products([model.prior * likelihoods[0], *likelihoods[1:]]), _products(likelihoods[::-1])[::-1]
        after = (upto[:-1] @ model.drops) * onward[1:]
        evidence = after.sum(axis=3)

        self._evidence = evidence.sum(axis=(1, 2)) + 1e-300
        sizes = np.diff(self.commits) / (self.commits[-1] - self.commits[0])
        self.gaps = self.weigh(sizes)
        step = odds * (self._evidence @ sizes)
        self.exists = float(step / (step + upto[-1].sum()))

        best = int(self.gaps.argmax())
        before = upto[best] * (onward[best + 1] @ model.drops.swapaxes(1, 2))
        unknowns = np.einsum("g,gno->no", sizes, evidence) + 1e-300
        unknowns /= unknowns.sum()
        self.fit = Fit(
            before=_mean(model.levels, before.sum(axis=(0, 1))),
            after=_mean(model.levels, after[best].sum(axis=(0, 1))),
            noise=float(unknowns.sum(axis=1) @ model.noises),
            offsets=unknowns.sum(axis=0),
        )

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


def _products(factors: list[Array]) -> Array:
    """`cumprod` on the first axis, which NumPy's own does five times slower."""
    products = np.empty((len(factors), *factors[0].shape))
    products[0] = factors[0]
    for index in range(1, len(factors)):
        np.multiply(products[index - 1], factors[index], out=products[index])
    return products


def _mean(values: Array, weights: Array) -> float:
    weights = weights + 1e-300
    return float(values @ weights / weights.sum())
