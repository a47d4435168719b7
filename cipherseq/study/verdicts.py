"""From runs to a verdict: on what a config spends to reach the base's loss, or else on the loss itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median
from typing import Any, Literal

from cipherseq.study.curves import Curve, error_of
from cipherseq.study.design import Cost, Design
from cipherseq.study.fits import Cell, Place, Point
from cipherseq.study.intervals import (
    ERROR_RATE,
    FAR_OFF,
    TRIM_ONE_IN,
    Estimate,
    Pair,
    Score,
    line_error,
    log_ratio,
    loss_gap,
    quantile,
    step_time,
)

SLACK = {"cost": 0.01, "loss": 0.002}  # no loss is quite a parabola in the rate, and no number of rounds shows that
SPLIT_DOUBT = 3  # standard errors, beyond which validation and test disagree
ERRATIC = "the runs of one of the two differ too widely for an interval"
ONLY_IT_LEARNS, ONLY_THE_BASE_LEARNS = "only it has learnt the task", "only the base has learnt the task"

Outcome = Literal["better", "worse", "equivalent", "unresolved"]
Metric = Cost | Literal["bits_per_char"]


@dataclass(frozen=True)
class Verdict:
    """At one budget. `ratio` is the config's cost or loss over the base's, so below 1 is better."""

    verdict: Outcome = "unresolved"
    seeds: int = 0
    metric: Metric = "bits_per_char"
    ratio: float | None = None  # it needs one seed, and its ends two
    low: float | None = None  # None beside a `high`, or the other way round, if that end is far beyond the ladder
    high: float | None = None
    bound: bool = False  # the ratio itself is that far out, and so is only a bound
    loss_ratio: float | None = None
    steps_ratio: float | None = None  # the steps to the base's loss, whichever cost decides
    time_ratio: float | None = None  # and the time
    more_seeds: int | None = None  # that it is likely to take; None once a study's comparison has ended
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
    def on_cost(self) -> bool:
        return self.metric != "bits_per_char"

    @property
    def decided(self) -> bool:
        return self.verdict != "unresolved"


def headline(ladder: Sequence[Verdict]) -> Verdict:
    """That of the largest budget that is decided, or else of the one with the most seeds."""
    return max(reversed(ladder), key=lambda found: (found.decided, 0 if found.decided else found.seeds))


def step_costs(pairs: Sequence[Pair]) -> dict[str, Any]:
    """A verdict's figures for one step."""
    sums = [ours.step_gflop / base.step_gflop for ours, base in pairs if ours.step_gflop and base.step_gflop]
    found: dict[str, Any] = {"arithmetic": fmean(sums)} if sums else {}
    if time := step_time(pairs):
        low, high = map(math.exp, time.interval(ERROR_RATE))
        found |= {"step_cost": math.exp(time.centre), "step_cost_low": low, "step_cost_high": high}
    return found


def side_of(low: float, high: float) -> Outcome:
    """The ends are logarithms."""
    return "better" if high < 0 else "worse" if low > 0 else "unresolved"


def failures(runs: Sequence[Score]) -> int:
    """The runs that diverged, or that ended far above the others."""
    finite = [run.bits for run in runs if math.isfinite(run.bits)]
    return len(runs) - sum(bits <= FAR_OFF * median(finite) for bits in finite)


def judge_once(pairs: Sequence[Pair], alpha: float) -> Verdict:
    """A sweep's: on the loss, at a number of seeds fixed beforehand. Skewed noise makes t too bold, so alpha halves."""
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


@dataclass(frozen=True)
class Reading:
    """A figure and its interval, as logarithms. An end that lies beyond `reach` is infinite."""

    low: float
    centre: float
    high: float
    metric: Metric = "bits_per_char"
    reach: tuple[float, float] = (-700, 700)
    step: float = 0.0  # the part of the figure that is the cost of a step

    @property
    def width(self) -> float:
        """How far the interval reaches from the figure."""
        return max(self.high - self.centre, self.centre - self.low) if math.isfinite(self.centre) else math.inf

    def ratio(self, value: float) -> float:
        return math.exp(min(max(value, self.reach[0]), self.reach[1]))


