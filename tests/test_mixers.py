"""Layers with a state. Their models are also among those that every other test of models goes through."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY, VOCABULARY, assert_same_with_gradients, random_ids, tiny_model
from torch import nn
from torch.testing import assert_close

import cipherseq
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.inference.soundness import check_model
from cipherseq.kernels import fuse
from cipherseq.nn.attention import MultiHeadAttention
from cipherseq.nn.cache import Cache
from cipherseq.nn.convolution import ShortConvolution
from cipherseq.nn.delta import SLOW_FADE, GatedDeltaRule
from cipherseq.nn.mixers import Mixer
from cipherseq.nn.norm import LayerNorm
from cipherseq.runs.build import build_model
from cipherseq.tokenizers.pair import TokenizerPair


def built(*overrides):
    return build_model(config_from(overrides).model, TokenizerPair.of_bytes())


@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_convolution_is_torchs_with_a_residual(size):
    layer, x = ShortConvolution(6, size), torch.randn(2, 9, 6, requires_grad=True)
    theirs = F.conv1d(F.pad(x.mT, (size - 1, 0)), layer.weight.T.unsqueeze(1), groups=6).mT
    assert_same_with_gradients(layer(x, None)[0], x + theirs, [x, layer.weight])


@pytest.mark.parametrize("fused", [False, True])
def test_the_delta_rule_is_the_papers_formula(fused):
    layer, x = GatedDeltaRule(6, 2).double(), 3 * torch.randn(1, 90, 6).double()
    q, k, v, a, b = (
        part(x)[0].detach().numpy().reshape(90, 2, -1)
        for part in (layer.query, layer.key, layer.value, layer.alpha, layer.beta)
    )
    q, k = (side / np.linalg.norm(side, axis=-1, keepdims=True) for side in (q, k))
    alpha, beta, outputs = 1 / (1 + np.exp(-a - SLOW_FADE)), 1 / (1 + np.exp(-b)), np.zeros_like(v)
    for h in range(2):
        state = np.zeros((3, 3))
        for t in range(90):
            erased = np.eye(3) - beta[t, h] * np.outer(k[t, h], k[t, h])
            state = alpha[t, h] * state @ erased + beta[t, h] * np.outer(v[t, h], k[t, h])
            outputs[t, h] = state @ q[t, h]
    ours, last = (fuse(layer) if fused else layer)(x, None)
    assert_close(ours[0], layer.output(layer.norm(torch.from_numpy(outputs)).flatten(1)))
    assert_close(last[0, 1], torch.from_numpy(state))


def test_the_chunks_survive_gates_that_are_shut():
    layer, x = GatedDeltaRule(8, 2), torch.randn(2, 50, 8, requires_grad=True)
    layer.alpha.weight.data *= 100
    plain = layer(x, None)[0]
    assert_same_with_gradients(fuse(layer)(x, None)[0], plain, [x], tolerance=2e-3)


@pytest.mark.parametrize("make", [partial(ShortConvolution, 8, 4), partial(GatedDeltaRule, 8, 2)])
def test_a_line_can_be_read_in_any_parts(make):
    layer, x, state, outputs = fuse(make()), torch.randn(3, 60, 8), None, []
    for part in x.split([1, 2, 45, 1, 11], dim=1):
        output, state = layer(part, state)
        outputs.append(output)
    assert_close((torch.cat(outputs, dim=1), state), layer(x, None), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_nothing_grows_in_a_decoder_of_delta_rules():
    model = tiny_model("decoder-delta")
    state, sizes = model.start(random_ids([3])), set()
    for _ in range(30):
        _, state = model.step(torch.tensor([5]), state)
        cache = state[0]
        sizes.add((cache.positions.numel(), *(s.numel() for layer in cache.layers for s in layer.states.values())))
    assert len(sizes) == 1 and all(layer.keys is None for layer in cache.layers)


def test_a_mixer_replaces_only_causal_self_attention():
    model = built("model/mixer=hybrid", "model.decoder_layers=3")
    assert [block.mixer is None for block in model.decoder.blocks] == [False, True, False]
    assert all(block.mixer is None for block in model.encoder.blocks)
    assert all(isinstance(block.cross_attention, MultiHeadAttention) for block in model.decoder.blocks)
    with pytest.raises(cipherseq.CipherseqError, match="only one layer. Raise model.decoder_layers"):
        built("model/mixer=hybrid")


class Told(LayerNorm):
    def __init__(self, width, place):
        super().__init__(width)
        self.place = place


@pytest.mark.parametrize(
    "overrides",
    [["model.decoder_layers=2"], ["model=blt", "model.local_decoder=cross_attention"], ["recipe=unknown_key"]],
)
def test_a_part_knows_its_stack_its_layer_and_its_role(overrides):
    model = built(*overrides, "model.norm._target_=test_mixers.Told")
    told = {name: part.place for name, part in model.named_modules() if isinstance(part, Told)}
    in_blocks = {name: re.fullmatch(r"(\w+)(?:\.stack)?\.blocks\.(\d)\.(\w+)_norm", name) for name in told}
    for name, place in told.items():
        if found := in_blocks[name]:
            assert (place.stack, str(place.layer), place.role) == found.groups()
            assert place.causal == (place.stack not in ("encoder", "source"))
        else:
            assert place.role == ("patch" if "patch" in name else "guess" if "guesser" in name else "final")
    assert any(in_blocks.values())


class Replaying(MultiHeadAttention):
    """A running mean of the values, which it works out again from all of them."""

    def forward(self, x, keys, values, rotate, view):
        seen = view.mask.expand(len(x), 1, x.shape[1], -1).float()
        seen = seen.tril() if view.causal else seen
        return self.output((seen @ values / seen.sum(-1, keepdim=True).clamp(min=1)).transpose(1, 2).flatten(2))


def test_the_fast_forms_step_aside_for_an_attention_that_they_do_not_know():
    overrides = [*TINY["transformer"], "model.attention._target_=test_mixers.Replaying"]
    cipherseq.check(overrides)
    with torch.no_grad():
        theirs, ours = (type(built(*one).start(random_ids([3]))[0]) for one in (overrides, TINY["transformer"]))
    assert theirs is Cache is not ours


class Forgetful(Mixer):
    def __init__(self, width, heads):
        super().__init__()

    def forward(self, x, state):
        return x.cumsum(1), x[:, -1]


class Pair(Forgetful):
    def forward(self, x, state):
        total, count = state or (x.new_zeros(len(x), 1, 1), x.new_zeros(len(x), 1, 1))
        totals, counts = total + x.cumsum(1), count + torch.ones_like(x).cumsum(1)
        return totals / counts, (totals[:, -1:], counts[:, -1:])


@pytest.mark.parametrize("name", ["transformer-local", "blt-entropy", "decoder"])
def test_the_check_tells_a_sound_state_from_a_lost_one(name, monkeypatch):
    from helpers import ARCHITECTURES

    ids, plain = SimpleNamespace(source=range(VOCABULARY), target=range(VOCABULARY)), ARCHITECTURES[name]
    monkeypatch.setitem(ARCHITECTURES, name, partial(plain, mixer=Pair))
    check_model(tiny_model(name), ids)
    monkeypatch.setitem(ARCHITECTURES, name, partial(plain, mixer=Forgetful))
    with pytest.raises(cipherseq.CipherseqError, match="check of steps"):
        check_model(tiny_model(name), ids)


def test_the_manuals_mixer_and_model_pass_the_check(manual):
    for overrides in (["experiment=prose", "model/mixer=average"], ["recipe=language", "model=bigram"]):
        assert config_from(overrides, manual).code
        cipherseq.check(overrides, manual)


def test_configs_are_named_by_their_new_layers():
    changes = [[], ["model.convolution=4"], ["model/mixer=delta"], ["model/mixer=hybrid"]]
    labels = labels_of([config_from(["experiment=prose", *change]) for change in changes])
    assert labels == ["Base", "convolution=4", "mixer=delta", "mixer=hybrid"]


def test_a_decoder_reads_its_source_and_its_target_as_one_line():
    model, source, target = tiny_model("decoder-hybrid"), random_ids([4]), random_ids([5], seed=1)
    joined = torch.cat([source[:, :-1], target], dim=1)
    states = model.decoder(model.target_embedding(joined), torch.arange(joined.shape[1]).unsqueeze(0))
    assert_close(model(source, target), model.head(states)[:, -target.shape[1] :])
    assert isinstance(model.head, nn.Linear) and model.head.weight is not model.target_embedding.weight
