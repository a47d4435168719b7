"""Every fast form against its plain one, also under the tools that researchers point at a model."""

import pytest
import torch
import torch.nn.functional as F
from helpers import ARCHITECTURES, assert_same_with_gradients, random_ids, tiny_model
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from cipherseq.config.compose import config_from
from cipherseq.kernels import attention, fuse, linear
from cipherseq.kernels.attention import fused_attention, tiled_attention
from cipherseq.kernels.dropout import dropout
from cipherseq.kernels.patterns import BlockPattern, cheapest_pattern
from cipherseq.markers import PAD
from cipherseq.nn.attention import written_attention
from cipherseq.nn.pattern import ABSENT
from cipherseq.runs.build import build_model
from cipherseq.tokenizers.pair import TokenizerPair

SOURCE, TARGET = random_ids([110, 8]), random_ids([100, 11], 1)


def loss_of(model):
    return F.cross_entropy(model(SOURCE, TARGET[:, :-1]).mT, TARGET[:, 1:], ignore_index=PAD)


def gradients(model):
    return loss_of(model), torch.autograd.grad(loss_of(model), list(model.parameters()))


def second_derivatives(model):
    first = torch.autograd.grad(loss_of(model), list(model.parameters()), create_graph=True)
    return torch.autograd.grad(sum(grad.square().sum() for grad in first), list(model.parameters()))


def functional_gradients(model):
    def loss(weights):
        return loss_of(lambda *inputs: torch.func.functional_call(model, weights, inputs))

    return torch.func.grad(loss)(dict(model.named_parameters()))


def flops(model):
    with FlopCounterMode(display=False) as counter:
        loss_of(model).backward()
    assert counter.get_total_flops() > 0
    return counter.get_total_flops()


def in_double(model):
    return gradients(model.double())


@pytest.mark.parametrize(
    "use", [gradients, second_derivatives, functional_gradients, pytest.param(flops, marks=pytest.mark.slow), in_double]
)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_fused_model_is_a_drop_in_for_the_plain_one(name, use, every_kernel):
    plain, fast = (tiny_model(name, fused=fused).train() for fused in (False, True))
    assert list(plain.state_dict()) == list(fast.state_dict())
    assert_close(use(fast), use(plain), atol=3e-4, rtol=1e-3)


def test_a_fused_model_passes_gradcheck():
    model, ids = tiny_model("transformer-local").double(), random_ids([3])
    weight = model.encoder.norm.weight.detach().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda w: torch.func.functional_call(model, {"encoder.norm.weight": w}, (ids, ids)), weight
    )


@pytest.mark.parametrize("model", ["transformer", "blt", "lstm"])
def test_fused_false_leaves_no_fast_form(model):
    def homes(fused):
        config = config_from([f"model={model}", f"model.fused={fused}"])
        return {type(part).__module__ for part in build_model(config.model, TokenizerPair.of_bytes()).modules()}

    assert any("kernels" in home for home in homes(True)) and not any("kernels" in home for home in homes(False))


def test_a_users_subclass_keeps_its_own_forward():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    assert type(fuse(Doubled(2, 2))) is Doubled


def test_a_missing_private_operator_costs_only_speed(monkeypatch):
    expected = gradients(tiny_model("blt-local"))
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.delattr(torch._C, "_len_torch_dispatch_stack")
    assert not linear.onednn_works()
    assert_close(gradients(tiny_model("blt-local")), expected, atol=3e-4, rtol=1e-3)


def test_a_fast_layers_output_can_be_changed_in_place(every_kernel):
    layer, x = linear.FastLinear(6, 5), torch.randn(2, 20, 6, requires_grad=True)
    assert_same_with_gradients(layer(x).relu_(), F.linear(x, layer.weight, layer.bias).relu(), (x, layer.weight))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_local_attention_in_blocks_equals_a_brute_force_mask(causal, seed):
    torch.manual_seed(seed)
    keys = torch.randint(1, 5, (3, 150)).cumsum(1)
    keys[1, 20:] = ABSENT
    queries = keys if causal else torch.randint(1, 9, (3, 101)).cumsum(1)
    q, k, v = (torch.randn(3, h, x.shape[1], 4, requires_grad=True) for h, x in ((4, queries), (2, keys), (2, keys)))
    pattern, gap = cheapest_pattern(queries, keys, 6, causal), queries[:, :, None] - keys[:, None]
    mask = (gap.abs() <= 6) & (keys != ABSENT)[:, None] & ((gap >= 0) | (not causal))
    assert isinstance(pattern, BlockPattern)
    assert_same_with_gradients(
        pattern.attend(fused_attention, q, k, v), written_attention(q, k, v, mask[:, None]), (q, k, v)
    )


