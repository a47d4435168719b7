"""From paired runs to a verdict on the ratio of their losses.

Losses are skewed and span orders of magnitude, so everything is done on the logarithm of each seed's ratio.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05  # that any interval of a study, at any look, misses its true ratio, if bad runs are rare
MARGIN = 0.1
TRIM_ONE_IN = 8  # of the seeds, at each end, so that a rare failed run does not hide what the others show
FAR_OFF = 3  # seeds whose ratio is off the typical one by this factor are counted, since trimming hides them
FEWEST_FOR_EQUIVALENCE = 5  # fewer seeds can too easily miss a config's bad runs
FEWEST_FOR_A_FULL_SHARE = 40  # on fewer seeds, skewed noise makes Student's t too bold, so alpha is halved
DIVERGED_BITS = 8.0  # a run that diverged counts as guessing each byte at random, or as twice its partner's loss
LEAST_BITS = 1e-9  # a loss can round to zero
MOST_SEEDS = 1_000

Outcome = Literal["better", "worse", "equivalent", "unresolved"]


@dataclass(frozen=True)
class Score:
    bits: float  # a character; infinite if the run diverged
    by_line: Sequence[float] | None = None  # each line's loss, in any unit


Pair = tuple[Score, Score]  # the config's run and the base's, under one seed


@dataclass(frozen=True)
class Estimate:
    """A log ratio, and its standard errors from the choice of seeds and from the choice of test lines."""

    centre: float
    seeds: int
    seed_error: float
    line_error: float
    lines: int

    def interval(self, alpha: float) -> tuple[float, float]:
        """Each error gets its own quantile of Student's t, which errs on the wide side (Banerjee, 1961)."""
        kept = self.seeds - 2 * (self.seeds // TRIM_ONE_IN)
        alpha /= 1 if self.seeds >= FEWEST_FOR_A_FULL_SHARE else 2
        by_seeds = stdtrit(kept - 1, 1 - alpha / 2) * self.seed_error
        by_lines = stdtrit(max(1, self.lines - 1), 1 - alpha / 2) * self.line_error
        half = math.hypot(by_seeds, by_lines)
        return self.centre - half, self.centre + half

    def with_seeds(self, seeds: int) -> "Estimate":
        """What more seeds would give, if they were like those so far."""
        return Estimate(
            self.centre, seeds, self.seed_error * math.sqrt(self.seeds / seeds), self.line_error, self.lines
        )


@dataclass(frozen=True)
class Verdict:
    """`ratio` is the config's loss over the base's, so below 1 is better. It needs one seed, and its ends two."""

    verdict: Outcome
    seeds: int
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    more_seeds: int | None = None  # that an unresolved one would take, if any number would do
    far_off: int = 0  # seeds
    withheld: str | None = None  # why no number of seeds can give a ratio

    @property
    def label(self) -> str:
        return "not tested" if self.seeds == 1 else self.verdict


def share_of_errors(intervals: int) -> float:
    """Bonferroni's split of the error rate."""
    return ERROR_RATE / intervals


def log_ratio(ours: Score, base: Score) -> float:
    finite = [bits for bits in (ours.bits, base.bits) if math.isfinite(bits)]
    diverged = max([DIVERGED_BITS, *(2 * bits for bits in finite)])
    return math.log(min(max(ours.bits, LEAST_BITS), diverged) / min(max(base.bits, LEAST_BITS), diverged))


def trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """It and its standard error (Tukey and McLaughlin, 1963). Below eight values, this is the plain mean."""
    ordered, count = np.sort(values), len(values)
    kept = ordered[count // TRIM_ONE_IN : count - count // TRIM_ONE_IN]
    squares = ordered.clip(kept[0], kept[-1]).var() * count
    return float(kept.mean()), math.sqrt(squares / (len(kept) * (len(kept) - 1)))


def line_error(pairs: Sequence[Pair]) -> tuple[float, int]:
    """How far the log ratio would move on another test split, and the number of lines in this one.

    Only what the seeds have in common counts: the rest is already in the spread over seeds.
    """
    known = [(a.by_line, b.by_line) for a, b in pairs if a.by_line and b.by_line and any(a.by_line) and any(b.by_line)]
    losses = np.array(known, dtype=float)  # [seeds, 2, lines]
    if len(known) < 2 or losses.shape[2] < 2:
        return 0.0, 0
    shares = losses / losses.mean(2, keepdims=True)
    pull = shares[:, 0] - shares[:, 1]  # [seeds, lines]: how each line moves the log ratio
    seeds, lines = pull.shape
    common = pull.mean(0).var(ddof=1) - pull.var(0, ddof=1).sum() / (lines - 1) / seeds
    return math.sqrt(max(0.0, common) / lines), lines


def outcome_of(estimate: Estimate, alpha: float, margin: float) -> Outcome:
    low, high = estimate.interval(alpha)
    if -math.log1p(margin) < low and high < math.log1p(margin):  # a difference this small is not called one
        return "equivalent" if estimate.seeds >= FEWEST_FOR_EQUIVALENCE else "unresolved"
    return "better" if high < 0 else "worse" if low > 0 else "unresolved"


def judge(pairs: Sequence[Pair], alpha: float, margin: float = MARGIN, looks: Sequence[int] | None = None) -> Verdict:
    """`alpha` is this interval's share of the error rate. `looks` are the numbers of seeds that may be judged."""
    ratios, seeds = [log_ratio(*pair) for pair in pairs], len(pairs)
    if pairs and all(math.isinf(ours.bits) and math.isinf(base.bits) for ours, base in pairs):
        return Verdict("unresolved", seeds, withheld="both diverged in every seed")
    if seeds < 2:
        return Verdict("unresolved", seeds, math.exp(ratios[0]) if ratios else None)
    centre, seed_error = trimmed_mean(ratios)
    estimate = Estimate(centre, seeds, seed_error, *line_error(pairs))
    outcome, more = outcome_of(estimate, alpha, margin), None
    if outcome == "equivalent" and sum(math.isinf(a.bits + b.bits) for a, b in pairs) > seeds // TRIM_ONE_IN:
        outcome = "unresolved"  # two runs that diverged have a ratio of 1, and say nothing
    elif outcome == "unresolved":
        later = (count for count in looks or range(MOST_SEEDS) if count > seeds)
        enough = (count for count in later if outcome_of(estimate.with_seeds(count), alpha, margin) != "unresolved")
        more = next((count - seeds for count in enough), None)
    low, high = (math.exp(min(max(end, -700), 700)) for end in estimate.interval(alpha))
    far_off = sum(abs(ratio - centre) > math.log(FAR_OFF) for ratio in ratios) if seeds >= TRIM_ONE_IN else 0
    return Verdict(outcome, seeds, math.exp(centre), low, high, more, far_off)
