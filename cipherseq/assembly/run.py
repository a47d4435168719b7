"""One run from start to finish: build, train, test and record."""

import platform
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from lightning import Trainer
from rich import get_console

import cipherseq
from cipherseq.assembly.attacking import beside_attacks
from cipherseq.assembly.build import Setup, build, check_twin
from cipherseq.assembly.corpora import cuts_ruin, with_corpus_pinned
from cipherseq.assembly.hardware import hardware
from cipherseq.assembly.overlap import test_lines_in_origin
from cipherseq.assembly.precision import NO_BF16, precision_here
from cipherseq.assembly.ranks import is_first_rank, say
from cipherseq.assembly.trainer import build_callbacks, build_optimisation, build_trainer, monitor_for, run_length
from cipherseq.config.components import foreign_targets, instantiate, is_component
from cipherseq.config.labels import difference
from cipherseq.config.schema import Config
from cipherseq.errors import require
from cipherseq.inference.evaluator import Evaluator, references_of
from cipherseq.metrics.baselines import baselines, recover_key
from cipherseq.metrics.rarity import mean_word_ranks
from cipherseq.metrics.scripts import bleu_tokenizer_for
from cipherseq.metrics.summary import (
    UNALIGNED,
    Diagnostics,
    floor_column,
    leak_warnings,
    readings_table,
    score_table,
    warnings_about,
)
from cipherseq.metrics.text import bleu_signature
from cipherseq.store import records
from cipherseq.store.checkpoints import read_checkpoint
from cipherseq.store.redaction import without_paths
from cipherseq.store.schema import (
    CorpusFacts,
    Description,
    Metrics,
    RunFacts,
    ScoringProtocol,
    StoredFamiliarity,
    StoredProtocol,
)
from cipherseq.training.datamodule import CorpusDataModule
from cipherseq.training.module import Seq2SeqModule

CHECK_CAN_BE_SKIPPED = " To train it anyway, set check_components=false."
USELESS_MONITOR = (
    "The validation lines have too few words for {}, so val/loss chooses the checkpoint and stops the run."
)


def describe(config: Config, setup: Setup, test_lines_in_origin: int | None) -> Description:
    corpus, familiarity = setup.corpus, setup.predictor.familiarity
    lines = {"train": len(corpus.train), "validation": len(corpus.validation), "test": len(corpus.test)}
    return Description(
        format=records.FORMAT,
        config=config,
        tokenizers=setup.predictor.tokenizers.to_data(),
        protocol=StoredProtocol(**asdict(setup.predictor.protocol)),
        corpus=CorpusFacts(
            name=corpus.name, fingerprint=corpus.fingerprint, lines=lines, repeats_left_out=corpus.repeats_left_out
        ),
        familiarity=StoredFamiliarity(**asdict(familiarity)) if familiarity else None,
        sampled=len(setup.sample) < len(corpus.train),
        test_lines_in_origin=test_lines_in_origin,
    )


def facts_of(description: Description, setup: Setup, bleu_tokenizer: str) -> RunFacts:
    return RunFacts(
        parameters=sum(parameter.numel() for parameter in setup.predictor.model.parameters()),
        vocabulary={side: len(getattr(setup.predictor.tokenizers, side).widths) for side in ("source", "target")},
        corpus=description.corpus,
        protocol=ScoringProtocol(
            **description.protocol.model_dump(),
            recipe=description.config.recipe.name,
            bleu_signature=bleu_signature(bleu_tokenizer),
        ),
        versions={"cipherseq": cipherseq.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "lightning", "sacrebleu")},
    )


def begun_as(config: Config, folder: Path) -> Description | None:
    """What the folder's last checkpoint says of its run, if it has one. Both checkpoints must be of this config."""
    stored = list(map(read_checkpoint, records.checkpoints_in(folder)))
    for checkpoint in stored:
        changed = difference(config, checkpoint.description.config)
        require(
            not changed,
            f"Cannot resume {folder}: {checkpoint.path.name} was trained with {changed}, and {records.CONFIG} now says "
            "otherwise. A run's settings cannot change. Undo the edit, or start a new run.",
        )
    return stored[0].description if stored else None


