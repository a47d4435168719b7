"""From paired runs to a verdict: on the steps that a config needs to reach the base's loss, or else on the loss."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, median
from typing import Literal

from cipherseq.study.curves import Curve
from cipherseq.study.design import MARGIN
from cipherseq.study.intervals import TRIM_ONE_IN, Estimate, Pair, Score, log_ratio, loss_gap, typical_ratio

FAR_OFF = 3  # a run whose loss is this many times that of its like has failed
FEWEST_FOR_EQUIVALENCE = 5  # fewer seeds can too easily miss a config's bad runs
RIVAL_DOUBT = 0.01  # the level of the interval for a rate that lost in tuning, and may yet be the better one
GRID_SLACK = {"steps": 0.01, "bits_per_char": 0.002}  # tuned rates are a doubling apart, so none is the very best
SPLIT_DOUBT = 3  # standard errors, beyond which validation and test disagree

Outcome = Literal["better", "worse", "equivalent", "unresolved"]
Metric = Literal["steps", "bits_per_char"]
Rivals = Mapping[float, Sequence[float]]  # for each rate that was not chosen, by seed: log(its loss / the chosen one's)


@dataclass(frozen=True)
class Verdict:
    """At one budget. `ratio` is the config's steps or loss over the base's, so below 1 is better."""

    verdict: Outcome = "unresolved"
    seeds: int = 0
    metric: Metric = "bits_per_char"
    ratio: float | None = None  # it needs one seed, and its ends two
    low: float | None = None  # None beside a `high`, or the other way round, if that end is far beyond the ladder
    high: float | None = None
    bound: bool = False  # the ratio itself is that far out, and so is only a bound
    loss_ratio: float | None = None
    more_seeds: int | None = None  # that an unresolved one would take, if any number would do
    failed: int = 0  # of the config's runs
    base_failed: int = 0
    far_off: int = 0  # seeds, whose ratio of losses is off the typical one by FAR_OFF
    withheld: str | None = None  # why no number of seeds can give a ratio
    on_loss: str | None = None  # why steps mean nothing here
    not_equivalent: str | None = None  # why it cannot be called so
    steps: int | None = None  # of the base
    rate: float | None = None
    base_rate: float | None = None
    step_cost: float | None = None  # the time of a step, over that of the base's
    step_cost_low: float | None = None  # the ends of its 95% interval
    step_cost_high: float | None = None
    arithmetic: float | None = None  # that of a step, over that of the base's

    @property
    def label(self) -> str:
        return "not tested" if self.seeds == 1 else self.verdict

    @property
    def side(self) -> str:
        """Of a bound: whether the true ratio is over or under it."""
        return "" if not self.bound else "over" if (self.loss_ratio or 1) > 1 else "under"

    @property
    def decided(self) -> bool:
        return self.verdict != "unresolved"


def headline(ladder: Sequence[Verdict]) -> Verdict:
    """That of the largest budget that is decided, or else of the one with the most seeds."""
    return max(reversed(ladder), key=lambda found: (found.decided, 0 if found.decided else found.seeds))


def failures(runs: Sequence[Score]) -> int:
    """The runs that diverged, or that ended far above the others."""
    finite = [run.bits for run in runs if math.isfinite(run.bits)]
    return len(runs) - sum(bits <= FAR_OFF * median(finite) for bits in finite)


def regret(gaps: Sequence[float], noise: Estimate) -> tuple[float, float]:
    """How much lower the log loss may be at a rival rate: as far as was measured, and beyond that by chance."""
    if not (sound := [gap for gap in gaps if gap < math.log(FAR_OFF)]):
        return 0.0, 0.0
    behind, doubt = fmean(sound), noise.by_seeds(RIVAL_DOUBT) * math.sqrt(noise.seeds / len(sound))
    return max(0.0, -behind), max(0.0, doubt - max(0.0, behind))


@dataclass(frozen=True)
class Evidence:
    """All that is known of a config and the base at one budget."""

    pairs: Sequence[Pair]
    rivals: tuple[Rivals, Rivals] = field(default_factory=lambda: ({}, {}))  # of the config's rate, and of the base's
    validation: Pair | None = None  # from tuning

    @cached_property
    def gap(self) -> Estimate:
        """A few lines can hold much of a loss, and the test split may lack them. Validation is a second sample."""
        gap = loss_gap(self.pairs)
        if self.validation is None:
            return gap
        apart, expected = log_ratio(*self.validation) - gap.centre, math.hypot(gap.spread, 2 * gap.line_error)
        unexplained = max(0.0, apart**2 - (SPLIT_DOUBT * expected) ** 2)
        return replace(gap, line_error=math.sqrt(gap.line_error**2 + unexplained / 2))

    @cached_property
    def failed(self) -> tuple[int, int]:
        return failures([ours for ours, _ in self.pairs]), failures([base for _, base in self.pairs])

    def regrets(self, side: int) -> dict[float, tuple[float, float]]:
        return {rate: regret(gaps, self.gap) for rate, gaps in self.rivals[side].items()}

    def interval(
        self, alpha: float, level: Callable[[int], float], seeds: int | None = None
    ) -> tuple[float, float, float]:
        """The gap in log loss and its ends, which allow for seeds, lines and tuning. More `seeds` are a forecast."""
        gap = self.gap.with_seeds(seeds or self.gap.seeds)
        sampling, shrunk = (gap.by_seeds(level(gap.seeds)), gap.by_lines(alpha)), math.sqrt(self.gap.seeds / gap.seeds)
        down, up = (
            max(
                known + math.hypot(*sampling, shrunk * doubt) for known, doubt in [(0, 0), *self.regrets(side).values()]
            )
            for side in (0, 1)
        )
        return gap.centre - down, gap.centre, gap.centre + up


@dataclass(frozen=True)
class Ruler:
    """What turns a gap in loss into a ratio: the config's curve at one of its budgets, or nothing."""

    curve: Curve | None = None
    index: int = 0
    offset: float = 0.0  # the logarithm of the config's own steps over the base's
    on_loss: str | None = None  # why there is no curve, unless there is only one budget
    tuned: bool = False

    @property
    def metric(self) -> Metric:
        return "steps" if self.curve else "bits_per_char"

    def read(self, gaps: tuple[float, float, float]) -> tuple[float, float, float]:
        low, centre, high = self.curve.steps_for(self.index, gaps) if self.curve else gaps
        if self.curve:  # an interval that lies out of reach is known only to begin there
            least, most = self.curve.reach(self.index)
            low, high = min(low, most), max(high, least)
        slack = GRID_SLACK[self.metric] if self.tuned else 0.0
        return self.offset + low - slack, self.offset + centre, self.offset + high + slack

    def written(self, low: float, centre: float, high: float) -> Verdict:
        least, most = (self.offset + end for end in self.curve.reach(self.index)) if self.curve else (-700, 700)
        ratio, lowest, highest = (math.exp(min(max(value, least), most)) for value in (centre, low, high))
        return Verdict(
            metric=self.metric,
            ratio=ratio,
            low=lowest if low > -math.inf else None,
            high=highest if high < math.inf else None,
            bound=math.isinf(centre),
            on_loss=self.on_loss,
        )


