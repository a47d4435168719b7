"""What every model must get right: its cache, causality and padding."""

import pytest
import torch
import torch.nn.functional as F
from helpers import ARCHITECTURES, MODELS, VOCABULARY, random_ids, random_rows, tiny_model
from torch.testing import assert_close

from cipherseq.markers import BOS, EOS, SPECIALS
from cipherseq.models.ensemble import Ensemble
from cipherseq.models.lstm import mirrored_places
from cipherseq.models.transformer import positions_of
from cipherseq.protocol import pad_rows, select_rows

every_model = pytest.mark.parametrize("name", MODELS)
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


@pytest.fixture(params=["plain", "fused", pytest.param("every kernel", marks=pytest.mark.slow)])
def fused(request):
    if request.param == "every kernel":
        request.getfixturevalue("every_kernel")
    return request.param != "plain"


@every_model
@torch.no_grad()
def test_stacked_steps_equal_forward(name, fused):
    model = tiny_model(name, fused=fused)  # long enough for block attention, and for the cache to be repacked
    source, target = random_ids([120, 7, 40]), random_ids([105] * 3, seed=1)[:, :-1]
    state, steps = model.start(source), []
    for tokens in target.T:
        logits, state = model.step(tokens, state)
        steps.append(logits)
    assert_close(torch.stack(steps, 1), model(source, target), **CLOSE)


@every_model
@torch.no_grad()
def test_steps_equal_forward_after_reordering_and_dropping(name, fused):
    model, source, beam = tiny_model(name, fused=fused), random_ids([50, 9, 110]), 3
    state, history = model.start(source), torch.full((3, 1), BOS)
    for step in range(75):
        logits, state = model.step(history[:, -1], state)
        live = len(history) // len(source)
        if step % 7 == 0 or step == 74:
            assert_close(logits, model(source.repeat_interleave(live, 0), history)[:, -1], **CLOSE)
        kept = torch.tensor([0, 2]) if step == 41 else None
        sources = torch.arange(len(source)) if kept is None else kept
        parents = (sources[:, None] * live + torch.randint(live, (len(sources), beam))).flatten()  # with repeats
        state, source = select_rows(state, parents), source[sources]
        history = torch.cat([history[parents], torch.randint(SPECIALS, VOCABULARY, (len(parents), 1))], 1)


@every_model
@torch.no_grad()
def test_no_logit_depends_on_a_later_target_token(name, fused):
    model, source, target = tiny_model(name, fused=fused), random_ids([14]), random_ids([14], seed=1)[:, :-1]
    before = model(source, target)
    for place in range(1, target.shape[1]):
        changed = target.clone()
        changed[0, place] = SPECIALS + (target[0, place] - SPECIALS + 1) % (VOCABULARY - SPECIALS)
        after = model(source, changed)
        assert_close(after[:, :place], before[:, :place], **CLOSE)
        assert not torch.allclose(after[:, place], before[:, place], atol=1e-3)


@every_model
@torch.no_grad()
def test_padding_and_neighbours_change_nothing(name, fused):
    model = tiny_model(name, fused=fused)
    sources, targets = random_rows([0, 5, 130, 22]), random_rows([3, 110, 9, 0], seed=1)
    together = model(F.pad(pad_rows(sources), (0, 6)), F.pad(pad_rows(targets), (0, 3)))
    assert together.isfinite().all()
    for row, (source, target) in enumerate(zip(sources, targets, strict=True)):
        assert_close(together[row, : len(target)], model(pad_rows([source]), pad_rows([target]))[0], **CLOSE)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_bf16_autocast_is_close_to_fp32(name, fused):
    model, source, target = tiny_model(name, fused=fused).train(), random_ids([30, 8]), random_ids([25, 11], 1)
    with torch.autocast("cpu", torch.bfloat16):
        low = model(source, target)
    low.float().sum().backward()
    assert low.dtype == torch.bfloat16
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert_close(low.float(), model(source, target), atol=0.25, rtol=0.05)


@torch.no_grad()
def test_a_very_long_line_overflows_nothing():
    for name in ("transformer", "transformer-local", "blt-local"):
        assert tiny_model(name)(random_ids([6000]), random_ids([5])).isfinite().all()


@torch.no_grad()
def test_an_ensemble_averages_probabilities_so_copies_equal_the_model():
    first, second, source, target = tiny_model("transformer"), tiny_model("lstm"), random_ids([6]), random_ids([5])
    assert_close(Ensemble([first] * 3)(source, target), first(source, target).log_softmax(-1))
    mean = (first(source, target).softmax(-1) + second(source, target).softmax(-1)) / 2
    assert_close(Ensemble([first, second])(source, target).exp(), mean)


def test_positions_count_characters():
    strides = torch.tensor([1, 1, 1, 1, 3, 2])
    assert positions_of(torch.tensor([[BOS, 4, 5, EOS]]), strides).tolist() == [[0, 3, 5, 6]]


def test_reversal_leaves_markers_and_padding_in_place():
    source = pad_rows([[BOS, 4, 5, 6, EOS], [BOS, 7, 8, EOS], [BOS, EOS]])
    assert torch.equal(
        source.gather(1, mirrored_places(source)), pad_rows([[BOS, 6, 5, 4, EOS], [BOS, 8, 7, EOS], [BOS, EOS]])
    )


@torch.no_grad()
def test_a_blind_start_hides_the_source_from_exactly_the_first_patch():
    model, target = tiny_model("blt-reference"), random_ids([9])
    moved = (model(random_ids([9], 1), target) - model(random_ids([9], 2), target)).abs().amax(-1)[0] > 1e-5
    assert moved.tolist() == [False] * 4 + [True] * 7
