"""Made-up studies whose truth is known. `python tests/simulation.py 1000` prints how often their verdicts are false."""

import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from cipherseq.limits import BUDGETS, MARGIN
from cipherseq.study.design import Design
from cipherseq.study.planner import plan
from cipherseq.study.scores import DIVERGED, Score

CURVES = {  # the loss at a multiple of the steps
    "steep": lambda steps: 0.03 * steps**-3,
    "bent": lambda steps: 0.03 * steps ** (-3.2 + 0.7 * math.log(steps)),  # slopes of 3.7 and 2.7, as on the cipher
    "gentle": lambda steps: 2.76 * steps**-0.11,  # as on prose
    "floored": lambda steps: 0.01 + 0.02 * steps**-3,
    "flat": lambda steps: 4.2,
}
BOWLS = {  # what a rate adds to the log loss, in units of `bowl`, at x doublings above the best one
    "even": lambda x: x * x,
    "lopsided": lambda x: (math.exp(2 * x) - 2 * x - 1) / 2,  # four times as high a doubling above as a doubling below
    "cliff": lambda x: x * x + 30 * max(0, x - 0.6),
}
LINES = 500


def draws(*key):
    return random.Random(repr(key))


@lru_cache(maxsize=64)
def rare_lines(*key):
    rng = draws(*key)
    return np.array([0.5 + 125 * (rng.random() < 1 / 250) for _ in range(LINES)])


@dataclass(frozen=True)
class World:
    """Each config is the base with its time scaled by a factor. All errors are in the logarithm of the loss."""

    factors: tuple = (1, 1, 1, 1)
    curve: str = "steep"
    noise: float = 0.1  # of one run
    shared: float = 0.0  # the share of its variance that all runs of a seed have in common
    bowl: float = 0.15
    shape: str = "even"
    best_rates: tuple = (1, 1, 1, 1)  # over the starting rate; the base's is 1
    uneven: float = 0.0  # the spread over cells of the logarithm of their noise
    growth: float = 0.0  # noise grows as this power of the budget
    skewed: bool = False  # the noise of every config but the base
    failures: float = 0.0  # the share of runs that diverge or end ten times too high
    base_fails: bool = True  # as often as the others
    lucky: float = 0.0  # the share of runs that learn the task, and end ten times as low; the others are at its floor
    rare_lines: str = ""  # "all" or "others": the configs that have half of their loss on one line in 250
    step_cost: float = 1.0  # the arithmetic of a step of every config but the base
    budgets: tuple = BUDGETS
    tuned: bool = True

    def design(self):
        count = len(self.factors) + 1
        return Design(
            (1.0,) * count,
            (400,) * count,
            self.budgets,
            self.tuned,
            1,
            MARGIN,
            "steps" if self.step_cost == 1 else "arithmetic",
        )

    def score(self, trial, study=0):
        config, budget, rate, seed = trial
        rng, factor = draws(study, *trial), (1, *self.factors)[config]
        luck = draws(study, seed).gauss() if self.shared else 0
        own = rng.expovariate(1) - 1 if self.skewed and config else rng.gauss()
        noise = self.noise * budget**self.growth
        noise *= math.exp(self.uneven * draws(study, config, budget).gauss()) if self.uneven else 1
        off = math.log2(rate * math.sqrt(budget) / (1, *self.best_rates)[config]) if self.tuned else 0
        error = noise * (math.sqrt(self.shared) * luck + math.sqrt(1 - self.shared) * own)
        bits = CURVES[self.curve](budget / factor) * math.exp(min(error + self.bowl * BOWLS[self.shape](off), 50))
        if rng.random() < self.failures and (config or self.base_fails):
            if rng.random() < 0.5:
                return DIVERGED
            bits *= 10
        validation = bits * math.exp(0.3 * noise * rng.gauss())  # the two splits see the same run
        if self.lucky:
            gain, unlearnt = (0.1, "") if rng.random() < self.lucky else (1, "has not learnt the task")
            return Score(gain * bits, None, gain * validation, unlearnt)
        if not self.rare_lines:
            return Score(bits, None, validation, None, self.step_cost if config else 1)
        if not config and self.rare_lines == "others":
            return Score(bits, np.ones(LINES), validation)
        test, other = (rare_lines(study, config * (self.rare_lines == "all"), split) for split in (0, 1))
        return Score(bits * test.mean(), test, validation * other.mean())

    def is_false(self, found, factor):
        if self.curve == "flat":
            return found.decided
        close = abs(math.log(factor)) < math.log1p(MARGIN) - 1e-9
        return not {"better": factor < 1, "worse": factor > 1, "equivalent": close, "unresolved": True}[found.verdict]