def test_local_attention_scores_a_number_of_pairs_linear_in_length():
    short, long = (cheapest_pattern(*[torch.arange(length)[None]] * 2, 12).mask.numel() for length in (320, 3200))
    assert long == 10 * short


@pytest.mark.parametrize("inputs, outputs", [(96, 200), (200, 96)])
@pytest.mark.parametrize("bias", [True, False])
def test_fast_linear_equals_torchs(inputs, outputs, bias, every_kernel):
    layer, x = linear.FastLinear(inputs, outputs, bias), torch.randn(71, 5, inputs).transpose(0, 1).requires_grad_()
    ours = layer(x)
    assert "OneDNN" in ours.grad_fn.next_functions[0][0].next_functions[0][0].name()  # under a view and a slice
    assert_same_with_gradients(ours, F.linear(x, layer.weight, layer.bias), (x, *layer.parameters()), 1e-4)


@torch.no_grad()
def test_packed_weights_equal_torchs_and_end_with_the_decode(every_kernel):
    layer, packed = linear.FastLinear(256, 320), {}
    for rows in (20, 75, 1):
        x = torch.randn(rows, 1, 256)
        with linear.frozen_weights(packed):
            assert_close(layer(x), F.linear(x, layer.weight, layer.bias))
    assert list(packed) == [layer]
    layer.weight.data *= 2
    assert_close(layer(x), F.linear(x, layer.weight, layer.bias))


def test_dropout_has_the_right_rate_and_mean_and_follows_the_seed():
    x = torch.ones(401, 499, requires_grad=True)
    torch.manual_seed(3)
    dropped, other = dropout(x, 0.1), dropout(x, 0.1)
    torch.manual_seed(3)
    assert torch.equal(dropped, dropout(x, 0.1)) and not torch.equal(dropped, other)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean().item() == pytest.approx(1, abs=0.004)
    assert_close(torch.autograd.grad(dropped.sum(), x)[0], dropped)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask_shape", [None, (5, 1, 1, 21), (5, 1, 21, 21)])
def test_attention_in_tiles_equals_the_formula_and_drops_the_right_share(causal, mask_shape, monkeypatch):
    monkeypatch.setattr(attention, "TILE_QUERIES", 8)
    monkeypatch.setattr(attention, "TILE_WEIGHTS", 1400)
    q, k, v = (torch.randn(5, heads, 21, 6, requires_grad=True) for heads in (4, 2, 2))
    mask = mask_shape and torch.rand(mask_shape) > 0.3
    assert_same_with_gradients(
        *(form(q, k, v, mask, causal) for form in (tiled_attention, written_attention)), (q, k, v)
    )
    identity = torch.eye(21).expand(5, 2, 21, 21)  # as values, so that the result is the weights
    dropped, whole = (
        tiled_attention(q, k, identity, mask, causal, 0.25),
        written_attention(q, k, identity, mask, causal),
    )
    assert_close(dropped[dropped > 0], whole[dropped > 0] / 0.75)
    assert (dropped > 0).sum() / (whole > 0).sum() == pytest.approx(0.75, abs=0.03)


@torch.no_grad()
def test_a_step_is_flattened_unless_a_hook_or_a_users_part_would_be_skipped():
    def is_flat(model):
        cache, _ = model.step(SOURCE[:, 0], model.start(SOURCE))[1]
        return cache.flat_step is not None

    model, calls = tiny_model("transformer"), []
    assert is_flat(model)
    with model.decoder.blocks[1].feedforward.register_forward_hook(lambda *_: calls.append(1)):
        assert not is_flat(model) and calls == [1]
    model.decoder.blocks[0].feedforward.dropout = nn.Tanh().eval()
    assert not is_flat(model)
