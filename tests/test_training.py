"""Training in this process: each model learns, gradients accumulate exactly, and runs survive being stopped."""

import errno
import json
import os

import pytest
import torch
import torch.nn.functional as F
from helpers import KEY, QUIET, TINY, bits_of, made_up_lines, mishap, weights, write_corpus
from torch.testing import assert_close

import cipherseq
from cipherseq.errors import CipherseqError, Diverged, Interrupted
from cipherseq.runs import records
from cipherseq.train import run
from cipherseq.training.objectives import summed_loss

SHORT = [*QUIET, "recipe=study", "tokenizer=bytes", "recipe.piece_length=12", "recipe.batch_size=8"]


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_name, extra",
    [
        ("transformer", "trainer.max_steps=200"),
        pytest.param(
            "transformer", "trainer.max_steps=300 tokenizer=bpe tokenizer.target_size=13", marks=pytest.mark.slow
        ),
        pytest.param("blt", "trainer.max_steps=300", marks=pytest.mark.slow),
        ("lstm", "trainer.max_steps=400 recipe.piece_length=3 recipe.batch_size=64 model.init_range=0.4"),
    ],
)
def test_each_model_learns_to_decipher_by_itself(model_name, extra, tmp_path):
    corpus = write_corpus(tmp_path, made_up_lines(400, letters="abcdé"))
    crops = [] if model_name == "lstm" else ["recipe.batch_tokens=320", "recipe.schedule.warmup_steps=30"]
    folder = run([*corpus, *QUIET, *TINY[model_name], *crops, *extra.split()], tmp_path / "run")
    metrics = metrics_of(folder)
    assert metrics["test"]["sequence_accuracy"] >= 0.9
    assert metrics["diagnostics"]["shuffled_source_loss"] > 10 * metrics["test"]["loss"]
    unseen = ["béad", *made_up_lines(1, seed=9, letters="abcdé", words=(80, 80))]
    model, lines = cipherseq.load(folder), [bits_of(line) for line in unseen]
    assert model.predict(lines) == unseen and not model.notices()
    lines += [bits_of(line, key) for line in made_up_lines(9, seed=3, letters="abcdé") for key in (KEY, b"wrong")]
    for trained, beam in ((model, 1), (model, 3), (cipherseq.load(folder, folder / records.LAST), 1)):
        assert trained.predict(lines, beam) == trained.predict(lines, beam, stepwise=True)


def test_a_run_folder_holds_what_the_contract_says_and_nothing_is_warned(corpus, tmp_path, command, recwarn):
    folder = run(
        [*corpus, *TINY["transformer"], "trainer.max_steps=5", "trainer.val_check_interval=3"], tmp_path / "run"
    )
    assert [str(warning.message) for warning in recwarn if not issubclass(warning.category, DeprecationWarning)] == []
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    tables = {"config.yaml", "metrics.json", "predictions.jsonl", "curves.csv", "line_losses.json"}
    assert files == tables | {records.BEST, records.LAST, ".lock"}
    metrics, curves = metrics_of(folder), records.read_curves(folder / "curves.csv")
    assert {"format", "parameters", "corpus", "train_seconds", "cost", "protocol", "versions", "hardware"} <= set(
        metrics
    )
    assert [point["step"] for point in curves if "val_beam/bleu" in point] == [3, 5]
    references = [row["reference"] for row in records.read_predictions(folder / "predictions.jsonl")]
    assert references == [line for line in made_up_lines(200) if line in references] and len(references) == 20
    again = json.loads(command("evaluate", folder, "--json").out)
    assert {name: again[name] for name in metrics["test"]} == pytest.approx(metrics["test"])
    with pytest.raises(CipherseqError, match="holds a run with other settings"):
        run(corpus, folder)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_equals_torchs(smoothing):
    logits, expected = torch.randn(3, 5, 7), torch.randint(7, (3, 5))
    theirs = F.cross_entropy(logits.mT, expected, ignore_index=0, reduction="sum", label_smoothing=smoothing)
    assert_close(summed_loss(logits, expected, smoothing)[0], theirs)


@pytest.mark.parametrize(
    "model_name, loss_per", [("transformer", "token"), ("blt", "token"), ("lstm", "sentence"), ("hybrid", "token")]
)
def test_four_accumulated_batches_of_two_equal_one_of_eight(model_name, loss_per, corpus, tmp_path):
    common = [*corpus, *SHORT, *TINY[model_name], "recipe.piece_length=null", "trainer.max_steps=1", "data.test_size=2"]
    common += ["recipe/optimizer=sgd", "recipe.optimizer.lr=1", "recipe.schedule.warmup_steps=0"]
    common += ["trainer.gradient_clip_val=null", f"recipe.loss_per={loss_per}"]  # so a step is the gradient itself
    whole = run(common, tmp_path / "whole")
    parts = run([*common, "recipe.batch_size=2", "trainer.accumulate_grad_batches=4"], tmp_path / "parts")
    assert_close(weights(whole / records.LAST), weights(parts / records.LAST), atol=1e-5, rtol=1e-4)


