"""Each setting of a recipe reaches training, and does there what the manual says."""

import json
import logging
import os
import warnings

import pytest
import torch
import torch.nn.functional as F
from helpers import QUIET, TINY, made_up_lines, weights, write_corpus
from lightning import Callback
from torch.testing import assert_close

import cipherseq
from cipherseq.config.compose import config_from
from cipherseq.inference.evaluator import Evaluator
from cipherseq.markers import BOS, EOS, MID_LINE, PAD
from cipherseq.protocol import pad_rows
from cipherseq.runs import records
from cipherseq.runs.folder import read_metrics
from cipherseq.train import run
from cipherseq.training.setup import build

SMALL = [*QUIET, *TINY["transformer"], "data.validation_size=3", "data.test_size=2"]
PIECES = [*SMALL, "recipe=study", "tokenizer=bytes", "recipe.piece_length=12", "recipe.batch_size=8"]


def two_groups(parameters, lr, momentum):
    head, rest = ([(n, p) for n, p in parameters if n.startswith("head.") == wanted] for wanted in (True, False))
    return torch.optim.SGD([{"params": rest}, {"params": head, "lr": lr / 100}], lr, momentum)


@pytest.mark.parametrize("loss_per, clip", [("token", 0.05), ("token", None), ("sentence", None)])
def test_training_equals_a_loop_written_by_hand(loss_per, clip, corpus, tmp_path):
    overrides = [*corpus, *PIECES, "recipe/optimizer=sgd", "recipe.optimizer._target_=test_recipes.two_groups"]
    overrides += ["recipe.optimizer.lr=0.02", "recipe.schedule.warmup_steps=2", "recipe.label_smoothing=0.2"]
    overrides += [f"recipe.loss_per={loss_per}", f"trainer.gradient_clip_val={clip or 'null'}"]
    overrides += ["recipe/schedule=cosine", "trainer.max_steps=4", "trainer.val_check_interval=2"]
    setup = build(config_from(overrides))
    model = setup.predictor.model
    for step, share in enumerate([0.5, 1, 1, 0.5]):
        source, target = (pad_rows([example[side] for example in setup.sampler.draw(step)]) for side in (0, 1))
        logits, expected = model(source, target[:, :-1]).mT, target[:, 1:]
        loss = F.cross_entropy(logits, expected, ignore_index=PAD, label_smoothing=0.2, reduction="sum")
        model.zero_grad()
        (loss / ((expected != PAD).sum() if loss_per == "token" else len(source))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip or torch.inf)
        for name, parameter in model.named_parameters():
            parameter.data -= 0.02 * share * (0.01 if name.startswith("head.") else 1) * parameter.grad
    trained = weights(run(overrides, tmp_path / "run") / records.LAST)
    assert_close(trained, model.state_dict(prefix="model."), atol=2e-6, rtol=1e-5)


class Scripted(Callback):
    """Replaces each validation's BLEU with the next of a list."""

    def __init__(self, scores):
        self.scores = iter(scores)

    def on_validation_epoch_end(self, trainer, module):
        module.record({"val/bleu": next(self.scores)})


def test_the_best_bleu_chooses_the_tested_weights_and_patience_stops_the_run(corpus, tmp_path, command):
    overrides = [*corpus, *PIECES, "recipe.monitor=val/bleu", "recipe.patience=2", "trainer.val_check_interval=2"]
    overrides += ["callbacks.decode.validation_lines=1", "recipe.schedule.warmup_steps=0"]
    folder = run([*overrides, "+callbacks.s={_target_:test_recipes.Scripted,scores:[5,4,9,3,8,20]}"], tmp_path / "run")
    metrics = read_metrics(folder)
    assert (metrics.steps, metrics.validation["step"], metrics.validation["bleu"]) == (10, 6, 9)
    best, last = (command("evaluate", folder / name, "--json").out for name in (records.BEST, records.LAST))
    assert json.loads(best)["loss"] == pytest.approx(metrics.test["loss"]) != json.loads(last)["loss"]


class Spy(Callback):
    masks = []

    def on_train_batch_end(self, trainer, module, *_):
        self.masks.append(tuple(module.model.decoder.dropout(torch.ones(99)).tolist()))


