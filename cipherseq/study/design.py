"""What is fixed before a study's first run, and the name of each run that it may ask for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cipherseq.study.intervals import Score

BUDGETS = (0.5, 1.0, 2.0)
MARGIN = 0.2


class Trial(NamedTuple):
    config: int  # 0 is the base
    budget: float  # a multiple of the config's own steps
    rate: float
    seed: int


Results = Mapping[Trial, Score]  # on validation for the tuning seed, and on the test split for the others


@dataclass(frozen=True)
class Design:
    rates: tuple[float, ...]  # of each config, as it was given: where its tuning starts
    steps: tuple[int, ...]  # of each config, as it was given
    budgets: tuple[float, ...]  # rising
    tuned: bool
    tuning_seed: int  # verdicts use the seeds after it
    margin: float
    only_longer: frozenset[int] = frozenset()  # the configs that differ from the base in nothing but their steps

    @property
    def middle(self) -> float:
        """Of two, the one that is nearer to the configs' own steps."""
        both = self.budgets[len(self.budgets) // 2], self.budgets[(len(self.budgets) - 1) // 2]
        return min(both, key=lambda budget: abs(math.log(budget)))

    @property
    def shown(self) -> float:
        """The budget whose runs are decoded, kept and shown in the tables."""
        return min(self.budgets, key=lambda budget: abs(math.log(budget)))

    @property
    def outwards(self) -> list[float]:
        """The budgets in the order in which they are decided: the middle, the cheaper ones, the dearer ones."""
        middle = self.budgets.index(self.middle)
        return [*self.budgets[middle::-1], *self.budgets[middle + 1 :]]

    def towards_the_middle(self, budget: float) -> float:
        return self.budgets[self.budgets.index(budget) + (1 if budget < self.middle else -1)]

    def steps_of(self, config: int, budget: float) -> int:
        return max(1, round(self.steps[config] * budget))
