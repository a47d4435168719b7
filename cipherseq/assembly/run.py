"""One run from start to finish: build, train, test and record."""

import platform
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from rich import get_console

import cipherseq
from cipherseq import records
from cipherseq.assembly.build import Setup, build
from cipherseq.assembly.components import instantiate
from cipherseq.assembly.corpora import with_corpus_pinned
from cipherseq.assembly.loading import read_checkpoint
from cipherseq.assembly.machine import hardware, tune_torch
from cipherseq.assembly.processes import is_first_rank, sibling_ranks
from cipherseq.assembly.trainer import (
    build_callbacks,
    build_optimisation,
    build_trainer,
    quieten_lightning,
    run_length,
)
from cipherseq.errors import require
from cipherseq.inference.evaluator import references_of
from cipherseq.metrics.baselines import baselines
from cipherseq.metrics.rarity import mean_word_ranks
from cipherseq.metrics.summary import score_table, warnings_about
from cipherseq.metrics.text import bleu_signature
from cipherseq.records import Record
from cipherseq.training.checkpoints import Checkpoints
from cipherseq.training.cost import Cost
from cipherseq.training.datamodule import CorpusDataModule
from cipherseq.training.module import Seq2SeqModule
from cipherseq.training.progress import TrainingProgress


def say(*lines: str) -> None:
    if is_first_rank():
        for line in lines:
            get_console().print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


def describe(config: Record, setup: Setup) -> Record:
    """What a checkpoint carries besides the weights."""
    corpus = setup.corpus
    lines = {"train": len(corpus.train), "validation": len(corpus.validation), "test": len(corpus.test)}
    return {
        "format": records.FORMAT,
        "config": config,
        "tokenizers": setup.predictor.tokenizers.to_data(),
        "protocol": asdict(setup.predictor.protocol),
        "corpus": {"name": corpus.name, "fingerprint": corpus.fingerprint, "lines": lines},
    }


def train(config: Record, folder: Path) -> None:
    """Train into `folder`, going on from its last checkpoint if it has one."""
    quieten_lightning()
    tune_torch(config["threads"])
    setup = build(config)
    config = with_corpus_pinned(config, setup.corpus)
    description, length = describe(config, setup), run_length(config["trainer"], setup.sampler)
    metrics = {
        "parameters": sum(parameter.numel() for parameter in setup.predictor.model.parameters()),
        "corpus": description["corpus"],
        "protocol": description["protocol"] | {"recipe": config["recipe"]["name"], "bleu_signature": bleu_signature()},
        "versions": {"cipherseq": cipherseq.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "lightning", "sacrebleu")},
    }
    last = folder / records.LAST if (folder / records.LAST).exists() else None
    if last:
        require(
            read_checkpoint(last)["cipherseq"]["corpus"]["fingerprint"] == setup.corpus.fingerprint,
            f"Cannot resume {folder}: the data has changed since it began. Restore the data, or start a new run.",
        )
    counts = " / ".join(f"{count:,}" for count in description["corpus"]["lines"].values())
    say(
        *setup.corpus.notices,
        f"Corpus {setup.corpus.name} ({setup.corpus.fingerprint}): {counts} lines to train / validate / test.",
        f"{metrics['parameters']:,} parameters, {length.steps:,} steps, in {folder}",
    )
    module = Seq2SeqModule(
        setup.predictor, build_optimisation(config, length), description, config["trainer"]["compile"]
    )
    callbacks = build_callbacks(config, folder)
    with ExitStack() as stack:
        first, tracker = is_first_rank(), None
        if first:
            callbacks = {
                "progress": TrainingProgress(length.recipe_steps, config["trainer"]["enable_progress_bar"])
            } | callbacks
        if not config["dry_run"]:
            stack.enter_context(sibling_ranks(config, folder))
        trainer = build_trainer(config, folder, length, list(callbacks.values()))
        if first:
            records.write_record(folder / records.CONFIG, config)
        if config["dry_run"]:
            records.write_record(folder / records.METRICS, metrics)
            return
        if first and config["logger"]:
            trainer.logger = tracker = stack.enter_context(instantiate(config["logger"], folder))
            tracker.log_hyperparams({key: config[key] for key in ("seed", "model", "tokenizer", "recipe", "trainer")})

        data = CorpusDataModule(setup.corpus, setup.sampler, config["recipe"]["loss_per"])
        trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
        steps = trainer.global_step
        trainer.test(module, datamodule=data, verbose=False)
        if not first:
            return
        cost, checkpoints = callbacks["cost"], callbacks["checkpoint"]
        assert isinstance(cost, Cost) and isinstance(checkpoints, Checkpoints)
        results = module.results
        results["cost"] |= cost.figures(steps / length.steps_per_epoch)
        best_step = int(checkpoints.state["best_step"])
        ranks = mean_word_ranks(references_of(setup.corpus.train), references_of(setup.corpus.test))
        rows = (row | {"word_rank": rank} for row, rank in zip(results.pop("predictions"), ranks, strict=True))
        records.write_predictions(folder / records.PREDICTIONS, rows)
        metrics |= results | {
            "train_seconds": cost.state["seconds"],
            "steps": steps,
            "validation": {"step": best_step}
            | {
                name.removeprefix("val/"): value
                for name, value in module.curves[best_step].items()
                if name.startswith("val/")
            },
            "baselines": baselines(setup.corpus.train, setup.corpus.test),
            "hardware": hardware(trainer.strategy.root_device, trainer.world_size),
        }
        if tracker:
            tracker.log_metrics(
                {f"{part}/{name}": value for part in ("test", "cost") for name, value in metrics[part].items()},
                steps,
            )
        records.write_record(folder / records.METRICS, metrics)
    show_results(metrics, folder)


def show_results(metrics: Record, folder: Path) -> None:
    columns = {"Greedy": metrics["test"]}
    if "test_beam" in metrics:
        columns[f"Beam {metrics['test_beam']['beam']}"] = metrics["test_beam"]
    columns["Only spaces"] = metrics["baselines"]["spaces"]
    get_console().print(score_table(f"{metrics['test']['lines']:,} test lines of {metrics['corpus']['name']}", columns))
    cost = metrics["cost"]
    say(
        f"Trained for {metrics['train_seconds']:.0f} s: {cost['seconds_per_epoch']:.1f} s an epoch, "
        f"{cost['tokens_per_second']:,.0f} tokens a second, peak {cost['peak_memory_mb']:,.0f} MB. "
        f"Decoded in {cost['decode_seconds']:.1f} s.",
        f"Loss with the sources shuffled: {metrics['diagnostics']['shuffled_source_loss']:.3f}",
        *warnings_about(metrics["test"], metrics["diagnostics"]),
        f"Saved in {folder}",
    )
