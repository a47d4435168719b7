"""The types of a config. The files in `conf/` say what each key means.

A fixed section is a class. A component is a dict, because its keys are the arguments of whichever class its
`_target_` names. The keys that our own components take are typed here, and any others pass through.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, model_validator
from typing_extensions import TypedDict

from cipherseq.config.components import is_component
from cipherseq.limits import BLEU_TOKENIZERS, MAX_KEY_BYTES, MAX_OUTPUT_TOKENS
from cipherseq.metrics.summary import TEXT_METRICS
from cipherseq.nn.parts import Factory, Parts
from cipherseq.values import (
    Beam,
    Betas,
    Checked,
    Count,
    CountOrNull,
    KeyLength,
    Number,
    Positive,
    PositiveOrNull,
    Rate,
    Share,
    Sizes,
    Switch,
    TextOrNull,
    Whole,
    WholeOrNull,
    must_be,
)

MONITORS = [f"val/{name}" for name in ("loss", "bits_per_char", *TEXT_METRICS)]


def one_of(choices: Sequence[str]) -> Any:
    return Field(pattern=f"^({'|'.join(choices)})$"), must_be(f"one of {', '.join(choices)}")


class Component(TypedDict, total=False):
    _target_: str


class PositionalSettings(Component, total=False):
    base: Positive
    cross: Switch
    buckets: Count
    longest: Count


class AttentionSettings(Component, total=False):
    kv_heads: Count


class PatcherSettings(Component, total=False):
    size: Count
    longest: Count
    mean_length: Positive


# The settings of `Parts` that are plain values, by the types that it gives them.
PART_VALUES = {field.name: field for field in fields(Parts) if field.type not in (Factory, Factory | None)}
if TYPE_CHECKING:
    PartSettings = Component
else:
    types = {"_target_": str} | {name: field.type for name, field in PART_VALUES.items()}
    PartSettings = TypedDict("PartSettings", types, total=False)


class ModelSettings(PartSettings, total=False):
    stack: Component
    positional: PositionalSettings
    attention: AttentionSettings
    norm: Component
    ffn: Component
    residual: Component
    mixer: Component
    cache: Switch
    patcher: PatcherSettings
    encoder_layers: Count
    decoder_layers: Count
    local_width: Count
    local_heads: Count
    local_feedforward: Count
    local_layers: Count
    source_layers: CountOrNull
    ngram_sizes: Sizes
    ngram_buckets: Count
    ngram_dropout: Rate
    chunk_length: Positive
    ratio_weight: Number
    source_bytes: Switch
    blind_start: Switch
    cells: Count
    layers: Count
    reverse_source: Switch
    attends: Switch
    bidirectional: Switch
    init_range: Positive
    bits: Switch
    key_lengths: Annotated[
        Annotated[list[KeyLength], Field(min_length=2, max_length=2)] | None,
        must_be(f"the shortest and the longest, from 1 to {MAX_KEY_BYTES}, as in [1,12], or null"),
    ]
    fused: Switch


class DataSettings(Component, total=False):
    name: Any
    path: TextOrNull
    source: TextOrNull
    target: TextOrNull
    pairs: TextOrNull
    validation_source: TextOrNull
    validation_target: TextOrNull
    validation_pairs: TextOrNull
    test_source: TextOrNull
    test_target: TextOrNull
    test_pairs: TextOrNull
    delimiter: TextOrNull
    lines: CountOrNull
    letters_only: Switch
    keep_repeats: Switch
    drop_repeats: Switch  # only stored runs need it
    columns: Annotated[list[str | int | list[str | int]] | None, must_be("a list such as [source,target]")]
    header: Annotated[bool | None, must_be("true, false or null")]
    quoted: Annotated[bool | None, must_be("true, false or null")]
    seed: Whole
    validation_size: CountOrNull
    test_size: CountOrNull
    shortest: Count
    longest: Count
    longer: Sizes
    scored: TextOrNull
    test_sets: Annotated[
        dict[str, str | Annotated[list[str], Field(min_length=2, max_length=2)]] | None,
        must_be("names with their files, as in +data.test_sets.NAME=FILE or +data.test_sets.NAME=[SOURCE,TARGET]"),
    ]


class OptimizerSettings(Component, total=False):
    lr: Positive
    betas: Betas
    momentum: Number
    weight_decay: Number


class ScheduleSettings(Component, total=False):
    warmup_steps: Whole
    decay_share: Share
    after_epochs: Number
    every_epochs: Positive


class TokenizerSettings(Checked):
    """With a `_target_`, it names a class of the user's own, whose `fit` gets any further keys."""

    kind: Annotated[Literal["bytes", "bpe", "characters", "words", "own"], must_be("bytes, bpe, characters or words")]
    source_size: CountOrNull = None
    source_unit: Annotated[Literal["byte", "bit"] | None, must_be("byte or bit")] = "byte"
    target_size: CountOrNull = None
    shared: Switch = False
    sample_mb: PositiveOrNull = None

    @model_validator(mode="before")
    @classmethod
    def with_kind(cls, node: Any) -> Any:
        return node | {"kind": "own"} if is_component(node) else node

    @property
    def sides(self) -> tuple[str, str]:
        """The kind of the source's tokenizer and that of the target's, in words."""
        target = self.kind if self.target_size else "bytes"
        if self.shared:
            return target, target
        source = "bpe of bits" if (self.kind, self.source_unit) == ("bpe", "bit") else self.kind
        return source if self.source_size else "bytes", target


