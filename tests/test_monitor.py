"""The score that chooses the checkpoint suits the bulk of the validation lines."""

from dataclasses import replace

import pytest
from helpers import TINY

from cipherseq.config.compose import config_from
from cipherseq.training.checkpoints import Checkpoints
from cipherseq.training.setup import build
from cipherseq.training.trainer import monitor_for


@pytest.mark.parametrize(
    "monitor, words, long_lines, kept",
    [
        ("val/bleu", 200, [b"f:bf:fda"], False),
        ("val/bleu", 60, [b"one two three four"] * 40, False),
        ("val/bleu", 40, [b"one two three four"] * 60, True),
        ("val/rouge2", 200, [b"one two"], False),
        ("val/rouge1", 200, [], True),
        ("val/levenshtein", 200, [], True),
    ],
)
def test_a_few_long_lines_among_single_words_do_not_choose(monitor, words, long_lines, kept, corpus):
    settings = [*corpus, *TINY["lstm"], "recipe=study", "tokenizer=bytes", f"recipe.monitor={monitor}"]
    config = config_from([*settings, "recipe.validation_lines=null", "callbacks.decode.validation_lines=null"])
    setup, lines = build(config), [*long_lines, *[b"word"] * words]
    setup = replace(setup, corpus=replace(setup.corpus, validation=list(zip(lines, lines, strict=True))))
    assert monitor_for(config, setup) == (monitor if kept else "val/loss")


def test_a_run_that_began_under_bleu_goes_on_from_its_best_loss(tmp_path):
    checkpoints = Checkpoints(tmp_path, "val/loss", None, config_from([]).callbacks.checkpoint)
    checkpoints.load_state_dict({"best": -40.0, "best_loss": 0.7, "latest": -30.0, "latest_loss": 0.5})
    assert (checkpoints.state["best"], checkpoints.state["latest"]) == (0.7, 0.5)
