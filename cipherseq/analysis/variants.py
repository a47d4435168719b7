"""One config, with its runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cipherseq.analysis.runs import Run
from cipherseq.config.schema import Config

Curve = tuple[Sequence[float], Sequence[float]]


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