def judge(
    evidence: Evidence,
    alpha: float,
    levels: Mapping[int, float],
    ruler: Ruler,
    margin: float = MARGIN,
    less_reliable: bool = False,
) -> Verdict:
    """`alpha` is this verdict's share of the error rate, and `levels` has that of each number of seeds to be judged."""
    pairs, seeds, (failed, base_failed) = evidence.pairs, len(evidence.pairs), evidence.failed
    counts = Verdict(seeds=seeds, failed=failed, base_failed=base_failed)
    if pairs and all(math.isinf(ours.bits) and math.isinf(base.bits) for ours, base in pairs):
        return replace(counts, withheld="both diverged in every seed")
    if seeds < 2:
        ratio = math.exp(log_ratio(*pairs[0])) if pairs else None
        return replace(counts, ratio=ratio, loss_ratio=ratio)

    not_equivalent = None
    if less_reliable or failed > base_failed:
        not_equivalent = "it failed more often than the base"
    elif sum(math.isinf(ours.bits + base.bits) for ours, base in pairs) > seeds // TRIM_ONE_IN:
        not_equivalent = "many runs diverged"  # two that did have a ratio of 1, and say nothing
    elif unlearnt := next((base.unlearnt for _, base in pairs if base.unlearnt), None):
        not_equivalent = f"the base {unlearnt}"

    def outcome_at(count: int) -> Outcome:
        low, _, high = ruler.read(evidence.interval(alpha, levels.__getitem__, count))
        if high < 0 or low > 0:
            return "better" if high < 0 else "worse"
        close = ruler.curve and count >= FEWEST_FOR_EQUIVALENCE and max(-low, high) < math.log1p(margin)
        return "equivalent" if close and not not_equivalent else "unresolved"

    outcome, centre = outcome_at(seeds), evidence.gap.centre
    enough = (count for count in levels if count > seeds and outcome_at(count) != "unresolved")
    times = [(ours.step_time, base.step_time) for ours, base in pairs if ours.by_yardstick == base.by_yardstick]
    cost_low, cost, cost_high = typical_ratio([ours / base for ours, base in times if ours and base])
    sums = [ours.step_gflop / base.step_gflop for ours, base in pairs if ours.step_gflop and base.step_gflop]
    return replace(
        ruler.written(*ruler.read(evidence.interval(alpha, levels.__getitem__))),
        verdict=outcome,
        seeds=seeds,
        loss_ratio=math.exp(centre),
        more_seeds=next((count - seeds for count in enough), None) if outcome == "unresolved" else None,
        failed=failed,
        base_failed=base_failed,
        far_off=sum(abs(log_ratio(*pair) - centre) > math.log(FAR_OFF) for pair in pairs)
        if seeds >= TRIM_ONE_IN
        else 0,
        not_equivalent=not_equivalent,
        step_cost=cost,
        step_cost_low=cost_low,
        step_cost_high=cost_high,
        arithmetic=fmean(sums) if sums else None,
    )


def judge_once(pairs: Sequence[Pair], alpha: float) -> Verdict:
    """On the loss, at a number of seeds fixed beforehand. Skewed noise makes t too bold, so alpha is halved."""
    counts = sorted({len(pairs), *range(2, 20), *range(20, 1001, 10)})
    return judge(Evidence(pairs), alpha, dict.fromkeys(counts, alpha / 2), Ruler())