class Run:
    """Making one builds and checks everything, and writes nothing. `train` does the rest."""

    def __init__(self, config: Config, folder: Path) -> None:
        earlier = begun_as(config, folder)
        self.setup = setup = build(config, earlier)
        self.config, self.folder = with_corpus_pinned(config, setup.corpus), folder
        self.last = records.checkpoints_in(folder)[0] if earlier else None
        require(
            not earlier or earlier.corpus.fingerprint == setup.corpus.fingerprint,
            f"Cannot resume {folder}: the data has changed since it began. Restore the data, or start a new run.",
        )
        if config.check_components and not earlier and foreign_targets(config.model):
            check_twin(config.model, setup.predictor.tokenizers, setup.predictor.model, CHECK_CAN_BE_SKIPPED)
        bleu_tokenizer = bleu_tokenizer_for(references_of(setup.corpus.test), config.recipe.bleu_tokenizer)
        unaligned = cuts_ruin(setup.sample, config.recipe, refuse=not earlier) or UNALIGNED in setup.corpus.notices
        monitor = monitor_for(config, setup.corpus, bleu_tokenizer)
        leaks = Diagnostics(unknown_symbols={}, test_lines_in_training=setup.corpus.test_lines_in_training)
        if config.origin:
            leaks["test_lines_in_origin"] = (
                earlier.test_lines_in_origin if earlier else test_lines_in_origin(config, setup.corpus)
            )
        self.notices = [
            *leak_warnings(leaks).values(),
            *dict.fromkeys([*setup.corpus.notices, *[UNALIGNED] * unaligned]),
            *[NO_BF16] * (precision_here(config.trainer) != str(config.trainer.precision)),
            *[USELESS_MONITOR.format(config.recipe.monitor)] * (monitor != config.recipe.monitor),
        ]
        description = describe(self.config, setup, leaks.get("test_lines_in_origin"))
        self.facts, self.length = (
            facts_of(description, setup, bleu_tokenizer),
            run_length(config.trainer, setup.sampler),
        )
        evaluator = Evaluator(
            setup.predictor, bleu_tokenizer=bleu_tokenizer, max_length=config.callbacks.decode.max_length
        )
        optimisation = build_optimisation(config, setup, self.length)
        self.module = Seq2SeqModule(evaluator, optimisation, description, config.trainer.compile)
        self.module.results["diagnostics"] |= {**leaks, "unaligned": unaligned}
        self.callbacks = build_callbacks(config, folder, self.length, monitor)

    def train(self) -> None:
        """Train into the folder, going on from its last checkpoint if it has one."""
        config, folder, corpus, first = self.config, self.folder, self.setup.corpus, is_first_rank()
        trainer = build_trainer(config.trainer, folder, self.length, self.callbacks)
        counts = " / ".join(f"{count:,}" for count in self.facts.corpus.lines.values())
        say(
            *self.notices,
            f"Corpus {corpus.name} ({corpus.fingerprint}): {counts} lines to train / validate / test.",
            f"{self.facts.parameters:,} parameters, {self.length.steps:,} steps, in {folder}",
        )
        if first:
            records.write_record(folder / records.CONFIG, config.model_dump())
        if config.dry_run:
            records.write_record(folder / records.METRICS, self.facts.model_dump())
            return
        with ExitStack() as stack:
            tracker = None
            if first and is_component(config.logger):
                trainer.logger = tracker = stack.enter_context(instantiate(config.logger, folder))
                tracker.log_hyperparams(
                    without_paths(config.model_dump(include={"seed", "model", "tokenizer", "recipe", "trainer"}))
                    | {"corpus": self.facts.corpus.model_dump()}
                )
            validated = replace(corpus, validation=corpus.validation[: config.recipe.validation_lines])
            data = CorpusDataModule(validated, self.setup.sampler, config.recipe.loss_per)
            trainer.fit(self.module, datamodule=data, ckpt_path=self.last, weights_only=True)
            steps = trainer.global_step
            if config.score_test != "none":
                trainer.test(self.module, datamodule=data, verbose=False)
            if not first:
                return
            self._write_lines()
            metrics = self._metrics(trainer, steps)
            if tracker:
                parts = {"test": metrics.test, "cost": metrics.cost}
                tracker.log_metrics({f"{p}/{name}": value for p in parts for name, value in parts[p].items()}, steps)
            records.write_record(folder / records.METRICS, metrics.model_dump(exclude_unset=True))
        show_results(metrics, folder)

    def _write_lines(self) -> None:
        corpus, results = self.setup.corpus, self.module.results
        if losses := results.pop("line_losses", None):
            records.write_record(self.folder / records.LINE_LOSSES, losses)
        if rows := results.pop("predictions", None):
            ranks = mean_word_ranks(references_of(self.setup.sample), references_of(corpus.test))
            ranked = (row | {"word_rank": rank} for row, rank in zip(rows, ranks, strict=True))
            records.write_predictions(self.folder / records.PREDICTIONS, ranked)

    def _metrics(self, trainer: Trainer, steps: int) -> Metrics:
        corpus, results, cost = self.setup.corpus, self.module.results, self.callbacks.cost
        results["cost"] |= cost.figures(steps / self.length.steps_per_epoch)
        best_step = int(self.callbacks.checkpoints.state["best_step"])
        best = self.module.curves[best_step]
        decoded = self.config.score_test == "all"
        key, bleu_tokenizer = recover_key(self.setup.sample) if decoded else None, self.facts.protocol.bleu_tokenizer
        others = baselines(self.setup.sample, corpus.test, bleu_tokenizer, corpus.floor) if decoded else {}
        if decoded and (keys := self.config.recipe.keys):
            attacks = beside_attacks(self.module.outputs, corpus, self.setup.sample, keys, bleu_tokenizer)
            others, results["readings"] = others | attacks.baselines, attacks.readings
        return Metrics(
            **dict(self.facts),
            **results,
            train_seconds=cost.state["seconds"],
            steps=steps,
            validation={"step": best_step}
            | {name.removeprefix("val/"): value for name, value in best.items() if name.startswith("val/")},
            baselines=others,
            recovered_key=key.hex() if key else None,
            hardware=hardware(trainer.strategy.root_device, trainer.world_size, str(trainer.precision)),
        )


