"""From a study's fits to a verdict: on what a config spends to reach the base's loss, or else on the loss itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cipherseq.study.curves import Curve, error_of
from cipherseq.study.design import Cost, Design
from cipherseq.study.fits import Cell, Place, Point
from cipherseq.study.scores import FAR_OFF, Pair, line_error, quantile, step_time
from cipherseq.study.verdicts import (
    ERRATIC,
    ONLY_IT_LEARNS,
    ONLY_THE_BASE_LEARNS,
    Metric,
    Outcome,
    Verdict,
    side_of,
    step_costs,
)

SLACK = {"cost": 0.01, "loss": 0.002}  # no loss is quite a parabola in the rate, and no number of rounds shows that
SPLIT_DOUBT = 3  # standard errors, beyond which validation and test disagree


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
        return min(cell.rounds for cell in self.both)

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
        metric, step, doubt = self.step
        offset = math.log(self.design.steps[self.config] / self.design.steps[0]) + step
        if not (curve and theirs and curve.falls(gap > 0) and theirs.falls(False)):
            variance, t = error_of([ours, base], self.alpha)
            width = math.hypot(t * math.sqrt(variance), self.by_lines) + self.design.tuned * SLACK["loss"]
            # A slope that is not clear may yet be there, and a dearer run would then owe its lower loss to its cost.
            bought = offset * max([0, *(one.slope(gap > 0)[1] for one in (curve, theirs) if one)])
            return Reading(gap - width + min(bought, 0), gap, gap + width + max(bought, 0))
        low, centre, high = (offset + move for move in curve.moves_to(base, self.alpha, self.by_lines))
        least, most = (offset + end for end in curve.reach)
        slack = self.design.tuned * SLACK["cost"] + doubt
        # An interval that lies out of reach is known only to begin there.
        return Reading(min(low, most) - slack, centre, max(high, least) + slack, metric, (least, most), step)

    @cached_property
    def step(self) -> tuple[Cost, float, float]:
        """The cost that decides, a step's over the base's, and its doubt. Steps decide if no other cost is known."""
        if self.design.cost == "arithmetic" and "arithmetic" in self.costs:
            return "arithmetic", math.log(self.costs["arithmetic"]), 0
        if self.design.cost == "time" and (time := step_time(self.pairs, self.alpha)):
            return "time", *time
        return "steps", 0, 0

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
        side_in_steps = side_of(reading.low - reading.step, reading.high - reading.step)
        if side != side_in_steps and all(cell.unlearnt for cell in self.both):
            return "unresolved"  # cheaper steps to the same floor save nothing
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
            return replace(found, withheld=ERRATIC, low=None, high=None)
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
