"""From the runs that have finished to the runs that should come next. It reads no clock and no file.

A study first tunes every config's learning rate on validation, with one seed. It then adds fresh seeds in stages,
and looks at each comparison only when a stage is complete.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from cipherseq.study.verdicts import Score, Verdict, judge, share_of_errors

LOOKS = (3, 5, 8, 12, 18, 27, 40, 60, 90, 135)  # seeds
MOST_RATES = 9
RATE_TOLERANCE = 1.05  # one seed cannot tell two rates apart more finely than this


class Trial(NamedTuple):
    config: int  # 0 is the base
    rate: float
    seed: int


Results = Mapping[Trial, Score]  # on validation for the tuning seed, and on the test split for the others


@dataclass(frozen=True)
class Design:
    rates: tuple[float, ...]  # of each config, as it was given: the centre of its grid
    tuned: bool
    tuning_seed: int  # verdicts use the seeds after it
    margin: float

    def trial(self, config: int, doublings: int) -> Trial:
        return Trial(config, self.rates[config] * 2.0**doublings, self.tuning_seed)

    def trials(self, grid: range) -> list[Trial]:
        return [self.trial(config, doublings) for doublings in grid for config in range(len(self.rates))]


def best_on(grid: range, config: int, design: Design, results: Results) -> int:
    """A tie goes to the lower rate, so a config that diverges everywhere sends the grid downwards."""
    return min(grid, key=lambda doublings: results[design.trial(config, doublings)].bits)


def rate_grid(design: Design, results: Results) -> range:
    """In doublings of each config's own rate. It widens for all configs at once, so all get the same effort."""
    grid = range(-1, 2) if design.tuned else range(0)
    while 0 < len(grid) < MOST_RATES and all(trial in results for trial in design.trials(grid)):
        bests = {best_on(grid, config, design, results) for config in range(len(design.rates))}
        if grid[0] in bests and not (grid[-1] in bests and -grid[0] > grid[-1]):  # the two edges take turns
            grid = range(grid.start - 1, grid.stop)
        elif grid[-1] in bests:
            grid = range(grid.start, grid.stop + 1)
        else:
            break
    return grid


def chosen_rates(design: Design, results: Results) -> list[float] | None:
    """None until tuning is over. A near tie goes to the rate that suits most, lest noise pass for a difference."""
    if not design.tuned:
        return list(design.rates)
    trials = design.trials(rate_grid(design, results))
    if any(trial not in results for trial in trials):
        return None
    suited = []
    for config in range(len(design.rates)):
        ranked = sorted((results[trial].bits, trial.rate) for trial in trials if trial.config == config)
        suited.append([rate for bits, rate in ranked if bits < RATE_TOLERANCE * ranked[0][0]] or [ranked[0][1]])
    votes = Counter(rate for rates in suited for rate in rates)
    base = max(suited[0], key=votes.__getitem__)
    return [base if base in rates else rates[0] for rates in suited]


def paired_trials(design: Design, rates: list[float], config: int, seeds: int) -> list[tuple[Trial, Trial]]:
    fresh = range(design.tuning_seed + 1, design.tuning_seed + 1 + seeds)
    return [(Trial(config, rates[config], seed), Trial(0, rates[0], seed)) for seed in fresh]


def verdicts(design: Design, results: Results) -> list[Verdict]:
    """For each config but the base: the first look that decides it, or else its latest look."""
    rates, others = chosen_rates(design, results), range(1, len(design.rates))
    alpha = share_of_errors(len(others) * len(LOOKS))
    found = []
    for config in others:
        trials = paired_trials(design, rates, config, LOOKS[-1]) if rates else []
        done = takewhile(lambda pair: pair[0] in results and pair[1] in results, trials)
        pairs = [(results[ours], results[base]) for ours, base in done]
        verdict = replace(judge([], alpha), more_seeds=LOOKS[0])
        for seeds in LOOKS:
            if verdict.verdict == "unresolved" and seeds <= len(pairs):
                verdict = judge(pairs[:seeds], alpha, design.margin, LOOKS)
        found.append(verdict)
    return found


def next_trials(design: Design, results: Results) -> list[Trial]:
    """The trials that are missing from each open stage, the most urgent first. None at all once the study is over."""
    rates = chosen_rates(design, results)
    if rates is None:
        return [trial for trial in design.trials(rate_grid(design, results)) if trial not in results]
    wanted: set[Trial] = set()
    for config, verdict in enumerate(verdicts(design, results), start=1):
        if verdict.verdict == "unresolved" and not verdict.withheld:
            seeds = next((look for look in LOOKS if look > verdict.seeds), 0)
            wanted.update(*paired_trials(design, rates, config, seeds))
    return sorted(wanted - results.keys(), key=lambda trial: (trial.seed, trial.config))
