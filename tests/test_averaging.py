"""Averaging weights during training and after it, and BLEU as it is published."""

import json

import pytest
import sacrebleu
import torch
from helpers import QUIET, STORED, TINY, weights
from torch.testing import assert_close

from cipherseq import evaluate
from cipherseq.metrics.moses import moses_bleu
from cipherseq.runs import records
from cipherseq.runs.folder import read_metrics
from cipherseq.runs.loading import read_stored
from cipherseq.train import run

SHORT = [*QUIET, *TINY["transformer"], "recipe.batch_tokens=64", "data.test_size=2", "data.validation_size=2"]
EVERY_STEP = ["model.tie_embeddings=output", "recipe.schedule.warmup_steps=0", "trainer.val_check_interval=1"]


@pytest.mark.slow
def test_checkpoints_and_validation_get_the_moving_average_of_an_undisturbed_run(corpus, tmp_path):
    common = [*corpus, *SHORT, *EVERY_STEP, "trainer.max_steps=6"]
    plain = run([*common, "callbacks.checkpoint.keep_last=6"], tmp_path / "plain")
    averaged = run([*common, "recipe.averaging=0.25"], tmp_path / "averaged")
    expected, *later = map(weights, records.kept_checkpoints(plain))
    for share, step in zip([10 / 11, 10 / 12, 10 / 13, 0.75, 0.75], later, strict=True):
        expected = {name: (1 - share) * expected[name] + share * step[name] for name in step}
    assert_close(weights(averaged / records.LAST), expected, atol=1e-6, rtol=1e-5)
    assert not torch.allclose(expected["model.head.weight"], later[-1]["model.head.weight"], atol=1e-4)
    loss = read_metrics(averaged).validation["loss"]
    assert loss != read_metrics(plain).validation["loss"]
    assert evaluate.run(averaged)["loss"] == pytest.approx(read_metrics(averaged).test["loss"])


def test_average_is_the_mean_of_the_last_checkpoints_and_claims_no_scores(corpus, tmp_path, command):
    settings = [*corpus, *SHORT, *EVERY_STEP, "trainer.max_steps=11", "callbacks.checkpoint.keep_last=4"]
    folder, output = run(settings, tmp_path / "run"), tmp_path / "mean"
    assert [path.name for path in records.kept_checkpoints(folder)] == [f"step-{n}.ckpt" for n in (8, 9, 10, 11)]
    assert command("average", folder, "--last", 3, "--output", output, "--with-data").status == 0
    parts = [read_stored(folder / records.KEPT.format(step)).weights for step in (9, 10, 11)]
    assert_close(read_stored(output).weights, {name: sum(part[name] for part in parts) / 3 for name in parts[0]})
    assert not (output / records.METRICS).exists() and "step-9.ckpt" in (output / "README.md").read_text()
    assert evaluate.run(output)["lines"] == 2
    assert command("average", folder, "--last", 1, "--output", tmp_path / "public").status == 0
    assert not read_stored(tmp_path / "public").description.config.data
    (folder / records.KEPT.format(8)).write_bytes((STORED / "lstm" / records.LAST).read_bytes())
    for arguments, cause in [
        ((folder, "--last", 4, "--output", tmp_path / "more"), "not of one run"),
        ((folder, "--last", 5, "--output", tmp_path / "more"), "has kept 4"),
        ((folder, "--last", 1, "--output", folder), "not an empty folder"),
        ((output, "--last", 1, "--output", tmp_path / "more"), "not a run folder"),
    ]:
        refused = command("average", *arguments)
        assert refused.status == 1 and cause in refused.err


def test_moses_bleu_equals_sacrebleu_on_text_that_is_tokenised_already():
    predictions = ["Un homme mange l'orange, près d’un chien.", "Deux FEMMES (assises) lisent un livre."]
    references = ["Un homme mange l’orange près d'un chien.", "Deux femmes assises lisent un livre !"]
    ours = ["un homme mange l' orange , près d' un chien .", "deux femmes ( assises ) lisent un livre ."]
    theirs = ["un homme mange l' orange près d' un chien .", "deux femmes assises lisent un livre !"]
    expected = sacrebleu.corpus_bleu(ours, [theirs], tokenize="none").score
    assert moses_bleu(predictions, references, "fr") == pytest.approx(expected) and 0 < expected < 100


def test_evaluate_labels_the_second_bleu_and_refuses_an_unknown_language(corpus, command):
    files = [STORED / "transformer", "--source", corpus[1].partition("=")[2], "--target", corpus[2].partition("=")[2]]
    found = json.loads(command("evaluate", *files, "--moses-bleu", "fr", "--json").out)
    assert "case:lc|tok:moses-fr" in found["moses_bleu_signature"] and "case:mixed" in found["bleu_signature"]
    assert found["moses_bleu"] == pytest.approx(found["bleu"]) and found["bleu"] > 0  # these lines are bare words
    refused = command("evaluate", *files, "--moses-bleu", "FR")
    assert refused.status == 1 and "no rules for the language 'FR'" in refused.err
