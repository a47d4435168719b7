"""One config, with its runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cipherseq.analysis.runs import Run
from cipherseq.config.labels import losses_compare
from cipherseq.config.schema import Config
from cipherseq.studies.verdicts import MARGIN, Pair, Score, Verdict, judge

Curve = tuple[Sequence[float], Sequence[float]]
NEAR_THE_FLOOR = 0.9  # of its edit distance


@dataclass(frozen=True)
class Variant:
    label: str
    config: Config
    runs: list[Run] = field(default_factory=list)  # one for each seed that finished, in order
    diverged: list[int] = field(default_factory=list)  # the seeds that did not
    name: str = ""  # for a folder
    rate: float | None = None  # None until tuning has chosen it

    def values(self, *keys: str) -> list[float]:
        """A figure from each run's metrics.json, for the runs that have it."""
        found: list = [run.figures for run in self.runs]
        for key in keys:
            found = [node[key] for node in found if key in node]
        return found

    @property
    def decoded(self) -> "Variant":
        """With only the runs whose test lines were decoded."""
        return replace(self, runs=[run for run in self.runs if run.metrics.decoded])

    @property
    def has_predictions(self) -> bool:
        return bool(self.runs) and all(run.predictions for run in self.runs)

    @property
    def at_floor(self) -> bool:
        """Whether it does hardly better than the task's own answer without skill."""
        edits, floor = self.values("test", "levenshtein"), self.values("baselines", "task_floor", "levenshtein")
        return bool(floor) and sum(edits) > NEAR_THE_FLOOR * sum(floor)

    def scores(self, test_set: str | None = None) -> dict[int, Score]:
        """By seed."""
        finished = {run.config.seed: run.test_sets[test_set] if test_set else run.score for run in self.runs}
        return finished | dict.fromkeys(self.diverged, Score(math.inf))


def paired(ours: dict[int, Score], base: dict[int, Score]) -> list[Pair]:
    """Equal seeds go together, and then the rest in order, for as long as both sides have some."""
    shared = sorted(ours.keys() & base.keys())
    orders = (shared + sorted(side.keys() - shared) for side in (ours, base))
    return [(ours[a], base[b]) for a, b in zip(*orders, strict=False)]


def verdict_on(
    ours: Variant, base: Variant, alpha: float, margin: float = MARGIN, test_set: str | None = None
) -> Verdict:
    """One look at all the seeds that there are."""
    if not losses_compare(ours.config, base.config):
        return Verdict("unresolved", 0, withheld="a loss on whole words compares only under the same vocabulary")
    return judge(paired(ours.scores(test_set), base.scores(test_set)), alpha, margin)
