"""A run folder: the types of what it holds, and whether a run may start or go on in it."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from cipherseq.config.components import check_trusted
from cipherseq.config.labels import MACHINE, difference
from cipherseq.config.overrides import DATA_PATHS, key_of, unquoted
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import BLEU_TOKENIZERS
from cipherseq.metrics.summary import TEXT_METRICS, Diagnostics, Scores, above_the_floor, ignores_source
from cipherseq.runs import records
from cipherseq.tasks.familiarity import Familiarity
from cipherseq.tasks.protocol import LineProtocol
from cipherseq.unknown_key.scores import Reading
from cipherseq.values import Checked, Hex

BUSY = 0.05  # the share of its time that a run waited for a core


class CorpusFacts(Checked):
    name: str
    fingerprint: str
    lines: dict[str, int]  # of each split
    repeats_left_out: int = 0  # of training, under data.drop_repeats


class ScoringProtocol(LineProtocol):
    recipe: Any
    bleu_signature: str

    @property
    def bleu_tokenizer(self) -> str:
        return next((name for name in BLEU_TOKENIZERS if f"|tok:{name}|" in self.bleu_signature), "13a")


class Description(Checked):
    """All that is needed to rebuild a model. Every checkpoint and export has one."""

    format: int
    config: Config
    tokenizers: dict[str, Any]
    protocol: LineProtocol
    corpus: CorpusFacts
    familiarity: Familiarity | None = None
    sampled: bool = False  # the corpus counted as large, which changes the order of the batches
    test_lines_in_origin: int | None = None  # that the run of `init_from` trained on, if that could be measured


class Hardware(Checked):
    device: str
    threads: int
    cores: int | None
    ranks: int
    precision: str | None = None  # as it was used, if that was recorded


class RunFacts(Checked):
    """What is known before the first step. A dry run's metrics.json holds only this."""

    parameters: int
    vocabulary: dict[str, int] | None = None  # of each side, if that was recorded
    corpus: CorpusFacts
    protocol: ScoringProtocol
    versions: dict[str, str]


class Metrics(RunFacts):
    """A finished run's metrics.json. A callback may add keys of its own."""

    test: Scores  # as much as score_test asked for
    test_beam: Scores | None = None
    test_sets: dict[str, Scores] = {}  # further ones, by name
    test_unseen: Scores = {}  # of the test lines that training lacks, if it has some of them and not all
    test_sets_unseen: dict[str, Scores] = {}
    validation: Scores  # version 0.3 left it empty under keep_model=false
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

    @property
    def scored_in_full(self) -> bool:
        return self.decoded or bool(self.test and not self.protocol.decodes)

    @property
    def at_floor(self) -> bool:
        """Whether it does hardly better than the task's own answer without skill."""
        return (above_the_floor(self.test, self.baselines) or 0) < 0

    @property
    def unlearnt(self) -> str | None:
        """How that shows. It is empty if the run has learnt the task, and None unless it had score_test=all."""
        if self.at_floor:
            return "has not learnt the task"
        if ignores_source(self.test, self.diagnostics):
            return "ignores its source"
        return "" if self.baselines or "shuffled_source_loss" in self.diagnostics else None

    @property
    def was_held_up(self) -> bool:
        """A thread spins while it waits for another one, so on a busy machine even the processor's time swells."""
        return self.cost.get("waiting_share", 0) > BUSY and self.hardware.threads > 1

    @property
    def step_seconds(self) -> float | None:
        return None if self.was_held_up else self.cost.get("step_seconds")

    def missing(self) -> list[str]:
        """The figures that every run of its kind records, and that this record lacks."""
        losses, decoded = ("loss", "bits_per_char"), tuple(TEXT_METRICS) if self.decoded else ()
        costs = ("seconds_per_epoch", "tokens_per_second", "characters_per_second", "peak_memory_mb")
        tests = ({"test": self.test} if self.test else {}) | {f"test_sets.{n}": s for n, s in self.test_sets.items()}
        parts: dict[str, tuple[Container[str], Sequence[str]]] = {
            "corpus.lines": (self.corpus.lines, ("train", "validation", "test")),
            "validation": (self.validation, losses if self.validation or not self.test else ()),
            **{name: (scores, (*losses, "lines", *decoded)) for name, scores in tests.items()},
            "test_beam": (self.test_beam or {}, ("beam", *decoded) if self.test_beam else ()),
            "cost": (self.cost, costs),
            "baselines": (self.baselines, ["spaces"] if self.decoded else []),
            **{f"baselines.{name}": (scores, decoded) for name, scores in self.baselines.items()},
        }
        return [f"{part}.{key}" for part, (held, needed) in parts.items() for key in needed if key not in held]


