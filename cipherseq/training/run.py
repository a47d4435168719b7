"""One run, from its config to its scores. Lightning's `fit` calls `training_step` in `module.py` for every batch."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from cipherseq.config.components import foreign_targets, instantiate, is_component
from cipherseq.config.schema import Config
from cipherseq.edits import check_imported_as_saved, check_runs_as
from cipherseq.errors import Diverged, require
from cipherseq.inference.evaluator import Evaluator
from cipherseq.inference.searching import Search
from cipherseq.runs import records
from cipherseq.runs.build import check_components
from cipherseq.runs.corpora import has_finished_as
from cipherseq.runs.folder import check_no_foreign_files, check_unused
from cipherseq.runs.loading import begun_as, with_its_moves
from cipherseq.storage import sole_writer
from cipherseq.terminal import say
from cipherseq.training import results
from cipherseq.training.datamodule import CorpusDataModule
from cipherseq.training.machine import training_settings
from cipherseq.training.module import Seq2SeqModule
from cipherseq.training.ranks import is_first_rank, settle_ranks, sibling_ranks
from cipherseq.training.setup import Setup, build
from cipherseq.training.trainer import build_optimisation, build_trainer

CHECK_CAN_BE_SKIPPED = " To train it anyway, set check_components=false."


def train(config: Config, folder: Path, fresh: bool = False, wait: bool = False) -> None:
    """A run that is not `fresh` goes on with what the folder holds. It may `wait` for another writer to end."""
    with training_settings(config.threads), ExitStack() as held:
        # 1. Take the folder.
        check_imported_as_saved()
        settle_ranks(config.trainer)
        if is_first_rank():
            held.enter_context(sole_writer(folder, wait))
            check_no_foreign_files(folder)
            if fresh:
                check_unused(folder)
        if not fresh and has_finished_as(config, folder):
            say(f"{folder} has already finished.")
            return

        # 2. Build and check everything, before anything is written and before any other rank starts.
        setup, module = prepare(config, folder)

        # 3. Train, test and record.
        with sibling_ranks(config, partial(train, module.description.config, folder)):
            fit_and_test(setup, module, folder)


def prepare(config: Config, folder: Path) -> tuple[Setup, Seq2SeqModule]:
    check_runs_as(config.edits)
    earlier = begun_as(config, folder)
    config = with_its_moves(config, earlier, folder) if earlier else config
    setup = build(config, earlier)  # the corpus, the tokenizers, the model and the sampler of batches
    require(
        not earlier or earlier.corpus.fingerprint == setup.corpus.fingerprint,
        f"Cannot resume {folder}: the data has changed since it began. Restore the data, or start a new run.",
    )
    if config.check_components and not earlier and (config.edits or foreign_targets(config.model)):
        check_components(config.model, setup.predictor.tokenizers, setup.predictor.model, CHECK_CAN_BE_SKIPPED)
    description = results.describe(config, setup, earlier)
    search = Search(stepwise=config.callbacks.decode.stepwise, max_length=config.callbacks.decode.max_length)
    evaluator = Evaluator(setup.predictor, search=search, bleu_tokenizer=setup.bleu_tokenizer)
    module = Seq2SeqModule(evaluator, build_optimisation(config, setup), description)
    module.results["diagnostics"] = results.diagnose_data(description, setup, is_new=not earlier)
    return setup, module


def fit_and_test(setup: Setup, module: Seq2SeqModule, folder: Path) -> None:
    config = module.description.config
    trainer = build_trainer(config, setup, folder)
    validation = setup.corpus.validation[: config.recipe.validation_lines]
    corpus, predictor = replace(setup.corpus, validation=validation), setup.predictor
    unscored = predictor.task.unscored(predictor.tokenizers.target)
    data = CorpusDataModule(corpus, setup.sampler, config.recipe.loss_per, unscored)
    last_checkpoint = next(iter(records.checkpoints_in(folder)), None)

    with ExitStack() as held:
        if is_first_rank():
            results.begin(setup, module, trainer.max_steps, folder)
        if config.dry_run:
            return
        if is_first_rank() and is_component(config.logger):
            trainer.logger = held.enter_context(instantiate(config.logger, folder))
            trainer.logger.log_hyperparams(results.hyperparameters(module.description))

        try:
            trainer.fit(module, datamodule=data, ckpt_path=last_checkpoint, weights_only=True)
            if config.score_test != "none":
                trainer.test(module, datamodule=data, verbose=False)  # with the weights of the best checkpoint
        except Diverged as error:  # a report counts that against the config, however the run was started
            if is_first_rank():
                records.record_divergence(folder, str(error), module.diverged_at or trainer.global_step)
            raise

        if is_first_rank():
            results.finish(setup, module, trainer, folder)