def test_every_step_has_dropout_of_its_own_also_after_a_validation(corpus, tmp_path):
    overrides = ["model.dropout=0.5", "trainer.max_steps=4", "trainer.val_check_interval=2"]
    run([*corpus, *PIECES, *overrides, "+callbacks.spy._target_=test_recipes.Spy"], tmp_path / "run")
    assert len(set(Spy.masks)) == 4


class Reader(Callback):
    fed = []

    def on_train_start(self, trainer, module):
        module.model.target_embedding.register_forward_pre_hook(lambda _, ids: self.fed.append(ids[0]))


def test_noise_reaches_the_decoders_input_in_training_only(corpus, tmp_path):
    overrides = [*corpus, *PIECES, "recipe.input_noise=1", "trainer.max_steps=1"]
    folder = run([*overrides, "+callbacks.reader._target_=test_recipes.Reader"], tmp_path / "run")
    setup = build(config_from(overrides))
    clean = pad_rows([example.target for example in setup.sampler.draw(0)])[:, :-1]
    assert (Reader.fed[0] != clean).sum() > (clean > EOS).sum() / 2
    evaluator = Evaluator(cipherseq.load(folder))
    assert evaluator.loss(setup.corpus.test)["loss"] == pytest.approx(read_metrics(folder).test["loss"])


def test_epochs_count_passes_over_the_training_lines(corpus, tmp_path):
    overrides = ["recipe.piece_length=null", "recipe.batch_size=39", "trainer.val_check_interval=null"]
    folder = run([*corpus, *PIECES, *overrides, "trainer.max_epochs=2"], tmp_path / "run")  # 195 lines
    validated = [(p["step"], p["epoch"]) for p in records.read_curves(folder / records.CURVES) if "val/loss" in p]
    assert validated == [(5, 1), (10, 2)]


def test_every_epoch_has_every_line_once_in_a_new_order_and_buckets_hold_like_lengths(corpus):
    def epochs(*extra):
        sampler = build(config_from([*corpus, *PIECES, "recipe.piece_length=null", *extra])).sampler
        count = int(sampler.batches_per_epoch)
        return [[sampler.draw(epoch * count + place) for place in range(count)] for epoch in (0, 1)]

    def padding(batches):
        return sum((pad_rows([example.source for example in batch]) == PAD).sum() for batch in batches)

    first, second = epochs()
    assert first != second and sorted(sum(first, [])) == sorted(sum(second, [])) and len(sum(first, [])) == 195
    assert padding(epochs("recipe.bucketed=true")[0]) < padding(first) / 5


def test_crops_mark_a_start_in_mid_line_and_seek_out_rare_bytes(tmp_path):
    corpus = write_corpus(tmp_path, [*made_up_lines(199, words=(20, 30)), "ab " * 20 + "Z" + " ab" * 20])

    def crops(at_start, rare):
        shares = [
            f"recipe.crops.at_start={at_start}",
            f"recipe.crops.rare={rare}",
            "recipe.crops.at_end=0",
            "recipe.crops.spliced=0",
        ]
        sampler = build(config_from([*corpus, *SMALL, *shares])).sampler
        return [example for number in range(20) for example in sampler.draw(number)]

    def with_z(examples):
        return sum(ord("Z") + 4 in example.target for example in examples)

    assert {example.source[0] for example in crops(1, 0)} == {BOS}
    assert {(example.source[0], example.source[-1]) for example in crops(0, 0)} == {(BOS, EOS), (MID_LINE, EOS)}
    assert with_z(crops(0, 1)) > 5 * (1 + with_z(crops(0, 0)))


def test_a_run_from_python_leaves_the_process_as_it_was(corpus, tmp_path):
    def state():
        return (
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            torch.backends.cuda.cudnn_sdp_enabled(),
            torch.are_deterministic_algorithms_enabled(),
            logging.getLogger("lightning.pytorch").level,
            list(warnings.filters),
            dict(os.environ),
            float(torch.tensor(1e-40) * 1.0) > 0,
        )

    torch.set_flush_denormal(False)  # an earlier test's command may have set it
    run([*corpus, *PIECES, "dry_run=true"], tmp_path / "imports")
    before = state()
    run([*corpus, *PIECES, "trainer.max_steps=1", "threads=2", "+trainer.deterministic=true"], tmp_path / "run")
    assert state() == before and before[-1]
