"""The verdict on one config at one budget, as `verdicts.json` holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from cipherseq.study.design import Cost
from cipherseq.study.scores import ERROR_RATE, Pair, step_time

ERRATIC = "the runs differ too widely for an interval"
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
    if time := step_time(pairs, ERROR_RATE):
        ends = {"step_cost": 0, "step_cost_low": -1, "step_cost_high": 1}
        found |= {name: math.exp(time[0] + side * time[1]) for name, side in ends.items()}
    return found


def side_of(low: float, high: float) -> Outcome:
    """The ends are logarithms."""
    return "better" if high < 0 else "worse" if low > 0 else "unresolved"