def play(design, score, results=None):
    """A whole study, with `score(trial)` in place of training. Returns how it stands, and the runs that it took."""
    results = dict(results or {})
    while (standing := plan(design, results)).wanted:
        results |= {trial: score(trial) for trial in standing.wanted}
    return standing, results


def simulate(world, studies, first=0):
    """The shares of studies with a false verdict, of those with an interval that misses, and of decided verdicts."""
    counts, design = Counter(), world.design()
    for study in range(first, first + studies):
        standing, results = play(design, lambda trial, study=study: world.score(trial, study))
        ladders = zip(standing.verdicts, world.factors, strict=True)
        judged = [(found, factor * world.step_cost) for ladder, factor in ladders for found in ladder]
        counts["false"] += any(world.is_false(*one) for one in judged)
        counts["missed"] += any(
            f.on_cost and not (f.low or 0) <= factor <= (f.high or math.inf) for f, factor in judged
        )
        counts["decided"] += np.mean([found.decided for found, _ in judged])
        counts["rounds"] += len(results) / len(standing.cells)
    return {name: total / studies for name, total in counts.items()}


EDGES = (1.2, 1.2, 1 / 1.2, 1 / 1.2)
PROSE = World(curve="gentle", noise=0.003, bowl=0.014, budgets=(0.5, 1.0))
WORLDS = {
    "Equal configs on a steep curve": World(),
    "The same with twice the noise, half of it shared by a seed's runs": World(noise=0.2, shared=0.5),
    "Equal configs on a gentle curve": PROSE,
    "Only two of them": replace(PROSE, factors=(1,)),
    "Two at one budget, without tuning": replace(PROSE, factors=(1,), budgets=(1.0,), tuned=False),
    "A flat curve": World(curve="flat", noise=0.003, bowl=0.005),
    "Best rates that are up to eight times off": World(best_rates=(2, 0.35, 1.4, 8)),
    "Noise that differs between cells by a factor of 1.6": World(uneven=0.47),
    "Noise that doubles with the budget, in two configs": World((1,), growth=1),
    "A loss that is lopsided in the rate": replace(PROSE, bowl=0.03, shape="lopsided", best_rates=(1.5, 0.5, 0.7, 4)),
    "A cliff just above the best rate": replace(PROSE, shape="cliff", best_rates=(1.5, 0.5, 0.7, 4)),
    "Skewed noise": World(noise=0.16, skewed=True),
    "One run in 25 fails": World(failures=0.04),
    "One run in five fails": World(failures=0.2),
    "The same, but never the base's": World(failures=0.2, base_fails=False),
    "Three runs in ten learn the task, by luck": World(curve="flat", noise=0.01, lucky=0.3, budgets=(0.5, 1.0)),
    "Half of them do, in two configs without tuning": World((1,), "flat", 0.01, lucky=0.5, budgets=(1.0,), tuned=False),
    "Every config has half of its loss on one line in 250": World(rare_lines="all"),
    "Every config but the base has": World(rare_lines="others"),
    "Configs at the margin, on a bent curve": World(EDGES, "bent"),
    "The same on a gentle curve": replace(PROSE, factors=EDGES),
    "The same on a curve with a floor": World(EDGES, "floored", 0.055),
    "The same at two budgets": World(EDGES, "floored", 0.055, budgets=(0.5, 1.0)),
    "The same with uneven and skewed noise, a lopsided loss and failed runs": World(
        EDGES, "bent", shape="lopsided", best_rates=(1.5, 0.5, 0.7, 2), uneven=0.47, skewed=True, failures=0.04
    ),
    "Steps that cost three times as much and go three times as far, on a slope that noise hides": replace(
        PROSE, factors=(1 / 3,) * 4, step_cost=3, noise=0.02
    ),
    "Factors of 0.45, 0.8, 1.05 and 1.6": World((0.45, 0.8, 1.05, 1.6), "bent"),
}

if __name__ == "__main__":
    for name, world in WORLDS.items():
        shares = simulate(world, int(sys.argv[1]))
        print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in shares.items()), flush=True)
