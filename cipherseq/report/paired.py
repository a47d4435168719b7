"""Intervals for a difference between runs that share their seeds: a sweep's verdicts, and decoded metrics.

Losses are skewed and span orders of magnitude, so they are compared by the logarithm of each seed's ratio.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from cipherseq.study.scores import FAR_OFF, LEAST_BITS, Pair, Score, line_error, quantile
from cipherseq.study.verdicts import Verdict, side_of, step_costs

TRIM_ONE_IN = 8  # of the seeds, at each end, so that a rare failed run does not hide what the others show
DIVERGED_BITS = 8.0  # a run that diverged counts as guessing each byte at random, or as twice its partner's loss
RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    """A log ratio or a difference, and its standard errors from the choice of seeds and of test lines."""

    centre: float
    seeds: int
    seed_error: float
    line_error: float = 0.0
    line_freedom: float = math.inf  # degrees of freedom

    def by_seeds(self, alpha: float) -> float:
        kept = self.seeds - 2 * (self.seeds // TRIM_ONE_IN)
        return quantile(kept - 1, alpha) * self.seed_error

    def by_lines(self, alpha: float) -> float:
        return quantile(self.line_freedom, alpha) * self.line_error

    def interval(self, alpha: float) -> tuple[float, float]:
        """Each error gets its own quantile of Student's t, which errs on the wide side (Banerjee, 1961)."""
        half = math.hypot(self.by_seeds(alpha), self.by_lines(alpha))
        return self.centre - half, self.centre + half

    def with_seeds(self, seeds: int) -> "Estimate":
        """What more seeds would give, if they were like those so far."""
        return replace(self, seeds=seeds, seed_error=self.seed_error * math.sqrt(self.seeds / seeds))


def log_ratio(ours: Score, base: Score) -> float:
    a, b = max(ours.bits, LEAST_BITS), max(base.bits, LEAST_BITS)
    if a == b:
        return 0.0
    diverged = max(DIVERGED_BITS, 2 * min(a, b))
    return math.log((diverged if a == math.inf else a) / (diverged if b == math.inf else b))


def trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """It and its standard error (Tukey and McLaughlin, 1963). Below eight values, this is the plain mean."""
    ordered, cut = np.sort(values), len(values) // TRIM_ONE_IN
    kept = ordered[cut : len(values) - cut]
    squares = ordered.clip(kept[0], kept[-1]).var() * len(values)
    return float(kept.mean()), math.sqrt(squares / (len(kept) * (len(kept) - 1)))


def loss_gap(pairs: Sequence[Pair]) -> Estimate:
    """The logarithm of the first runs' loss over the second ones'. It needs two seeds."""
    centre, seed_error = trimmed_mean([log_ratio(*pair) for pair in pairs])
    return Estimate(centre, len(pairs), seed_error, *line_error(pairs))


def difference(ours: np.ndarray, base: np.ndarray, score: Callable[[Sequence[float]], float]) -> Estimate:
    """In a decoded metric. ours and base [seeds, lines, statistics] are paired, and `score` takes sums over lines.

    The error from lines is that of a paired bootstrap. Noise that belongs to one seed on one line is in both errors.
    """
    seeds, lines, _ = ours.shape

    def gaps(weights: np.ndarray) -> np.ndarray:
        """weights [draws, lines] -> [seeds, draws]."""
        left, right = ([[score(totals) for totals in (weights @ run).tolist()] for run in one] for one in (ours, base))
        return np.subtract(left, right)

    by_seed = gaps(np.ones((1, lines)))[:, 0].tolist()
    if seeds < 2:
        return Estimate(by_seed[0], seeds, math.inf)
    weights = np.random.default_rng(0).multinomial(lines, np.full(lines, 1 / lines), RESAMPLES).astype(float)
    centre, seed_error = trimmed_mean(by_seed)
    return Estimate(centre, seeds, seed_error, float(gaps(weights).mean(0).std(ddof=1)), max(1, lines - 1))


def failures(runs: Sequence[Score]) -> int:
    """The runs that diverged, or that ended far above the others."""
    finite = [run.bits for run in runs if math.isfinite(run.bits)]
    return len(runs) - sum(bits <= FAR_OFF * median(finite) for bits in finite)


def judge_once(pairs: Sequence[Pair], alpha: float) -> Verdict:
    """On the loss, at a number of seeds fixed beforehand. Skewed noise makes t too bold, so alpha halves."""
    seeds, (failed, base_failed) = len(pairs), (failures([pair[side] for pair in pairs]) for side in (0, 1))
    counts = Verdict(seeds=seeds, failed=failed, base_failed=base_failed)
    if pairs and all(math.isinf(ours.bits) and math.isinf(base.bits) for ours, base in pairs):
        return replace(counts, withheld="both diverged in every seed")
    if seeds < 2:
        ratio = math.exp(log_ratio(*pairs[0])) if pairs else None
        return replace(counts, ratio=ratio, loss_ratio=ratio)
    gap = loss_gap(pairs)
    low, high = gap.interval(alpha / 2)
    later = (count for count in (*range(2, 20), *range(20, 1001, 10)) if count > seeds and low <= 0 <= high)
    enough = (count for count in later if side_of(*gap.with_seeds(count).interval(alpha / 2)) != "unresolved")
    far_off = sum(abs(log_ratio(*pair) - gap.centre) > math.log(FAR_OFF) for pair in pairs)
    return replace(
        counts,
        verdict=side_of(low, high),
        ratio=math.exp(gap.centre),
        low=math.exp(max(low, -700)),
        high=math.exp(min(high, 700)),
        loss_ratio=math.exp(gap.centre),
        more_seeds=next((count - seeds for count in enough), None),
        far_off=far_off if seeds >= TRIM_ONE_IN else 0,
        **step_costs(pairs),
    )
