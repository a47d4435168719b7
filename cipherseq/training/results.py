"""What a run writes into its folder and prints, before it trains and after."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lightning import Trainer

import cipherseq
from cipherseq.config.schema import Config
from cipherseq.data.corpus import references_of
from cipherseq.metrics.summary import (
    Diagnostics,
    Scores,
    behind_copying,
    caveats_on,
    data_caveats,
    floor_column,
    score_rows,
    unseen_column,
)
from cipherseq.metrics.text import bleu_signature, recover_key
from cipherseq.metrics.words import mean_word_ranks
from cipherseq.runs import records
from cipherseq.runs.corpora import cuts_ruin, with_corpus_pinned
from cipherseq.runs.folder import CorpusFacts, Description, Metrics, RunFacts, ScoringProtocol
from cipherseq.runs.privacy import without_paths
from cipherseq.terminal import say, show_table
from cipherseq.training.machine import hardware
from cipherseq.training.module import Seq2SeqModule
from cipherseq.training.setup import Setup
from cipherseq.training.trainer import notices_on_settings
from cipherseq.training.weights import count_seen_by_origin
from cipherseq.unknown_key.scores import show_readings


def describe(config: Config, setup: Setup, earlier: Description | None) -> Description:
    corpus, predictor = setup.corpus, setup.predictor
    lines = {"train": len(corpus.train), "validation": len(corpus.validation), "test": len(corpus.test)}
    return Description(
        format=records.FORMAT,
        config=with_corpus_pinned(config, corpus),
        tokenizers=predictor.tokenizers.to_data(),
        protocol=predictor.protocol,
        corpus=CorpusFacts(
            name=corpus.name, fingerprint=corpus.fingerprint, lines=lines, repeats_left_out=corpus.repeats_left_out
        ),
        familiarity=predictor.task.familiarity,
        sampled=len(setup.sample) < len(corpus.train),
        test_lines_in_origin=earlier.test_lines_in_origin if earlier else count_seen_by_origin(config, corpus),
    )


def diagnose_data(description: Description, setup: Setup, is_new: bool) -> Diagnostics:
    config, corpus = description.config, setup.corpus
    found = Diagnostics(
        unaligned=cuts_ruin(setup.sample, config.recipe, refuse=is_new) or corpus.unaligned_cut,
        test_lines_in_training=corpus.test_lines_in_training,
        unknown_symbols={},
    )
    if config.origin:
        found["test_lines_in_origin"] = description.test_lines_in_origin
    return found


def facts_of(setup: Setup, description: Description) -> RunFacts:
    return RunFacts(
        parameters=sum(parameter.numel() for parameter in setup.predictor.model.parameters()),
        vocabulary={side: len(getattr(setup.predictor.tokenizers, side)) for side in ("source", "target")},
        corpus=description.corpus,
        protocol=ScoringProtocol(
            **description.protocol.model_dump(),
            recipe=description.config.recipe.name,
            bleu_signature=bleu_signature(setup.bleu_tokenizer),
        ),
        versions={"cipherseq": cipherseq.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "lightning", "sacrebleu")},
    )


def hyperparameters(description: Description) -> dict[str, Any]:
    """For a tracker, which gets no key and no path."""
    settings = description.config.model_dump(include={"seed", "model", "tokenizer", "recipe", "trainer"})
    return without_paths(settings) | {"corpus": description.corpus.model_dump()}


def begin(setup: Setup, module: Seq2SeqModule, steps: int, folder: Path) -> None:
    config, facts = module.description.config, facts_of(setup, module.description)
    counts = " / ".join(f"{count:,}" for count in facts.corpus.lines.values())
    say(
        *setup.corpus.notices,
        *map(str, data_caveats(module.results["diagnostics"])),
        *notices_on_settings(config, setup),
        f"Corpus {facts.corpus.name} ({facts.corpus.fingerprint}): {counts} lines to train / validate / test.",
        f"{facts.parameters:,} parameters, {steps:,} steps, in {folder}",
    )
    records.write_record(folder / records.CONFIG, config.model_dump())
    for name in (records.FAILURE, records.DIVERGED):  # of an earlier try
        (folder / name).unlink(missing_ok=True)
    if config.dry_run:
        records.write_record(folder / records.METRICS, facts.model_dump())


def finish(setup: Setup, module: Seq2SeqModule, trainer: Trainer, folder: Path) -> None:
    corpus, config, results = setup.corpus, module.description.config, module.results
    if losses := results.pop("line_losses", None):
        records.write_record(folder / records.LINE_LOSSES, losses)
    if rows := results.pop("predictions", None):
        ranks = mean_word_ranks(references_of(setup.sample), references_of(corpus.test))
        ranked = (row | {"word_rank": rank} for row, rank in zip(rows, ranks, strict=True))
        records.write_predictions(folder / records.PREDICTIONS, ranked)

    for name, forced in module.forced.items():
        pairs, seen, decoded = corpus.all_tests[name], corpus.seen.get(name, []), module.greedy.get(name, [])
        if not (unseen := module.evaluator.on_unseen(pairs, seen, forced, decoded)):
            continue
        if name:
            results.setdefault("test_sets_unseen", {})[name] = unseen
        else:
            results["test_unseen"] = unseen

    key, others = None, {}
    if config.score_test == "all":
        key = recover_key(setup.sample) if setup.predictor.protocol.decodes else None
        task, about = setup.predictor.task, (corpus, setup.sample, setup.bleu_tokenizer)
        attacks = task.attacks({name: [one.data for one in found] for name, found in module.greedy.items()}, *about)
        others = task.floors(*about) | attacks.baselines
        if worse := behind_copying(results["test"], others):
            results["diagnostics"]["behind_copying"] = worse
        results |= {"readings": attacks.readings} if attacks.readings else {}
    metrics = Metrics(
        **dict(facts_of(setup, module.description)),
        **results,
        baselines=others,
        recovered_key=key.hex() if key else None,
        hardware=hardware(trainer.strategy.root_device, trainer.world_size, str(trainer.precision)),
    )
    for logger in trainer.loggers:
        parts = {"test": metrics.test, "cost": metrics.cost}
        logger.log_metrics({f"{p}/{name}": value for p in parts for name, value in parts[p].items()}, metrics.steps)
    records.write_record(folder / records.METRICS, metrics.model_dump(exclude_unset=True))
    if not config.keep_model:
        records.delete_checkpoints(folder)
    show(metrics, folder)


def show(metrics: Metrics, folder: Path) -> None:
    columns = {"Greedy" if metrics.decoded else "Teacher-forced": metrics.test}
    if metrics.test_beam:
        columns[f"Beam {metrics.test_beam['beam']}"] = metrics.test_beam
    columns |= unseen_column(metrics.test_unseen) | floor_column(metrics.baselines)
    bleu = metrics.protocol.bleu_tokenizer
    unsuited = metrics.protocol.unsuited(bleu)
    if metrics.test:
        title = f"{metrics.test['lines']:,} test lines of {metrics.corpus.name}"
        show_table(title, ["", *columns], score_rows(columns, bleu, unsuited))
        if metrics.readings:
            show_readings(metrics.readings)
        elif metrics.test_sets:
            further: dict[str, Scores] = {}
            for name, scores in metrics.test_sets.items():
                further |= {name: scores} | unseen_column(metrics.test_sets_unseen.get(name, {}), f"{name}, ")
            show_table("Further test sets", ["", *further], score_rows(further, bleu, unsuited))
    else:
        say(f"Validation: {metrics.validation['bits_per_char']:.4g} bits a character. The test split is unseen.")
    cost = metrics.cost
    say(
        f"Trained for {metrics.train_seconds:.0f} s: {cost['seconds_per_epoch']:.1f} s an epoch, "
        f"{cost['tokens_per_second']:,.0f} tokens a second, peak {cost['peak_memory_mb']:,.0f} MB."
        + (f" Decoded in {cost['decode_seconds']:.1f} s." if metrics.decoded else "")
    )
    if length := metrics.diagnostics.get("chunk_length"):
        say(f"A chunk of the test lines has {length:.2f} tokens on average.")
    if "shuffled_source_loss" in metrics.diagnostics:
        say(f"Loss with the sources shuffled: {metrics.diagnostics['shuffled_source_loss']:.3f}")
    say(*map(str, caveats_on(metrics.test, metrics.diagnostics, unsuited)), f"Saved in {folder}")
