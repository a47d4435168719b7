"""Loss against budget, on log-log axes. A gap in loss between two such curves is read as a gap in steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from cipherseq.study.intervals import ERROR_RATE, Estimate, Score, log_ratio, trimmed_mean

FLAT = 0.03  # a slope at which twice the steps take 2% off the loss
REACH = math.log(2)  # beyond the ends of the ladder; further out there is only a bound
BEND = 0.2  # at the least, a curve's slope at a budget may be this far off that of the straight line to the next
POINTS = 200  # at which a curve is read, on each side of a budget


@dataclass(frozen=True)
class Segment:
    """The straight line between two neighbouring budgets."""

    width: float  # the logarithm of their ratio
    fall: float  # of the logarithm of the loss
    error: float  # of the fall: half of its interval

    @property
    def trend(self) -> Literal["falls", "flat", "unclear"]:
        """A rising one counts as flat."""
        least = FLAT * self.width
        return "falls" if self.fall - self.error > least else "flat" if self.fall + self.error <= least else "unclear"


@dataclass(frozen=True)
class Curve:
    budgets: Sequence[float]  # rising
    segments: Sequence[Segment]

    @classmethod
    def through(cls, budgets: Sequence[float], runs: Sequence[Sequence[Score]]) -> "Curve":
        """`runs` has one config's seeds at each budget, in order. A segment uses the seeds that both its ends have."""
        segments = []
        for (shorter, before), (longer, after) in pairwise(zip(budgets, runs, strict=True)):
            falls = [log_ratio(*pair) for pair in zip(before, after, strict=False)]
            centre, error = trimmed_mean(falls)
            half = Estimate(centre, len(falls), error).by_seeds(ERROR_RATE)
            segments.append(Segment(math.log(longer / shorter), centre, half))
        return cls(budgets, segments)

    def beside(self, index: int, upwards: bool) -> int:
        """The segment that leaves a budget in that direction, or the nearest one at an end of the ladder."""
        return min(max(index - (not upwards), 0), len(self.segments) - 1)

    def band(self, index: int, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the log loss falls when the log steps move from a budget by moves [N], and the error of that [N]."""
        places = np.log(self.budgets)
        widths, falls, errors = np.array([(one.width, one.fall, one.error) for one in self.segments]).T
        least, most = np.zeros_like(widths), np.ones_like(widths)
        least[0], most[-1] = -np.inf, np.inf  # the outer segments go on

        def along(points: np.ndarray) -> np.ndarray:
            """points [N] -> [N, segments], from 0 at a segment's start to 1 at its end."""
            return ((points[:, None] - places[:-1]) / widths).clip(least, most)

        shares = along(places[index] + moves)
        covered = shares - along(places[[index]])
        # The true curve bends, by about as much as neighbouring segments differ. A parabola allows for that.
        kinks = np.pad(np.abs(np.diff(falls / widths)), 1)
        bends = np.maximum(BEND * np.abs(falls), np.maximum(kinks[:-1], kinks[1:]) * widths / 2)
        return covered @ falls, np.abs(covered) @ errors + np.abs(shares * (1 - shares)) @ bends

    def reach(self, index: int) -> tuple[float, float]:
        """The furthest moves from a budget at which the curve is read."""
        here = self.budgets[index]
        return math.log(self.budgets[0] / here) - REACH, math.log(self.budgets[-1] / here) + REACH

    def steps_for(self, index: int, gaps: tuple[float, float, float]) -> tuple[float, float, float]:
        """The moves in log steps that close a gap in log loss and its interval's ends. Out of reach is infinite."""
        down, up = (np.linspace(0, 1, POINTS) ** 2 * end for end in self.reach(index))
        (fall_down, error_down), (fall_up, error_up) = self.band(index, down), self.band(index, up)

        def closing(gap: float, luck: int) -> float:
            """With luck the loss is as low as the band allows, and without it as high."""
            if gap > 0:
                return first_reaching(gap, fall_up + luck * error_up, up)
            return first_reaching(-gap, -fall_down - luck * error_down, down)

        low, centre, high = gaps
        return closing(low, 1), closing(centre, 0), closing(high, -1)


def first_reaching(level: float, values: np.ndarray, moves: np.ndarray) -> float:
    """`values` start at 0, and `level` is at least that."""
    if not (values >= level).any():
        return math.copysign(math.inf, moves[-1])
    end = int(np.argmax(values >= level))
    return float(np.interp(level, values[end - 1 : end + 1], moves[end - 1 : end + 1])) if end else 0.0
