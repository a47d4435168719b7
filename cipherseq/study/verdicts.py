"""From paired runs to a verdict on the ratio of their losses.

Losses are skewed and span orders of magnitude, so everything is done on the logarithm of each seed's ratio.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit
from scipy.stats import mstats, trim_mean

ERROR_RATE = 0.05  # that any interval of a study, at any look, misses its true ratio, if bad runs are rare
MARGIN = 0.1
TRIM_ONE_IN = 8  # of the seeds, at each end, so that a rare failed run does not hide what the others show
FAR_OFF = 3  # seeds whose ratio is off the typical one by this factor are counted, since trimming hides them
FEWEST_FOR_EQUIVALENCE = 5  # fewer seeds can too easily miss a config's bad runs
FEWEST_FOR_A_FULL_SHARE = 40  # on fewer seeds, skewed noise makes Student's t too bold, so alpha is halved
DIVERGED_BITS = 8.0  # a run that diverged counts as guessing each byte at random, or as twice its partner's loss
LEAST_BITS = 1e-9  # a loss can round to zero
MOST_SEEDS = 1_000
RESAMPLES = 400

Outcome = Literal["better", "worse", "equivalent", "unresolved"]


@dataclass(frozen=True)
class Score:
    bits: float  # a character; infinite if the run diverged
    by_line: Sequence[float] | None = None  # each line's loss, in any unit


Pair = tuple[Score, Score]  # the config's run and the base's, under one seed


@dataclass(frozen=True)
class Estimate:
    """A log ratio or a difference, and its standard errors from the choice of seeds and of test lines."""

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
    count, share = len(values), 1 / TRIM_ONE_IN
    kept = count - 2 * (count // TRIM_ONE_IN)
    squares = mstats.winsorize(np.array(values), (share, share)).var() * count
    return float(trim_mean(values, share)), math.sqrt(squares / (kept * (kept - 1)))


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


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e6 else f"{ratio:#.3g}"


def sentence(config: str, base: str, found: Verdict, margin: float) -> str:
    if found.withheld:
        return f"{config} against {base} is unresolved, because {found.withheld}."
    if found.ratio is None:
        return f"{config} against {base} is unresolved: its first {found.more_seeds} seeds have yet to finish."
    needs = f"it needs {ratio_text(found.ratio)} times as many bits a character"
    if found.low is None or found.high is None:
        return (
            f"{config} was not tested against {base}, because one seed says nothing about noise. In that seed {needs}."
        )
    evidence = f"{needs} ({ratio_text(found.low)} to {ratio_text(found.high)}, {found.seeds} seeds)"
    if found.far_off:
        evidence += f", but in {found.far_off} of those seeds the ratio was off by a factor of more than {FAR_OFF}"
    if found.verdict == "equivalent":
        return f"{config} is equivalent to {base}, within {100 * margin:g}%: {evidence}."
    if found.verdict != "unresolved":
        return f"{config} is {found.verdict} than {base}: {evidence}."
    advice = "More seeds alone are unlikely to decide it: try more test lines or a wider margin."
    if found.more_seeds:
        advice = f"About {found.more_seeds} more seed{'s' if found.more_seeds > 1 else ''} would decide it."
    return f"{config} against {base} is unresolved: {evidence}. {advice}"


def difference(
    ours: np.ndarray, base: np.ndarray, score: Callable[[Sequence[float]], float], resamples: int = RESAMPLES
) -> Estimate:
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
        return Estimate(by_seed[0], seeds, math.inf, math.inf, lines)
    weights = np.random.default_rng(0).multinomial(lines, np.full(lines, 1 / lines), resamples).astype(float)
    centre, seed_error = trimmed_mean(by_seed)
    return Estimate(centre, seeds, seed_error, float(gaps(weights).mean(0).std(ddof=1)), lines)