def test_the_seed_decides_the_result_and_zero_is_a_seed(corpus, tmp_path):
    common = [*corpus, *SHORT, *TINY["transformer"], "model.dropout=0.2", "trainer.max_steps=3"]
    first, again, other = (
        weights(run([*common, f"seed={seed}"], tmp_path / str(n)) / records.LAST) for n, seed in enumerate((0, 0, 1))
    )
    assert_close(first, again, atol=0, rtol=0)
    assert not torch.equal(first["model.head.bias"], other["model.head.bias"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_name, batch, kind, accumulate",
    [("transformer", 5, "SIGTERM", 1), ("blt", 3, "SIGINT", 1), ("lstm", 4, "SIGTERM", 2), ("lstm", 9, "SIGINT", 1)],
    ids=["mid-epoch", "at-a-validation", "mid-accumulation", "at-the-last-step"],
)
def test_a_stopped_run_resumes_to_the_same_weights(
    model_name, batch, kind, accumulate, corpus, tmp_path, command, monkeypatch
):
    common = [
        *corpus,
        *SHORT,
        *TINY[model_name],
        "model.dropout=0.2",
        "trainer.max_steps=10",
        "trainer.val_check_interval=4",
    ]
    common += [f"trainer.accumulate_grad_batches={accumulate}", "trainer.log_every_n_steps=4"]
    common += ["recipe/optimizer=muon", "recipe.input_noise=0.3"] * (accumulate == 1)
    common += ["recipe.averaging=0.5", "model.cell=gru", "model.attends=true"] * (batch == 4)
    common += ["recipe.averaging=0.5"] * (batch == 3)
    whole, broken = run(common, tmp_path / "whole"), tmp_path / "broken"
    with pytest.raises(Interrupted, match=f"resume={broken}"):
        run(common + mishap(batch, kind), broken)
    assert not records.is_finished(broken)
    monkeypatch.setenv("MISHAP_OVER", "1")
    assert "helpers.Mishap" in command("train", f"resume={broken}").err
    assert command("train", f"resume={broken}", "trust_code=true").status == 0
    for name in (records.LAST, records.BEST):
        assert_close(weights(broken / name), weights(whole / name), atol=0, rtol=0)
    assert metrics_of(broken)["test"] == metrics_of(whole)["test"]
    curves = (
        [point | {"train_seconds": 0} for point in records.read_curves(f / "curves.csv")] for f in (broken, whole)
    )
    assert next(curves) == next(curves)


def test_resuming_refuses_changed_data_and_changed_settings(corpus, tmp_path, command):
    folder = tmp_path / "run"
    with pytest.raises(Interrupted):
        run([*corpus, *SHORT, *TINY["lstm"], *mishap(1, "SIGTERM")], folder)
    assert "unfinished run" in command("train", *corpus, f"hydra.run.dir={folder}").err
    assert "seed cannot be set" in command("train", f"resume={folder}", "trust_code=true", "seed=5").err
    write_corpus(tmp_path, made_up_lines(200, seed=1))
    assert "data has changed" in command("train", f"resume={folder}", "trust_code=true").err


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(corpus, tmp_path):
    with pytest.raises(Diverged, match="not finite at step 4.*last.ckpt"):
        run(
            [*corpus, *SHORT, *TINY["lstm"], "callbacks.checkpoint.every_seconds=0", *mishap(3, "spoil")],
            tmp_path / "run",
        )
    assert torch.load(tmp_path / "run" / records.LAST, weights_only=True)["global_step"] == 3
    assert all(value.isfinite().all() for value in weights(tmp_path / "run" / records.LAST).values())
    assert records.read_record(tmp_path / "run" / records.DIVERGED)["step"] == 4


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_failed_write_is_an_error_and_leaves_the_previous_file_whole(code, corpus, tmp_path, monkeypatch):
    last = tmp_path / "run" / records.LAST

    def fail_once_saved(descriptor):
        if last.exists() and list(last.parent.glob("*.part")):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail_once_saved)
    with pytest.raises(CipherseqError, match=f"Cannot write .*last.ckpt: {os.strerror(code)}"):
        run([*corpus, *SHORT, *TINY["lstm"], "callbacks.checkpoint.every_seconds=0"], tmp_path / "run")
    assert list(last.parent.iterdir()) == [last] and torch.load(last, weights_only=True)["global_step"] == 1


@pytest.mark.slow
def test_bf16_trains_the_blt_with_all_its_options_as_fp32_does(corpus, tmp_path):
    options = ["model/patcher=entropy", "model.pooling=attention", "model.ngram_sizes=[3,4]", "score_test=none"]
    common = [*corpus, *SHORT, *TINY["blt"], *options, "trainer.max_steps=3", "recipe.schedule.warmup_steps=0"]
    low, full = (metrics_of(run([*common, f"trainer.precision={p}"], tmp_path / p)) for p in ("bf16-mixed", "32-true"))
    assert low["validation"]["loss"] == pytest.approx(full["validation"]["loss"], rel=0.02)
    assert low["validation"]["loss"] != full["validation"]["loss"]


def test_a_run_that_diverges_between_two_logs_is_not_decoded(corpus, tmp_path):
    settings = ["trainer.max_steps=9", "trainer.val_check_interval=3", "callbacks.decode.validation_lines=2"]
    with pytest.raises(Diverged, match="at step 2"):
        run([*corpus, *QUIET, *TINY["transformer"], *settings, *mishap(1, "spoil")], tmp_path / "run")
