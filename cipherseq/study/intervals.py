"""What a run scores, and intervals for a difference between paired runs, over seeds and test lines.

Losses are skewed and span orders of magnitude, so they are compared by the logarithm of each seed's ratio.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05  # that a study, or a sweep's report, holds any false verdict
TRIM_ONE_IN = 8  # of the seeds, at each end, so that a rare failed run does not hide what the others show
DIVERGED_BITS = 8.0  # a run that diverged counts as guessing each byte at random, or as twice its partner's loss
FAR_OFF = 3  # a run whose loss is this many times that of its like has failed
LEAST_BITS = 1e-9  # a loss can round to zero
RESAMPLES = 400


@dataclass(frozen=True, eq=False)
class Score:
    """What one run says."""

    bits: float  # a character, on the test split; infinite if the run diverged, and NaN if it was never tested
    by_line: np.ndarray | None = None  # each line's loss, in any unit
    validation: float | None = None  # bits a character
    unlearnt: str | None = None  # how it shows that it has not learnt the task; empty if it has, and None if unknown
    step_gflop: float | None = None
    step_seconds: float | None = None
    machine: object = None  # times compare only on the same one


DIVERGED = Score(math.inf, validation=math.inf)
Pair = tuple[Score, Score]  # the config's run and the base's, under one seed


def quantile(freedom: float, alpha: float) -> float:
    """Of Student's t, for an interval that misses with the chance `alpha`."""
    return float(stdtrit(min(freedom, 1e6), 1 - alpha / 2))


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


def line_error(pairs: Sequence[Pair]) -> tuple[float, float]:
    """How far the log ratio would move on another test split, and the degrees of freedom of that figure.

    Only what the seeds have in common counts: the rest is already in the spread over seeds. An error that comes from a
    few lines is itself uncertain, and so has few degrees of freedom (Satterthwaite, 1946).
    """
    known = [(a.by_line, b.by_line) for a, b in pairs if a.by_line is not None and b.by_line is not None]
    losses = np.array([pair for pair in known if np.any(pair, axis=1).all()], dtype=float)  # [seeds, 2, lines]
    if len(losses) < 2 or losses.shape[2] < 2:
        return 0.0, math.inf
    shares = losses / losses.mean(2, keepdims=True)
    pull = shares[:, 0] - shares[:, 1]  # [seeds, lines]: how each line moves the log ratio
    (seeds, lines), squares = pull.shape, pull.mean(0) ** 2
    common = (squares.sum() - pull.var(0, ddof=1).sum() / seeds) / (lines - 1)
    if common <= 0:
        return 0.0, math.inf
    return math.sqrt(common / lines), min(lines - 1, float(squares.sum() ** 2 / (squares**2).sum()))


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


def step_time(pairs: Sequence[Pair]) -> Estimate | None:
    """The logarithm of the time of the first runs' step over the second ones'. It needs two seeds."""
    times = [(ours.step_seconds, base.step_seconds) for ours, base in pairs if ours.machine == base.machine]
    if len(ratios := [math.log(ours / base) for ours, base in times if ours and base]) < 2:
        return None
    centre, error = trimmed_mean(ratios)
    return Estimate(centre, len(ratios), error)
