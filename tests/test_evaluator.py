"""The evaluator's shortcuts give what the long way gives."""

import pytest
from helpers import QUIET, TINY, made_up_lines, write_corpus

import cipherseq
from cipherseq.cipher import xor
from cipherseq.inference import evaluator as evaluation
from cipherseq.inference.evaluator import Evaluator
from cipherseq.inference.searching import Search, Searcher
from cipherseq.train import run

PAIRS = [(xor(line.encode(), b"K"), line.encode()) for line in made_up_lines(60, seed=3, words=(1, 2))]


@pytest.fixture(scope="module")
def half_trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("half")
    corpus = write_corpus(folder, made_up_lines(300, words=(1, 2)), b"K")
    settings = ["recipe=study", "recipe.piece_length=null", "trainer.max_steps=80", "score_test=none"]
    return run([*corpus, *QUIET, *TINY["transformer"], *settings], folder / "run")


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_beam_after_greedy_search_skips_what_is_certain_and_finds_the_same(half_trained, penalty, monkeypatch):
    evaluator, unbeatable = (
        Evaluator(cipherseq.load(half_trained), search=Search(length_penalty=penalty, stepwise=True)),
        {},
    )
    searched, stepwise = [], Searcher.stepwise
    monkeypatch.setattr(Searcher, "stepwise", lambda self, lines: searched.append(len(lines)) or stepwise(self, lines))
    expected = [output.data for output in evaluator.decode(PAIRS, 8)]
    assert [output.data for output in evaluator.decode(PAIRS, 1, unbeatable)] != expected
    assert [output.data for output in evaluator.decode(PAIRS, 8, unbeatable)] == expected
    assert 0 < searched[2] < searched[1] == searched[0]


@pytest.mark.parametrize("deaf", [False, True])
def test_the_shuffled_loss_of_a_sample_is_that_of_all_lines(half_trained, deaf, monkeypatch):
    evaluator = Evaluator(cipherseq.load(half_trained))
    if deaf:
        monkeypatch.setattr(type(evaluator.predictor.tokenizers), "source_ids", lambda *_: [1, 9, 2])
    forced, own = evaluator.force(PAIRS), evaluator.loss(PAIRS)["loss"]
    whole = evaluator.shuffled_loss(PAIRS, forced)
    monkeypatch.setattr(evaluation, "SHUFFLED_LINES", 20)
    monkeypatch.setattr(evaluation, "SHUFFLED_BYTES", 1)
    sampled = evaluator.shuffled_loss(PAIRS, forced)
    if deaf:
        assert [whole, sampled] == pytest.approx([own, own], rel=1e-5)
    else:
        assert whole != sampled == pytest.approx(whole, rel=0.2) and sampled > 1.5 * own