def show_results(metrics: Metrics, folder: Path) -> None:
    columns = {"Greedy" if metrics.decoded else "Teacher-forced": metrics.test}
    if metrics.test_beam:
        columns[f"Beam {metrics.test_beam['beam']}"] = metrics.test_beam
    if metrics.decoded:
        columns |= floor_column(metrics.baselines)
    if metrics.test:
        get_console().print(score_table(f"{metrics.test['lines']:,} test lines of {metrics.corpus.name}", columns))
        if metrics.readings:
            get_console().print(readings_table(metrics.readings))
        elif metrics.test_sets:
            get_console().print(score_table("Further test sets", metrics.test_sets))
    else:
        say(f"Validation: {metrics.validation['bits_per_char']:.4g} bits a character. The test split is unseen.")
    cost = metrics.cost
    say(
        f"Trained for {metrics.train_seconds:.0f} s: {cost['seconds_per_epoch']:.1f} s an epoch, "
        f"{cost['tokens_per_second']:,.0f} tokens a second, peak {cost['peak_memory_mb']:,.0f} MB."
        + (f" Decoded in {cost['decode_seconds']:.1f} s." if metrics.decoded else "")
    )
    if metrics.decoded:
        say(f"Loss with the sources shuffled: {metrics.diagnostics['shuffled_source_loss']:.3f}")
    if (folder / records.NEWER_CURVES).exists():
        say(f"Another program holds {records.CURVES}, so the whole curves are in {records.NEWER_CURVES}.")
    say(*warnings_about(metrics.test, metrics.diagnostics).values(), f"Saved in {folder}")
