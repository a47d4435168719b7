"""Chooses a learning rate for each config at each budget, on validation and with one seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from cipherseq.study.design import Design, Results, Trial
from cipherseq.study.intervals import Score, log_ratio

MOST_RATES = 9
NEAR_TIE = 0.03  # of the steps; one seed cannot tell two rates apart more finely


@dataclass(frozen=True)
class Tuning:
    """Of one config at one budget."""

    scores: Mapping[float, Score] = field(default_factory=dict)  # by rate, rising
    rate: float | None = None  # until it is chosen, and if every rate diverged
    wanted: list[Trial] = field(default_factory=list)
    hopeless: bool = False

    def behind(self, rate: float) -> float:
        """How far the log loss at this rate is above that at the chosen one."""
        return log_ratio(self.scores[rate], self.scores[self.rate]) if self.rate and rate in self.scores else math.inf

    @property
    def at_the_edge(self) -> bool:
        return len(self.scores) == MOST_RATES and self.rate in (min(self.scores), max(self.scores))


def search(config: int, budget: float, start: float, design: Design, results: Results) -> Tuning:
    """Doubles or halves the rate until the best has a worse one on each side. Where all diverge, it goes down."""
    rates = [start / 2, start, start * 2]
    while True:
        trials = [Trial(config, budget, rate, design.tuning_seed) for rate in rates]
        scores = {trial.rate: results[trial] for trial in trials if trial in results}
        if len(scores) < len(rates):
            return Tuning(scores, wanted=[trial for trial in trials if trial not in results])
        best = min(rates, key=lambda rate: scores[rate].bits)
        if len(rates) == MOST_RATES or rates[0] < best < rates[-1]:
            return Tuning(scores, best) if scores[best].bits < math.inf else Tuning(scores, hopeless=True)
        rates = [best / 2, *rates] if best == rates[0] else [*rates, best * 2]


def tolerance(budget: float, design: Design, base: Mapping[float, Tuning]) -> float | None:
    """NEAR_TIE as a gap in log loss, by the slope of the base's curve. None until that is known."""
    if len(design.budgets) == 1:
        return 0.0
    upper = max(1, design.budgets.index(budget))
    shorter, longer = design.budgets[upper - 1 : upper + 1]
    ends = [one.scores[one.rate] for one in (base[shorter], base[longer]) if one.rate]
    if len(ends) < 2:
        return 0.0 if base[shorter].hopeless or base[longer].hopeless else None
    return max(0.0, NEAR_TIE * log_ratio(*ends) / math.log(longer / shorter))


def tune(design: Design, results: Results) -> list[dict[float, Tuning]]:
    """For each config, by budget. A near tie goes to the base's rate, lest noise pass for a difference."""
    if not design.tuned:
        return [dict.fromkeys(design.budgets, Tuning(rate=rate)) for rate in design.rates]
    found: list[dict[float, Tuning]] = []
    for config, given in enumerate(design.rates):
        own: dict[float, Tuning] = {}
        found.append(own)
        for budget in design.outwards:
            neighbour = Tuning(rate=given) if budget == design.middle else own[design.towards_the_middle(budget)]
            start = given if neighbour.hopeless else neighbour.rate
            own[budget] = tuning = search(config, budget, start, design, results) if start else Tuning()
            if config and tuning.rate:
                near, theirs = tolerance(budget, design, found[0]), found[0][budget].rate
                if near is None or not (theirs or found[0][budget].hopeless):
                    own[budget] = Tuning(tuning.scores)
                elif theirs and tuning.behind(theirs) <= near:
                    own[budget] = Tuning(tuning.scores, theirs)
    return found
