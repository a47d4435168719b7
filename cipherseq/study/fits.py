"""One fit of all the runs of a cell, which is a config at a budget: its best rate, and its loss there.

Rates are in doublings, and losses are logarithms. Validation places the lowest point of a parabola, and the test losses
give the height there. So no run is spent on tuning alone, and the doubt from tuning is inside the standard error.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import median, median_low

import numpy as np

from cipherseq.study.design import Trial
from cipherseq.study.scores import FAR_OFF, LEAST_BITS, Score

NEAR = 0.6  # doublings from the best rate, within which a run is typical of its cell
WIDE, NARROW = 1.6, 0.7  # doublings from the best rate, at which a run has half of its weight
MISFIT = 3  # the narrow fit is taken where the wide one leaves this many times its variance
CLIFF = 4  # a run has half of its weight at this many times the height that three quarters of the runs stay under
EDGE = 0.15  # doublings; a lowest point this near to the outermost rate may lie beyond it
SHARED_FREEDOM = 8  # the most degrees of freedom that a cell gains from the others

Run = tuple[Trial, Score]
Place = tuple[int, float]  # of a cell: its config and its budget


@dataclass(frozen=True)
class Fit:
    rate: float
    loss: float  # on the test split
    validation: float
    noise: float  # the variance of one run, by the residuals
    freedom: float  # the degrees of freedom of `noise`
    worth: float  # the loss is as well known as a mean of this many runs
    parabola: Sequence[float]  # on validation: the factors of 1, x and x², where x is log2 of the rate


@dataclass(frozen=True)
class Cell:
    runs: Sequence[Run]  # in the order of their seeds
    sound: Sequence[Run] = ()  # those that did not fail
    fit: Fit | None = None
    step_out: float = 0.0  # while the best rate is at an edge, the doublings from it to the next one to try
    untuned: int = 0  # of its runs, all but one of those from a start without tuning

    @property
    def rounds(self) -> int:
        return len(self.runs) - self.untuned

    @property
    def rate(self) -> float | None:
        return rounded(self.fit.rate) if self.fit else None

    @cached_property
    def near(self) -> list[Run]:
        return [run for run in self.runs if not self.fit or is_near(run[0].rate, self.fit.rate)]

    @cached_property
    def failed(self) -> int:
        """A failure far from the best rate is part of the search, and is not held against the config."""
        return len({*self.near} - {*self.sound})

    @cached_property
    def is_erratic(self) -> bool:
        """If a third of the runs fail, or one ends far below the rest, a few cannot show which kind is typical."""
        bits = [held_out(run) for run in self.near]
        return bool(bits) and (3 * self.failed >= len(bits) or FAR_OFF * min(bits) < median_low(bits))

    @cached_property
    def unlearnt(self) -> str | None:
        """As a run's. One run that has learnt the task shows that the cell can."""
        return min((score.unlearnt for _, score in self.sound if score.unlearnt is not None), default=None)


def rounded(rate: float) -> float:
    """It names a folder."""
    return float(f"{rate:.3g}")


def is_near(rate: float, best: float) -> bool:
    return best / 2**NEAR <= rate <= best * 2**NEAR


def held_out(run: Run) -> float:
    """The loss that may choose among runs. Those of an earlier release may have no validation, and choose nothing."""
    return run[1].bits if run[1].validation is None else run[1].validation


def lowest_point(parabola: Sequence[float], least: float, most: float) -> float:
    _, slope, bend = [*parabola, 0.0, 0.0][:3]
    if bend > 0:
        return min(max(-slope / (2 * bend), least), most)
    return min(least, most, key=lambda x: slope * x + bend * x * x)


def fitted(x: np.ndarray, losses: np.ndarray, weights: np.ndarray, span: tuple[float, float]) -> Fit:
    """By weighted least squares. x and weights are [runs], and losses [runs, 2] has validation and then test."""
    weights = weights / weights.max()
    powers = np.vander(x, min(3, len({*x.tolist()})), increasing=True)  # a mean, where there is only one rate
    solver = np.linalg.solve(powers.T * weights @ powers, powers.T * weights)  # [powers, runs]
    parabola, hat = (solver @ losses[:, 0]).tolist(), powers @ solver
    best = lowest_point(parabola, *span)
    shares = best ** np.arange(len(parabola)) @ solver  # [runs]: how much each counts at the best rate
    freedom, residuals = max(0.0, float(weights @ (1 - hat.diagonal()))), losses[:, 1] - hat @ losses[:, 1]
    validation, loss = np.maximum(shares @ losses, losses.min(0)).tolist()  # a cliff can bend it below every run
    noise, worth = float(weights @ residuals**2) / max(freedom, 0.5), 1 / float(shares**2 @ (1 / weights))
    return Fit(2**best, loss, validation, noise, freedom, worth, parabola)