ELSEWHERE = "Choose another folder, which for a sweep is hydra.sweep.dir."


def read_config(folder: Path) -> Config:
    """The config of a run folder or of an export."""
    if (path := folder / records.CONFIG).exists():
        return Config.parse({key: node for key, node in records.read_record(path).items() if key != "format"}, path)
    path = folder / records.EXPORT_CONFIG
    return Config.parse(records.read_record(path).get("config"), path)


def read_metrics(folder: Path) -> Metrics:
    path = folder / records.METRICS
    metrics = Metrics.parse(records.read_record(path), path)
    require(not metrics.missing(), f"{path} is damaged: it lacks {', '.join(metrics.missing()[:3])}.")
    return metrics


def advice_on_repeats(config: Config, earlier: Config) -> str:
    """For a folder whose data is not this config's."""
    for key, override in (("keep_repeats", "data.keep_repeats"), ("drop_repeats", "+data.drop_repeats")):
        if earlier.data.get(key) and not config.data.get(key):
            return f" It was split line by line, so if the files are the same, add {override}=true."
    return ""


def check_same_run(config: Config, folder: Path) -> None:
    may_move = not records.is_finished(folder)
    changed = "dry_run=false" if config.dry_run else difference(config, read_config(folder), may_move)
    require(not changed, f"This folder holds a run with other settings: {changed}. {ELSEWHERE}")


def check_no_foreign_files(folder: Path) -> None:
    """A run writes its config first, so without one, a file by one of its other names is someone else's."""
    if (folder / records.CONFIG).exists():
        try:
            records.read_record(folder / records.CONFIG)
        except CipherseqError as error:
            raise CipherseqError(f"{error} A run would replace it. {ELSEWHERE}") from error
        return
    names = [records.METRICS, records.CURVES, records.PREDICTIONS, records.LINE_LOSSES, records.DIVERGED]
    if not (folder / records.LOG).exists():  # a job can fail before it has a config
        names.append(records.FAILURE)
    for path in [*(folder / name for name in names), *records.kept_checkpoints(folder)]:
        require(not path.exists(), f"A run would replace {path}, which no run has written. {ELSEWHERE}")


def check_unused(folder: Path) -> None:
    require(
        not records.is_finished(folder) and not (folder / records.EXPORT_WEIGHTS).exists(),
        f"{folder} holds a finished run, which a new run never overwrites. Choose another hydra.run.dir.",
    )
    require(
        not records.checkpoints_in(folder),
        f"{folder} holds an unfinished run. Choose another hydra.run.dir, or go on with it:\n"
        f"{records.resume_command(folder)}",
    )


def resumed(arguments: Sequence[str]) -> tuple[Config, Path]:
    """The stored config and the folder for `resume=RUN`. Only the data's location and the machine may change."""
    given = {key.lstrip("+"): unquoted(value) for key, _, value in (argument.partition("=") for argument in arguments)}
    folder = Path(given.pop("resume")).expanduser()
    if folder.suffix == ".ckpt" and folder.is_file():
        require(
            folder.name == "last.ckpt",
            f"A run resumes from its last checkpoint. Pass its folder, not {folder}.",
        )
        folder = folder.absolute().parent.parent
    require(
        not (folder / records.EXPORT_WEIGHTS).exists(),
        f"{folder} is an export, which holds no optimiser state. Resume the run that it came from.",
    )
    require(
        (folder / records.CONFIG).is_file(),
        f"Cannot resume {folder}: it is not a run folder (no {records.CONFIG}).",
    )
    config = read_config(folder).model_dump()
    check_trusted(config, folder, given.pop("trust_code", "false").lower() == "true")
    machine = [one for one in arguments if key_of(one) in ("trainer", "threads", *MACHINE)]
    if machine:
        from cipherseq.config.compose import config_from  # Hydra is slow to import, and `predict` has no use for it

        asked, typed = config_from(machine), set(map(key_of, machine))
        require(asked.trainer.devices == 1, "A resume cannot change the number of devices, which the batches follow.")
        typed |= {"trainer.accelerator", "trainer.precision"} if "trainer" in typed else set()
        config["trainer"] |= asked.trainer.model_dump(include={key.removeprefix("trainer.") for key in typed})
        config["threads"] = asked.threads if "threads" in typed else config["threads"]
    for key in given.keys() - map(key_of, machine):
        name = key.removeprefix("data.")
        require(
            name != key and name in DATA_PATHS and name in config["data"],
            f"resume takes its settings from the run, so {key} cannot be set. Only trust_code, data paths, threads, "
            f"trainer=cpu or gpu, {', '.join(MACHINE)} can.",
        )
        config["data"][name] = str(Path(given[key]).expanduser().absolute())
    return Config.parse(config | {"dry_run": False}), folder
