"""Loss against budget, on log-log axes. A gap in loss between two such curves is read as a gap in steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cipherseq.study.fits import Point
from cipherseq.study.scores import ERROR_RATE, quantile

FLAT = 0.03  # a slope at which twice the steps take 2% off the loss
REACH = math.log(2)  # beyond the ends of the ladder; further out there is only a bound
BEND = 0.2  # at the least, a curve's slope at a budget may be this far off that of the straight line to the next
POINTS = 60  # at which a curve is read, on each side of a budget


def error_of(points: Sequence[Point], alpha: float) -> tuple[float, float]:
    """The variance of a difference between two cells, and its quantile of t (Welch, 1947)."""
    variance = sum(point.variance for point in points)
    return variance, quantile(variance**2 / sum(point.variance**2 / point.freedom for point in points), alpha)


@cache
def places_around(budgets: tuple[float, ...], index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Moves in log steps from a budget [N], each budget's share in the loss there [N, B], and each bend's [N, B-1]."""
    places, spaced = np.log(budgets) - math.log(budgets[index]), np.linspace(0, 1, POINTS + 1) ** 2
    moves = np.concatenate([spaced[::-1] * (places[0] - REACH), spaced[1:] * (places[-1] + REACH)])
    segment, rows = (np.searchsorted(places, moves) - 1).clip(0, len(places) - 2), np.arange(len(moves))
    along = (moves - places[segment]) / np.diff(places)[segment]  # the outer segments go on, beyond 0 and 1
    shares, arcs = np.zeros((len(moves), len(places))), np.zeros((len(moves), len(places) - 1))
    shares[rows, segment], shares[rows, segment + 1], arcs[rows, segment] = 1 - along, along, along * (1 - along)
    return moves, shares, arcs


@dataclass(frozen=True)
class Curve:
    """Of one config, seen from one of its budgets."""

    budgets: tuple[float, ...]  # rising, and at least two
    points: Sequence[Point]
    index: int

    def beside(self, upwards: bool) -> int:
        """The next budget in that direction, or the only neighbour at an end of the ladder."""
        wanted = self.index + (1 if upwards else -1)
        return wanted if 0 <= wanted < len(self.budgets) else 2 * self.index - wanted

    def slope(self, upwards: bool) -> tuple[float, float]:
        """The least and the most by which the loss may fall for each log step, towards the budget beside this one."""
        shorter, longer = sorted((self.index, self.beside(upwards)))
        variance, t = error_of(ends := (self.points[shorter], self.points[longer]), ERROR_RATE)
        fall, error = ends[0].loss - ends[1].loss, t * math.sqrt(variance)
        width = math.log(self.budgets[longer] / self.budgets[shorter])
        return (fall - error) / width, (fall + error) / width

    def falls(self, upwards: bool) -> bool:
        return self.slope(upwards)[0] > FLAT

    @property
    def reach(self) -> tuple[float, float]:
        """The furthest moves at which the curve is read."""
        moves, _, _ = places_around(self.budgets, self.index)
        return float(moves[0]), float(moves[-1])

    def moves_to(self, base: Point, alpha: float, by_lines: float) -> tuple[float, float, float]:
        """The move in log steps that reaches the base's loss, between its interval's ends. Out of reach is infinite.

        The interval holds each move at which the curve cannot be told from that loss (Fieller, 1954).
        """
        moves, shares, arcs = places_around(self.budgets, self.index)
        losses, widths = np.array([point.loss for point in self.points]), np.diff(np.log(self.budgets))
        falls = losses[:-1] - losses[1:]
        # The true curve bends, as a parabola through three budgets shows, and may bend as much again either way.
        kinks = (np.diff(falls / widths) / (widths[1:] + widths[:-1])).tolist() or [0.0]
        bends = np.array([max(kinks[max(0, n - 1) : n + 1], key=abs) for n in range(len(widths))]) * widths**2
        seen, unseen = arcs @ bends, arcs @ np.maximum(abs(bends), BEND * abs(falls))
        _, t = error_of([self.points[self.index], base], alpha)
        variances = shares**2 @ [point.variance for point in self.points] + base.variance
        gaps, errors = shares @ losses - base.loss, np.sqrt(t * t * variances + by_lines**2 + unseen**2)
        lowest, highest = gaps - errors + np.minimum(seen, 0), gaps + errors + np.maximum(seen, 0)
        return first_zero(lowest, moves), first_zero(gaps, moves), first_zero(highest, moves)


def first_zero(gaps: np.ndarray, moves: np.ndarray) -> float:
    """From the middle, towards more steps if the gap is above zero there, and towards fewer if it is below."""
    side = 1 if gaps[POINTS] > 0 else -1
    left, moves = side * gaps[POINTS::side], moves[POINTS::side]
    end = int((left <= 0).argmax())
    if not end:
        return side * math.inf if left[0] else 0.0
    return float(moves[end - 1] + (moves[end] - moves[end - 1]) * left[end - 1] / (left[end - 1] - left[end]))