@dataclass(frozen=True)
class Evidence:
    """All that a study knows of one config against the base, at one budget."""

    design: Design
    cells: Mapping[Place, Cell]
    points: Mapping[Place, Point]
    config: int
    budget: float
    alpha: float  # this comparison's share of the error rate

    @property
    def places(self) -> list[Place]:
        return [(self.config, self.budget), (0, self.budget)]

    @property
    def both(self) -> list[Cell]:
        return [self.cells[place] for place in self.places]

    @property
    def rounds(self) -> int:
        return min(len(cell.runs) for cell in self.both)

    @cached_property
    def pairs(self) -> list[Pair]:
        return [(ours, base) for (_, ours), (_, base) in zip(*(cell.sound for cell in self.both), strict=False)]

    @cached_property
    def costs(self) -> dict[str, Any]:
        return step_costs(self.pairs)

    @cached_property
    def by_lines(self) -> float:
        """A few lines can hold much of a loss, and the test split may lack them. Validation is a second sample."""
        (error, freedom), (ours, base) = line_error(self.pairs), (cell.fit for cell in self.both)
        assert ours and base
        apart = (ours.validation - base.validation) - (ours.loss - base.loss)
        expected = 4 * error**2 + sum(self.points[place].variance for place in self.places)
        unexplained = math.sqrt(max(0.0, apart**2 - SPLIT_DOUBT**2 * expected) / 2)  # one sample: little freedom
        return math.hypot(error * quantile(freedom, self.alpha), unexplained * quantile(2, self.alpha))

    def point(self, place: Place, later: Mapping[Place, int]) -> Point:
        return self.points[place].after(later[place]) if place in later else self.points[place]

    def curve(self, config: int, later: Mapping[Place, int]) -> Curve | None:
        budgets = tuple(budget for budget in self.design.budgets if (config, budget) in self.points)
        if len(budgets) < 2 or self.config in self.design.only_longer:
            return None
        return Curve(budgets, [self.point((config, budget), later) for budget in budgets], budgets.index(self.budget))

    @cached_property
    def leans_on(self) -> list[Place]:
        """Its two cells, and any at the next budget that is needed for a slope, or is nearer to the base's loss."""
        found, behind = self.places, self.points[self.places[0]].loss > self.points[self.places[1]].loss
        for config, upwards in ((self.config, behind), (0, False)):
            if curve := self.curve(config, {}):
                own, beside, base = curve.points[curve.index], curve.beside(upwards), self.points[self.places[1]]
                is_far = 2 * abs(own.loss - base.loss) > abs(own.loss - curve.points[beside].loss)
                if is_far or not curve.falls(upwards):
                    found.append((config, curve.budgets[beside]))
        return found

    def read(self, later: Mapping[Place, int]) -> Reading:
        """With `later` runs of some cells, it is a forecast."""
        ours, base = (self.point(place, later) for place in self.places)
        curve, theirs, gap = self.curve(self.config, later), self.curve(0, later), ours.loss - base.loss
        if not (curve and theirs and curve.falls(gap > 0) and theirs.falls(False)):
            variance, t = error_of([ours, base], self.alpha)
            width = math.hypot(t * math.sqrt(variance), self.by_lines) + self.design.tuned * SLACK["loss"]
            return Reading(gap - width, gap, gap + width)
        metric, step = self.step
        offset = math.log(self.design.steps[self.config] / self.design.steps[0]) + step.centre
        low, centre, high = (offset + move for move in curve.moves_to(base, self.alpha, self.by_lines))
        least, most = (offset + end for end in curve.reach)
        slack = self.design.tuned * SLACK["cost"] + (step.by_seeds(self.alpha) if step.seed_error else 0)
        # An interval that lies out of reach is known only to begin there.
        return Reading(min(low, most) - slack, centre, max(high, least) + slack, metric, (least, most), step.centre)

    @cached_property
    def step(self) -> tuple[Cost, Estimate]:
        """The cost that decides, and a step's over the base's. Steps decide where that cost was not measured."""
        if self.design.cost == "arithmetic" and "arithmetic" in self.costs:
            return "arithmetic", Estimate(math.log(self.costs["arithmetic"]), 0, 0)
        if self.design.cost == "time" and (time := step_time(self.pairs)):
            return "time", time
        return "steps", Estimate(0, 0, 0)

    @cached_property
    def reading(self) -> Reading | None:
        return self.read({}) if all(place in self.points for place in self.places) else None

    @cached_property
    def not_equivalent(self) -> str | None:
        failed = [sum(self.cells[side, budget].failed for budget in self.design.budgets) for side in (self.config, 0)]
        if failed[0] > failed[1]:
            return "it failed more often than the base"
        return f"the base {unlearnt}" if (unlearnt := self.both[1].unlearnt) else None

    def outcome(self, reading: Reading) -> Outcome:
        close = reading.metric != "bits_per_char" and max(-reading.low, reading.high) < math.log1p(self.design.margin)
        side = side_of(reading.low, reading.high)
        return "equivalent" if side == "unresolved" and close and not self.not_equivalent else side

    @cached_property
    def by_ranks(self) -> str | None:
        """Why no interval may do. Learning comes at once or not at all, so its losses are far from normal."""
        ours, base = self.both
        if base.unlearnt and ours.unlearnt == "":
            return ONLY_IT_LEARNS
        if ours.unlearnt and base.unlearnt == "":
            return ONLY_THE_BASE_LEARNS
        return ERRATIC if ours.is_erratic or base.is_erratic else None

    @property
    def ranked(self) -> Outcome:
        """By how many runs of one end below every run of the other (Rosenbaum, 1954)."""
        outcomes: tuple[Outcome, Outcome] = "better", "worse"
        for outcome, (ahead, behind) in zip(outcomes, (self.both, self.both[::-1]), strict=True):
            least = min((score.bits for _, score in behind.runs), default=0)
            least /= 1 if behind.unlearnt else FAR_OFF  # failed runs can have kept it from its best rate
            count, runs = sum(score.bits < least for _, score in ahead.runs), len(ahead.runs)
            is_settled = not behind.step_out or (behind.unlearnt and behind.fit)  # or else another rate may do better
            if is_settled and math.comb(runs, count) / math.comb(runs + len(behind.runs), count) <= self.alpha / 2:
                return outcome
        return "unresolved"

    @property
    def has_interval(self) -> bool:
        """One that may decide. A floor that lies between the two does not spoil a ratio of costs."""
        if not self.reading or any(cell.is_erratic for cell in self.both):
            return False
        return not self.by_ranks or self.reading.metric != "bits_per_char"

    def verdict(self, more_rounds: int) -> Verdict:
        """It is unresolved for as long as it takes `more_rounds`, since a verdict at the first chance is often luck."""
        (ours, base), reading = self.both, self.reading
        found = Verdict(
            seeds=self.rounds,
            more_seeds=more_rounds or None,
            failed=ours.failed,
            base_failed=base.failed,
            steps=self.design.steps_of(0, self.budget),
            rate=ours.rate if self.design.tuned else self.design.rates[self.config],
            base_rate=base.rate if self.design.tuned else self.design.rates[0],
            **self.costs,
        )
        if reading:
            found = self.with_figures(found, reading)
        if more_rounds:
            return found
        if self.by_ranks and not self.has_interval and self.ranked != "unresolved":
            loss: dict[str, Any] = {"metric": "bits_per_char", "ratio": found.loss_ratio, "bound": False}
            unknown: dict[str, Any] = dict.fromkeys(("low", "high", "steps_ratio", "time_ratio"))
            return replace(found, verdict=self.ranked, on_loss=self.by_ranks, **loss, **unknown)
        if not (ours.fit and base.fit):
            always = "at every rate that was tried" if self.design.tuned else "in every seed"
            return replace(found, withheld=f"{'the base' if ours.fit else 'it'} diverged {always}")
        if not (reading and self.has_interval):
            return replace(
                found, withheld="the runs differ too widely for an interval, and overlap", low=None, high=None
            )
        if ours.step_out or base.step_out:
            return replace(found, withheld="the best rate may lie beyond those that were tried")
        return replace(found, verdict=self.outcome(reading))

    def with_figures(self, found: Verdict, reading: Reading) -> Verdict:
        ours, base = (self.points[place] for place in self.places)
        found = replace(
            found,
            metric=reading.metric,
            ratio=reading.ratio(reading.centre),
            low=math.exp(max(reading.low, -700)) if reading.low > -math.inf else None,
            high=math.exp(min(reading.high, 700)) if reading.high < math.inf else None,
            bound=math.isinf(reading.centre),
            loss_ratio=math.exp(ours.loss - base.loss),
            not_equivalent=self.not_equivalent,
        )
        if found.on_cost:
            steps = reading.ratio(reading.centre) / math.exp(reading.step)
            return replace(found, steps_ratio=steps, time_ratio=found.step_cost and steps * found.step_cost)
        if self.config in self.design.only_longer:
            return replace(found, on_loss="the two differ only in their steps")
        return replace(found, on_loss="more steps do not clearly lower the loss" if self.design.budgets[1:] else None)
