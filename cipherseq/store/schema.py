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

    def for_decoding(self) -> LineProtocol:
        return LineProtocol(self.source_format, self.piece_length, self.cut_at, self.length_ratio)


class ScoringProtocol(StoredProtocol):
    recipe: Any
    bleu_signature: str


class Description(Checked):
    """All that is needed to rebuild a model. Every checkpoint and export has one."""

    format: int
    config: Config
    tokenizers: dict[str, Any]
    protocol: StoredProtocol
    corpus: CorpusFacts


class Hardware(Checked):
    device: str
    threads: int
    cores: int | None
    ranks: int


class RunFacts(Checked):
    """What is known before the first step. A dry run's metrics.json holds only this."""

    parameters: int
    corpus: CorpusFacts
    protocol: ScoringProtocol
    versions: dict[str, str]


class Metrics(RunFacts):
    """A finished run's metrics.json. A callback may add keys of its own."""

    test: Scores
    test_beam: Scores | None = None
    validation: Scores
    baselines: dict[str, Scores]
    diagnostics: Diagnostics
    cost: dict[str, float]
    train_seconds: float
    steps: int
    hardware: Hardware
