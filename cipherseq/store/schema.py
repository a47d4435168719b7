"""The types of what a run stores beside its weights."""

from typing import Any

from cipherseq.config.schema import Config
from cipherseq.config.values import Checked
from cipherseq.data.line_protocol import LineProtocol
from cipherseq.metrics.summary import Diagnostics, Scores


class CorpusFacts(Checked):
    name: str
    fingerprint: str
    lines: dict[str, int]  # of each split


class StoredProtocol(Checked):
    source_format: str
    piece_length: int | None
    cut_at: int | None
    length_ratio: float
    aligned: bool | None = None  # release 0.1 did not record it


class ScoringProtocol(StoredProtocol):
    recipe: Any
    bleu_signature: str


class StoredFamiliarity(Checked):
    alphabets: list[str]
    successors: list[list[int]]
    tolerance: int


class Description(Checked):
    """All that is needed to rebuild a model. Every checkpoint and export has one."""

    format: int
    config: Config
    tokenizers: dict[str, Any]
    protocol: StoredProtocol
    corpus: CorpusFacts
    familiarity: StoredFamiliarity | None = None

    def line_protocol(self) -> LineProtocol:
        stored, recipe = self.protocol, self.config.recipe
        # Aligned pairs get a ratio of exactly 1. Text that is not aligned can have it by chance, but is never cropped.
        inferred = stored.length_ratio == 1 and bool(
            stored.source_format != "text" or recipe.crops or recipe.piece_length
        )
        aligned = inferred if stored.aligned is None else stored.aligned
        return LineProtocol(**stored.model_copy(update={"aligned": aligned}).known())


class Hardware(Checked):
    device: str
    threads: int
    cores: int | None
    ranks: int


class RunFacts(Checked):
    """What is known before the first step. A dry run's metrics.json holds only this."""

    parameters: int
    vocabulary: dict[str, int] | None = None  # of each side; release 0.1 did not record it
    corpus: CorpusFacts
    protocol: ScoringProtocol
    versions: dict[str, str]


class Metrics(RunFacts):
    """A finished run's metrics.json. A callback may add keys of its own."""

    test: Scores  # as much as score_test asked for
    test_beam: Scores | None = None
    validation: Scores
    baselines: dict[str, Scores]
    diagnostics: Diagnostics
    cost: dict[str, float]
    train_seconds: float
    steps: int
    hardware: Hardware
    recovered_key: str | None = None  # in hex, by the classical attack; an export leaves it out

    @property
    def decoded(self) -> bool:
        return "sequence_accuracy" in self.test
