"""What a run scores, and the errors that come from the choice of test lines and from timing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05  # that a study, or a sweep's report, holds any false verdict
FAR_OFF = 3  # a run whose loss is this many times that of its like has failed
LEAST_BITS = 1e-9  # a loss can round to zero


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


def step_time(pairs: Sequence[Pair], alpha: float) -> tuple[float, float] | None:
    """The logarithm of the time of the first runs' step over the second ones', and how far its interval reaches."""
    times = [(ours.step_seconds, base.step_seconds) for ours, base in pairs if ours.machine == base.machine]
    if len(ratios := [math.log(ours / base) for ours, base in times if ours and base]) < 2:
        return None
    return fmean(ratios), quantile(len(ratios) - 1, alpha) * stdev(ratios) / math.sqrt(len(ratios))
