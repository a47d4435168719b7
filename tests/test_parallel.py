"""Parallel greedy search gives what steps give, and steps aside where it does not pay."""

import pytest
import torch
from helpers import MODELS, VOCABULARY, random_rows, tiny_model

from cipherseq.inference import searching
from cipherseq.inference.searching import Line, Search, Searcher, takes_passes
from cipherseq.markers import EOS, SPECIALS
from cipherseq.models.ensemble import Ensemble
from cipherseq.protocol import pad_rows
from cipherseq.search.beam import beam_search
from cipherseq.search.greedy import greedy_search
from cipherseq.search.parallel import first_draft, passes

CHECKED = [name for name in MODELS if not name.startswith(("lstm", "transducer", "ensemble", "decoder", "hnet"))]
WIDTHS = [1] * SPECIALS + [1 + token % 3 for token in range(SPECIALS, VOCABULARY)]


def model_named(name, **options):
    if name == "pair":
        return Ensemble([tiny_model(member, **options) for member in ("transformer-local", "blt-local")])
    return tiny_model(name, **options)


def finished_drafts(model, rows, limits, widths):
    assert takes_passes(model)
    drafts = [first_draft(len(row) - 2, limit, 6, widths) for row, limit in zip(rows, limits, strict=True)]
    count = sum(1 for _ in passes(model, pad_rows(rows), drafts, rivals=True))
    assert count <= max(limits) and all(draft.done for draft in drafts)
    return drafts


@pytest.mark.parametrize("name", [*CHECKED, "pair"])
@pytest.mark.parametrize("widths", [None, WIDTHS], ids=["bytes", "uneven"])
@pytest.mark.parametrize("eos_bias", [0.0, -9.0])
def test_passes_give_what_the_plain_greedy_loop_gives(name, widths, eos_bias):
    fast, plain = (model_named(name, seed=3, fused=fused) for fused in (True, False))
    for part in [*fast.modules(), *plain.modules()]:
        if hasattr(part, "head"):
            part.head.bias.data[EOS] += eos_bias
    rows, limits = random_rows([3, 45, 20, 0]), [13, 55, 9, 10]
    expected = greedy_search(plain, pad_rows(rows), limits)
    for draft, wanted in zip(finished_drafts(fast, rows, limits, widths), expected, strict=True):
        found = draft.hypothesis()
        assert (found.tokens, found.cut) == (wanted.tokens, wanted.cut)
        assert found.log_probability == pytest.approx(wanted.log_probability, abs=1e-3)


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_the_beam_is_skipped_only_where_it_would_agree(penalty):
    rows, verdicts = random_rows([1, 2, 3, 4, 5, 6] * 3), []
    for seed, sharpness in enumerate((1, 3, 10, 30)):
        model = tiny_model("transformer-local", seed=seed)
        model.head.weight.data *= sharpness
        beams = beam_search(model, pad_rows(rows), [6] * len(rows), 50, 1, penalty)
        for draft, (best,) in zip(finished_drafts(model, rows, [6] * len(rows), None), beams, strict=True):
            verdicts.append((draft.beats_every_other_output(penalty), draft.hypothesis().tokens == best.tokens))
    assert set(verdicts) - {(False, True)} == {(True, True), (False, False)}


def test_lstms_and_plain_models_take_steps():
    assert not any(
        map(takes_passes, [tiny_model("lstm"), tiny_model("ensemble"), tiny_model("blt-local", fused=False)])
    )


def test_passes_that_do_not_settle_are_given_up_early(monkeypatch):
    model, checked = tiny_model("transformer-local"), []
    model.head.bias.data[EOS] = -9
    model.target_embedding.weight.data *= 9  # so each token depends mostly on the one before it

    def counted(*arguments, **options):
        for tokens in passes(*arguments, **options):
            checked.append(tokens)
            yield tokens

    monkeypatch.setattr(searching, "passes", counted)
    lines = [Line(row, 60, 70) for row in random_rows([60] * 200)]
    searcher = Searcher(model, torch.device("cpu"), Search())
    found, expected = searcher.in_parallel(lines, WIDTHS), searcher.stepwise(lines)
    assert [best.tokens for (best,) in found] == [best.tokens for (best,) in expected]
    assert 0 < sum(checked) < 0.3 * 60 * 200
