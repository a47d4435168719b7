"""What a study is asked to decide, and the name of each run that it may ask for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cipherseq.study.scores import Score

Cost = Literal["arithmetic", "steps", "time"]


class Trial(NamedTuple):
    config: int  # 0 is the base
    budget: float  # a multiple of the config's own steps
    rate: float
    seed: int


Results = Mapping[Trial, Score | None]  # None for a run that was asked for, and has yet to end


@dataclass(frozen=True)
class Design:
    rates: tuple[float, ...]  # of each config, as it was given
    steps: tuple[int, ...]  # of each config, as it was given
    budgets: tuple[float, ...]  # rising
    tuned: bool
    seed: int  # of the first round
    margin: float
    cost: Cost = "arithmetic"
    only_longer: frozenset[int] = frozenset()  # the configs that differ from the base in nothing but their steps

    @property
    def shown(self) -> float:
        """The budget whose runs are decoded, kept and shown in the tables."""
        return min(self.budgets, key=lambda budget: abs(math.log(budget)))

    def starting_rate(self, config: int, budget: float) -> float:
        """The best rate falls as a run grows longer, about as the square root of its steps."""
        return self.rates[config] / math.sqrt(budget) if self.tuned else self.rates[config]

    def steps_of(self, config: int, budget: float) -> int:
        return max(1, round(self.steps[config] * budget))
