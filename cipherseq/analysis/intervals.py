"""A confidence interval for the difference between two configs, over both seeds and test lines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

RESAMPLES = 400
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Difference:
    estimate: float
    margin: float  # infinite when a side has one seed, which says nothing about seed noise

    def verdict(self, higher_is_better: bool) -> str:
        if math.isinf(self.margin):
            return "not tested"
        if abs(self.estimate) <= self.margin:
            return "not distinguishable"
        return "better" if (self.estimate > 0) == higher_is_better else "worse"


def difference(
    ours: np.ndarray, base: np.ndarray, score: Callable[[Sequence[float]], float], resamples: int = RESAMPLES
) -> Difference:
    """ours and base [seeds, lines, statistics]; `score` maps statistics summed over lines to a figure.

    The variance is that of the two means over seeds, plus that of a paired bootstrap over lines. The
    quantile is Student's, with Welch and Satterthwaite's degrees of freedom. Noise that belongs to one
    seed on one line is in both terms, so the interval errs on the wide side.
    """

    def scores(side: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """weights [draws, lines] -> [seeds, draws]."""
        return np.array([[score(totals) for totals in (weights @ run).tolist()] for run in side])

    lines = ours.shape[1]
    by_seed = [scores(side, np.ones((1, lines)))[:, 0] for side in (ours, base)]
    estimate = float(by_seed[0].mean() - by_seed[1].mean())
    if min(len(ours), len(base), lines) < 2:
        return Difference(estimate, math.inf)
    weights = np.random.default_rng(0).multinomial(lines, np.full(lines, 1 / lines), resamples).astype(float)
    resampled = scores(ours, weights).mean(0) - scores(base, weights).mean(0)
    terms = [(side.var(ddof=1) / len(side), len(side) - 1) for side in by_seed] + [(resampled.var(ddof=1), lines - 1)]
    variance = sum(term for term, _ in terms)
    if variance == 0:
        return Difference(estimate, 0.0)
    freedom = 1 / sum((term / variance) ** 2 / degrees for term, degrees in terms)
    return Difference(estimate, float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * math.sqrt(variance)))
