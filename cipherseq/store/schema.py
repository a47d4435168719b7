"""The types of what a run stores beside its weights."""

from collections.abc import Container, Sequence
from typing import Annotated, Any

from pydantic import Field

from cipherseq.config.schema import Config
from cipherseq.config.values import Checked, CountOrNull, Positive, Whole
from cipherseq.data.line_protocol import LineProtocol
from cipherseq.limits import BLEU_TOKENIZERS
from cipherseq.metrics.readings import Reading
from cipherseq.metrics.summary import Diagnostics, Scores

TEXT_SCORES = ("bit_accuracy", "sequence_accuracy", "levenshtein", "bleu", "chrf", "rouge1", "rouge2", "rougeL")
Hex = Annotated[str, Field(pattern="^([0-9a-f]{2})*$")]


class CorpusFacts(Checked):
    name: str
    fingerprint: str
    lines: dict[str, int]  # of each split
    repeats_left_out: int = 0  # of training, because they are also held out


class StoredProtocol(Checked):
    source_format: str
    piece_length: CountOrNull
    cut_at: CountOrNull
    length_ratio: Positive
    aligned: bool | None = None  # release 0.1 did not record it
    longest_key: CountOrNull = None


class ScoringProtocol(StoredProtocol):
    recipe: Any
    bleu_signature: str

    @property
    def bleu_tokenizer(self) -> str:
        return next((name for name in BLEU_TOKENIZERS if f"|tok:{name}|" in self.bleu_signature), "13a")


class StoredFamiliarity(Checked):
    alphabets: list[Hex]
    successors: list[list[Whole]]
    tolerance: int


class Description(Checked):
    """All that is needed to rebuild a model. Every checkpoint and export has one."""

    format: int
    config: Config
    tokenizers: dict[str, Any]
    protocol: StoredProtocol
    corpus: CorpusFacts
    familiarity: StoredFamiliarity | None = None
    sampled: bool = False  # the corpus counted as large, which changes the order of the batches
    test_lines_in_origin: int | None = None  # that the run of `init_from` trained on, if that could be measured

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
    precision: str | None = None  # as it was used; release 0.1 did not record it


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
    test_sets: dict[str, Scores] = {}  # further ones, by name
    validation: Scores
    baselines: dict[str, Scores]
    readings: list[Reading] = []  # under unknown keys
    diagnostics: Diagnostics
    cost: dict[str, float]
    train_seconds: float
    steps: int
    hardware: Hardware
    recovered_key: Hex | None = None  # in hex, by the classical attack; an export leaves it out

    @property
    def decoded(self) -> bool:
        return "sequence_accuracy" in self.test

    def missing(self) -> list[str]:
        """The figures that every run of its kind records, and that this record lacks."""
        losses, decoded = ("loss", "bits_per_char"), TEXT_SCORES * self.decoded
        costs = ("seconds_per_epoch", "tokens_per_second", "characters_per_second", "peak_memory_mb")
        parts: dict[str, tuple[Container[str], Sequence[str]]] = {
            "corpus.lines": (self.corpus.lines, ("train", "validation", "test")),
            "validation": (self.validation, losses),
            "test": (self.test, (*losses, "lines", *decoded) * bool(self.test)),
            "test_beam": (self.test_beam or {}, ("beam", *decoded) * bool(self.test_beam)),
            **{f"test_sets.{name}": (scores, (*losses, "lines", *decoded)) for name, scores in self.test_sets.items()},
            "cost": (self.cost, costs),
            "baselines": (self.baselines, ["spaces"] * self.decoded),
            **{f"baselines.{name}": (scores, decoded) for name, scores in self.baselines.items()},
        }
        return [f"{part}.{key}" for part, (held, needed) in parts.items() for key in needed if key not in held]
