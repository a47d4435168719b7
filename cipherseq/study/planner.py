"""From the runs that have finished to the verdicts and the next round. It reads no clock and no file.

A round is one new seed of each cell that a comparison still needs. No round is planned until the last one has ended, so
the outcome does not depend on the order in which runs end, or on how many train at a time.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cipherseq.study.design import Design, Results, Trial
from cipherseq.study.evidence import Evidence, Reading
from cipherseq.study.fits import Cell, Place, Run, fit_cell, held_out, points_of, rounded
from cipherseq.study.scores import Score
from cipherseq.study.verdicts import Verdict

OPENING = (-1, 0, 1)  # the rates of the first rounds, in doublings from the starting rate
DITHER = 1 / 3  # of a doubling, to either side of the best rate
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 5, 7, 12
FEWEST_NEAR = 3  # runs near a cell's best rate, before a forecast may end its comparison
NOMINAL_ERROR_RATE = 0.03  # stopping, tuning and skewed noise each make t a little too bold, and ERROR_RATE must hold
HOPE = 0.035  # noise is only estimated, so a forecast may be too wide by this share for each round that is left


@dataclass(frozen=True)
class Standing:
    cells: Mapping[Place, Cell]
    verdicts: list[list[Verdict]]  # on each config but the base, at each budget
    wanted: list[Trial]  # what is left of this round, or else the next one; none once the study is over
    steps_left: int = 0  # a forecast


def counts(trial: Trial, score: Score | None, design: Design) -> bool:
    """A folder can hold runs from other flags, and from an earlier release, which scored each run on one split."""
    if score and (math.isnan(score.bits) or (design.tuned and score.validation is None)):
        return False
    return design.tuned or trial.rate == design.rates[trial.config]


def cells_of(design: Design, results: Results) -> dict[Place, Cell]:
    runs: dict[Place, list[Run]] = {(n, budget): [] for n in range(len(design.rates)) for budget in design.budgets}
    for trial, score in sorted(results.items(), key=lambda run: run[0].seed):
        if score and counts(trial, score, design):
            runs[trial[:2]].append((trial, score))
    return {place: fit_cell(tuple(own), design.tuned) for place, own in runs.items()}


def next_rates(cell: Cell, place: Place, design: Design) -> list[float]:
    """Only validation chooses them. The opening rounds wait for nothing, so they are asked for together."""
    start, tried = design.starting_rate(*place), [trial.rate for trial, _ in cell.runs]
    if not design.tuned:
        return [start] * max(1, FEWEST_ROUNDS - len(tried))
    opening = [rate for move in OPENING if (rate := rounded(start * 2**move)) not in tried]
    move = cell.step_out or (DITHER if len(tried) % 2 else -DITHER)
    return opening or [rounded((cell.fit.rate if cell.fit else min(tried)) * 2**move)]


def goal_of(reading: Reading, margin: float) -> float:
    """The width at which a comparison ends. At either of the two, it is decided."""
    by_distance = abs(math.log(reading.ratio(reading.centre))) / 3
    return by_distance if reading.metric == "bits_per_char" else max(by_distance, math.log1p(margin) / 2)


def still_needed(evidence: Evidence) -> tuple[list[Place], int]:
    """The cells that this comparison needs more runs of, and a forecast of how many. It stops on width."""
    cells, rounds, reading = evidence.cells, evidence.rounds, evidence.reading
    if rounds < FEWEST_ROUNDS:
        return evidence.places, USUAL_ROUNDS - rounds
    at_floor = all(cell.unlearnt for cell in evidence.both)
    for place, cell in zip(evidence.places, evidence.both, strict=True):
        improving = min(cell.runs, key=held_out) is cell.runs[-1]
        if cell.step_out and cell.rounds < MOST_ROUNDS and (improving or not at_floor):
            return [place], 1
    if at_floor or not any(cell.fit for cell in evidence.both):
        return [], 0
    if not (reading and evidence.has_interval):
        is_lost = evidence.design.tuned and not all(cell.fit for cell in evidence.both)
        return ([], 0) if is_lost or evidence.ranked != "unresolved" else (evidence.places, 1)
    goal, is_decided = goal_of(reading, evidence.design.margin), evidence.outcome(reading) != "unresolved"
    if reading.width <= goal:
        return [], 0
    if scarce := [place for place in evidence.places if len(cells[place].near) < FEWEST_NEAR]:
        return scarce, 1  # what looks like noise may be the misfit of a parabola to far rates
    last = evidence.read({place: max(0, MOST_ROUNDS - cells[place].rounds) for place in evidence.leans_on})
    may_narrow = last.width <= (1 + HOPE * (MOST_ROUNDS - rounds)) * goal_of(last, evidence.design.margin)
    if may_narrow or (not is_decided and evidence.outcome(last) != "unresolved"):
        more = rounds * (min(reading.width / max(goal, 1e-9), 2) ** 2 - 1)
        return evidence.leans_on, max(1, min(math.ceil(more), MOST_ROUNDS - rounds))
    return [], 0


def comparisons_of(design: Design, cells: Mapping[Place, Cell], error_rate: float) -> Iterator[Evidence]:
    """They share the error rate. A lone one would use up all the room that it leaves, so it gets half."""
    points, alpha = points_of(cells), error_rate / max(2, (len(design.rates) - 1) * len(design.budgets))
    return (Evidence(design, cells, points, config, budget, alpha) for config, budget in cells if config)


def plan(design: Design, results: Results) -> Standing:
    cells = cells_of(design, results)
    verdicts: dict[int, list[Verdict]] = defaultdict(list)
    needed, foreseen = set(), defaultdict[Place, int](int)
    for evidence in comparisons_of(design, cells, NOMINAL_ERROR_RATE):
        places, more = still_needed(evidence)
        runs = {place: cells[place].rounds for place in places if cells[place].rounds < MOST_ROUNDS}
        for place in runs:
            if runs[place] == min(runs.values()):  # a config that joins later first catches up with the base
                needed.add(place)
            foreseen[place] = max(foreseen[place], min(runs.values()) + more - runs[place])
        verdicts[evidence.config].append(evidence.verdict(more if runs else 0))
    # A new config shares the noise and the error rate, so nothing else goes on until it has had its first rounds.
    needed = {place for place in needed if cells[place].rounds < FEWEST_ROUNDS} or needed

    wanted = [trial for trial, score in results.items() if not score and counts(trial, None, design)]
    seeds: dict[Place, int] = {}
    for trial in results:
        seeds[trial[:2]] = max(seeds.get(trial[:2], design.seed), trial.seed + 1)
    wanted = wanted or [
        Trial(*place, rate, seed)
        for place in needed
        for seed, rate in enumerate(next_rates(cells[place], place, design), seeds.get(place, design.seed))
    ]
    wanted.sort(key=lambda trial: (trial.seed, -design.steps_of(*trial[:2]), trial))  # short runs fill the last gaps
    steps_left = sum(design.steps_of(*place) * more for place, more in foreseen.items())
    return Standing(cells, list(verdicts.values()), wanted, steps_left)
