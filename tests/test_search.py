"""Beam search against brute force, on every model and on a scripted model."""

from itertools import product

import pytest
import torch
from helpers import MODELS, random_ids, random_rows, tiny_model

from cipherseq.markers import BOS, EOS, PAD, UNK
from cipherseq.protocol import pad_rows
from cipherseq.search.beam import beam_search
from cipherseq.search.forced import forced_scores
from cipherseq.search.greedy import greedy_search

every_model = pytest.mark.parametrize("name", MODELS)


class Scripted:
    """Gives the probabilities of its script's rows in turn, and then repeats the last."""

    def __init__(self, *rows):
        self.logits = torch.tensor(rows).log()

    def start(self, source):
        return torch.zeros(len(source), dtype=torch.long)

    def step(self, tokens, steps):
        return self.logits[steps.clamp(max=len(self.logits) - 1)], steps + 1


def forced(model, source, outputs):
    return forced_scores(model, source.expand(len(outputs), -1), pad_rows([[BOS, *o] for o in outputs]))[0].tolist()


def emitted(hypothesis):
    return hypothesis.tokens + [EOS] * (not hypothesis.cut)


@every_model
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(name, penalty):
    model, source, symbols = tiny_model(name, vocabulary=6), random_ids([5], vocabulary=6), (UNK, 4, 5)
    outputs = [[*body, EOS] for length in range(4) for body in product(symbols, repeat=length)]
    outputs += map(list, product(symbols, repeat=4))
    scores = [
        total / len(output) ** penalty for total, output in zip(forced(model, source, outputs), outputs, strict=True)
    ]
    best = sorted(zip(scores, outputs, strict=True), reverse=True)[:6]
    found = beam_search(model, source, [4], beam=200, n_best=6, length_penalty=penalty)[0]
    assert [emitted(hypothesis) for hypothesis in found] == [output for _, output in best]
    assert [hypothesis.score(penalty) for hypothesis in found] == pytest.approx([score for score, _ in best], abs=1e-4)


@every_model
@torch.no_grad()
def test_greedy_and_a_beam_of_one_equal_an_argmax_loop(name):
    model, rows = tiny_model(name, seed=1), random_rows([3, 11, 6])
    plain = greedy_search(tiny_model(name, seed=1, fused=False), pad_rows(rows), [12] * 3)
    beams = beam_search(model, pad_rows(rows), [12] * 3, length_penalty=1.0)
    for row, greedy, (found,) in zip(rows, plain, beams, strict=True):
        output = []
        while len(output) < 12 and EOS not in output:
            output.append(EOS + int(model(pad_rows([row]), pad_rows([[BOS, *output]]))[0, -1, EOS:].argmax()))
        assert emitted(found) == emitted(greedy) == output
        assert found.log_probability == pytest.approx(greedy.log_probability, abs=1e-3)


@every_model
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_scores_are_forced_scores_and_neither_batching_nor_n_best_changes_them(name, penalty):
    model, rows, limits = tiny_model(name, seed=2), random_rows([2, 14, 7, 4, 9]), [3, 14, 8, 5, 10]
    batched = beam_search(model, pad_rows(rows), limits, 5, 5, penalty)
    tops = beam_search(model, pad_rows(rows), limits, 5, 1, penalty)
    for row, limit, found, (top,) in zip(rows, limits, batched, tops, strict=True):
        outputs = [emitted(hypothesis) for hypothesis in found]
        assert outputs == [emitted(h) for h in beam_search(model, pad_rows([row]), [limit], 5, 5, penalty)[0]]
        assert [h.log_probability for h in found] == pytest.approx(forced(model, pad_rows([row]), outputs), abs=1e-3)
        assert emitted(top) == outputs[0] and len(set(map(tuple, outputs))) == 5
        assert all(len(output) <= limit and not {PAD, BOS} & set(output) for output in outputs)


def test_greedy_goes_on_when_eos_ranks_second():
    model = Scripted([0, 0, 0.4, 0, 0.6], [0, 0, 0.45, 0, 0.55], [0, 0, 0.6, 0, 0.4])
    assert beam_search(model, random_ids([1]), [9])[0][0].tokens == [4, 4]
    assert beam_search(model, random_ids([1]), [9], beam=2)[0][0].tokens == []


def test_immediate_eos_with_a_beam_wider_than_the_vocabulary():
    (found,) = beam_search(Scripted([0, 0, 1.0, 0, 0]), random_ids([1]), [9], beam=50, n_best=5)[0]
    assert (found.tokens, found.cut) == ([], False)


@pytest.mark.parametrize("beam", [1, 3])
def test_without_eos_each_row_is_cut_at_its_own_limit_and_never_emits_pad_or_bos(beam):
    found = beam_search(Scripted([0.5, 0.4, 0, 0, 0.1]), random_ids([1, 1]), [2, 5], beam)
    assert [(row[0].tokens, row[0].cut) for row in found] == [([4] * 2, True), ([4] * 5, True)]
