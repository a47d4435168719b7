"""Made-up studies whose truth is known. `python tests/simulation.py` prints how often their verdicts are false."""

import math
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from cipherseq.study.design import BUDGETS, MARGIN, Design
from cipherseq.study.intervals import Score
from cipherseq.study.planner import plan
from cipherseq.study.verdicts import headline

CURVES = {  # the loss at a multiple of the steps
    "steep": lambda steps: 0.03 * steps**-3,
    "bent": lambda steps: 0.03 * steps ** (-3.2 + 0.7 * math.log(steps)),  # slopes of 3.7 and 2.7, as on the cipher
    "gentle": lambda steps: 2.76 * steps**-0.125,  # as on prose
    "floored": lambda steps: 0.01 + 0.02 * steps**-3,
    "flat": lambda steps: 4.2,
}
LINES = 500


@dataclass(frozen=True)
class World:
    """Each config is the base with its time scaled by a factor. All errors are in the logarithm of the loss."""

    factors: tuple = (1, 1, 1, 1)
    curve: str = "steep"
    noise: float = 0.055
    bowl: float = 0.1  # for the square of the doublings between a rate and the best one
    best_rates: tuple = (1, 1, 1, 1)  # the base's is 1
    skewed: bool = False  # the noise of every config but the base
    failures: float = 0.0  # the share of runs that diverge or end ten times too high
    base_fails: bool = True  # as often as the others
    rare_lines: str = ""  # "all" or "others": the configs that have half of their loss on one line in 250

    def design(self, budgets=BUDGETS, tuned=True):
        count = len(self.factors) + 1
        return Design((1.0,) * count, (400,) * count, budgets, tuned, 1, MARGIN)

    def score(self, trial, study=0):
        config, budget, rate, seed = trial
        rng = np.random.default_rng([study, config, round(100 * budget), round(100 + math.log2(rate)), seed])
        factor, best = (1, *self.factors)[config], (1, *self.best_rates)[config]
        luck = np.random.default_rng([study, seed]).normal()  # which paired runs share
        own = rng.exponential() - 0.83 if self.skewed and config else rng.normal()  # its trimmed mean is 0
        bits = CURVES[self.curve](budget / factor)
        bits *= math.exp(self.noise * (luck + own) + self.bowl * math.log2(rate / best) ** 2)
        if rng.random() < self.failures and (config or self.base_fails):
            bits *= rng.choice([10, math.inf])
        if not self.rare_lines or bits == math.inf:
            return Score(bits)
        lines = np.ones(LINES)
        if config or self.rare_lines == "all":
            whose = config if self.rare_lines == "all" else 0
            lines = 0.5 + 125 * (np.random.default_rng([study, whose, seed == 1, 0]).random(LINES) < 1 / 250)
        return Score(bits * lines.mean(), lines)

    def is_false(self, found, factor):
        if self.curve == "flat":
            return found.decided
        close = abs(math.log(factor)) < math.log1p(MARGIN) - 1e-9
        return not {"better": factor < 1, "worse": factor > 1, "equivalent": close, "unresolved": True}[found.verdict]


class Trained(dict):
    """Results that hold any run that is asked for, so that one call of the planner plays a whole study."""

    def __init__(self, score):
        self.score = score

    def __contains__(self, trial):
        return True

    def __missing__(self, trial):
        return self.setdefault(trial, self.score(trial))


def simulate(world, studies, **design):
    """Shares: of studies with a false verdict, of verdicts that are decided, of misses, and of equivalent configs."""
    counts = Counter()
    for study in range(studies):
        results = Trained(lambda trial, study=study: world.score(trial, study))
        ladders = plan(world.design(**design), results).verdicts
        judged = [(found, factor) for ladder, factor in zip(ladders, world.factors, strict=True) for found in ladder]
        counts["false"] += any(world.is_false(*one) for one in judged)
        counts["decided"] += np.mean([found.decided for found, _ in judged])
        missed = (f.metric == "steps" and not (f.low or 0) <= factor <= (f.high or math.inf) for f, factor in judged)
        counts["missed"] += any(missed)
        counts["equivalent"] += np.mean([headline(ladder).verdict == "equivalent" for ladder in ladders])
        counts["cost"] += sum(trial.budget for trial in results)
    return {name: total / studies for name, total in counts.items()}


EDGES = (1.2, 1.2, 1 / 1.2, 1 / 1.2)
PROSE = World(curve="gentle", noise=0.003, bowl=0.005)
WORLDS = {
    "Equal configs on a steep curve": World(),
    "The same with three times the noise": World(noise=0.16),
    "Equal configs on a gentle curve": PROSE,
    "A flat curve": World(curve="flat", noise=0.003, bowl=0.005),
    "Equal configs whose best rates differ": World(best_rates=(2, 0.5, 2, 4)),
    "Equal configs whose best rates lie between those tried": World(best_rates=(1.4, 0.7, 1.2, 2.8)),
    "Skewed noise": World(noise=0.16, skewed=True),
    "One run in 25 fails": World(failures=0.04),
    "Every config has half of its loss on one line in 250": World(rare_lines="all"),
    "Every config but the base has": World(rare_lines="others"),
    "Configs at the margin, on a bent curve": World(EDGES, "bent", 0.11),
    "The same on a gentle curve": replace(PROSE, factors=EDGES),
    "The same on a curve with a floor": World(EDGES, "floored"),
    "The same with skewed noise and failed runs": World(EDGES, "bent", 0.11, skewed=True, failures=0.04),
    "Factors of 0.45, 0.8, 1.05 and 1.6": World((0.45, 0.8, 1.05, 1.6), "bent", 0.11),
}

if __name__ == "__main__":
    unreliable = {f"Only the configs fail, {n:.0%} of runs": World(failures=n, base_fails=False) for n in (0.1, 0.2)}
    for name, world in (WORLDS | unreliable).items():
        shares = simulate(world, int(sys.argv[1]))
        print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in shares.items()), flush=True)