@lru_cache(maxsize=1024)
def fit_cell(runs: tuple[Run, ...], tuned: bool) -> Cell:
    finite = [bits for bits in map(held_out, runs) if bits < math.inf]
    sound = [run for run in runs if finite and held_out(run) <= FAR_OFF * max(median_low(finite), LEAST_BITS)]
    if not sound:
        return Cell(runs, step_out=-1.0 if tuned else 0.0)
    losses = np.log(np.maximum([(held_out(run), run[1].bits) for run in sound], LEAST_BITS))
    if not tuned:
        mean = fitted(np.zeros(len(sound)), losses, np.ones(len(sound)), (0, 0))
        return Cell(runs, sound, replace(mean, rate=sound[0][0].rate))

    # A parabola holds only near its lowest point, and the loss often climbs a cliff on one side of that.
    x, heights = np.log2([trial.rate for trial, _ in sound]), losses[:, 0] - losses[:, 0].min()
    usual = max(sorted(heights.tolist())[math.ceil(0.75 * len(x)) - 1], 1e-3)
    low = 1 / (1 + (heights / (CLIFF * usual)).clip(0, 20) ** 4)
    span = float(x[low > 0.1].min()), float(x[low > 0.1].max())

    def around(fit: Fit, window: float) -> Fit:
        return fitted(x, losses, low / (1 + (abs(x - math.log2(fit.rate)) / window).clip(0, 4) ** 6), span)

    wide = around(fitted(x, losses, low, span), WIDE)
    narrow = around(wide, NARROW)
    fit = narrow if narrow.freedom > 0.7 and MISFIT * narrow.noise < wide.noise else wide
    tried = [math.log2(trial.rate) for trial, _ in runs]
    repeats = next((n for n, rate in enumerate(tried) if rate != tried[0]), len(tried))
    return Cell(runs, sound, fit, step_out(math.log2(fit.rate), span, tried), repeats - 1)


def step_out(best: float, span: tuple[float, float], tried: Sequence[float]) -> float:
    """A doubling, or half of one towards a run that failed. Two that failed there are a wall, and no edge."""
    for side, edge in zip((-1, 1), span, strict=True):
        failed = sum(side * (x - edge) > 1e-6 for x in tried)
        if abs(best - edge) < EDGE and failed < 2:
            return side / 2**failed
    return 0.0


@dataclass(frozen=True)
class Point:
    """A cell's loss, and how well that is known."""

    loss: float
    noise: float
    worth: float
    freedom: float

    @property
    def variance(self) -> float:
        return self.noise / self.worth

    def after(self, runs: int) -> "Point":
        """A forecast. A run beside the best rate is worth a little less than one at it."""
        return Point(self.loss, self.noise, self.worth + 0.9 * runs, self.freedom + runs)


def points_of(cells: Mapping[Place, Cell]) -> dict[Place, Point]:
    """A few runs can agree by luck, so no cell counts as quieter than the median one, of the study or of its budget.

    In return a cell gains degrees of freedom from the others. There are no points until some fit has residuals.
    """
    fits = {place: cell.fit for place, cell in cells.items() if cell.fit}
    telling = {place: fit for place, fit in fits.items() if fit.freedom > 0.5}
    if not telling:
        return {}
    typical, total = median(fit.noise for fit in telling.values()), sum(fit.freedom for fit in telling.values())
    floors = {
        budget: max(typical, median([fit.noise for (_, own), fit in telling.items() if own == budget] or [0]))
        for budget in {budget for _, budget in fits}
    }
    return {
        place: Point(
            fit.loss,
            max(fit.noise, floors[place[1]], 1e-12),
            fit.worth,
            max(0.5, fit.freedom + min(SHARED_FREEDOM, (total - fit.freedom) / 3)),
        )
        for place, fit in fits.items()
    }