class Crops(Checked):
    shortest: Count
    longest: Count
    ragged: Share  # the share that is shorter still, down to one byte
    at_start: Share  # the share that begins its line
    at_end: Share  # the share that ends its line
    rare: Share  # the share placed over a (source byte, target byte) pair drawn evenly from all seen
    spliced: Share  # the share that is mixed with the bytes of other lines


class Keys(Checked):
    shortest: KeyLength
    longest: KeyLength
    validation_length: CountOrNull
    test_length: CountOrNull
    short_tests: Sizes
    line_breaks: Share


class Recipe(Checked):
    name: Any
    tokenizer: Any = None  # this and the next two are read by other files of conf/
    rope_base: Any = None
    kv_heads: Any = None
    task: Component | None = None
    crops: Crops | None
    keys: Keys | None
    running_text: Switch
    windows: Switch = False
    piece_length: CountOrNull
    cut_at: CountOrNull
    batch_size: CountOrNull
    batch_tokens: CountOrNull
    bucketed: Switch
    loss_per: Annotated[Literal["token", "sentence"], must_be("token or sentence")]
    label_smoothing: Rate
    input_noise: Share
    averaging: Rate
    paired_init: Switch
    validation_lines: CountOrNull
    test_bytes: CountOrNull = None
    bleu_tokenizer: Annotated[str, *one_of(BLEU_TOKENIZERS)]
    monitor: Annotated[str, *one_of(MONITORS)]
    patience: CountOrNull
    objective: Component
    optimizer: OptimizerSettings
    schedule: ScheduleSettings

    @property
    def monitors_decoding(self) -> bool:
        return self.monitor not in ("val/loss", "val/bits_per_char")


class TrainerSettings(Checked):
    """Any further key goes to Lightning's Trainer."""

    accelerator: str
    devices: Count
    num_nodes: Count
    strategy: str
    precision: Annotated[
        Literal[32, "32", "32-true", "bf16-mixed", "16-mixed"], must_be("32-true, bf16-mixed or 16-mixed")
    ]
    compile: Switch
    max_steps: CountOrNull
    max_epochs: PositiveOrNull
    val_check_interval: CountOrNull
    accumulate_grad_batches: Count
    gradient_clip_val: PositiveOrNull
    log_every_n_steps: Count
    enable_progress_bar: Annotated[bool | int | None, must_be("true or false")]


class DecodeSettings(Checked):
    validation_lines: WholeOrNull
    validation_beam: Switch
    beam: Beam
    stepwise: Switch
    max_length: Annotated[
        Annotated[int, Field(ge=1, le=MAX_OUTPUT_TOKENS)] | None,
        must_be(f"a whole number from 1 to {MAX_OUTPUT_TOKENS:,}, or null"),
    ]
    samples: Whole


class CostSettings(Checked):
    sample_every: Count


class CheckpointSettings(Checked):
    every_seconds: Number
    keep_last: Whole


class Callbacks(Checked):
    """Any further entry with a `_target_` is a Lightning callback."""

    decode: DecodeSettings
    cost: CostSettings
    checkpoint: CheckpointSettings


class Config(Checked):
    size: Whole = 1  # it has had its effect on the other settings
    seed: Whole
    resume: Any
    init_from: Any
    dry_run: Switch
    score_test: Annotated[Literal["all", "loss", "none"], must_be("all, loss or none")]
    keep_model: Switch
    check_components: Switch
    threads: CountOrNull
    tokenizer: TokenizerSettings
    model: ModelSettings
    data: DataSettings
    trainer: TrainerSettings
    logger: Component | None
    callbacks: Callbacks
    recipe: Recipe
    overrides: list[str]  # as they were typed
    choices: list[str] = []  # the files that Hydra chose, as in model/ffn=moe, and any job name that they set
    code: dict[str, str] = {}  # a digest of each of the user's own modules that the run imports
    edits: dict[str, str] = {}  # and of each of cipherseq's own files that has been edited
    earlier_machines: list[str] = []  # the device, precision or compiling that a resume has changed, and at which step
    origin: str | None = None  # the name of the run of `init_from`, and a digest of its weights

    @property
    def aligns_subwords(self) -> bool:
        return self.tokenizer.sides[0] != "bytes" and self.model.get("position_unit") == "character"

    def learning_settings(self) -> dict[str, Any]:
        """The part that decides what is learned and how it is scored, apart from the seed and the data."""
        cosmetic = {key for key, _ in self.trainer if key.startswith(("enable_", "log_"))}
        sections, decoding = {"model", "tokenizer", "recipe", "trainer", "code"}, {"beam", "max_length"}
        sections |= {name for name in ("origin", "edits") if getattr(self, name)}
        if self.recipe.monitors_decoding:
            decoding.add("validation_lines")
        decode = self.callbacks.decode.model_dump(include=decoding)
        callbacks = {"decode": decode} | {name: node for name, node in self.callbacks if is_component(node)}
        return self.model_dump(include=sections, exclude={"trainer": cosmetic}) | {"callbacks": callbacks}


class PrepareConfig(Checked):
    output: Any
    data: DataSettings
    overrides: list[str]
