"""The newer components against their formulas, torch's own modules and brute force."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import BASE, LAST_OF_FORMAT_1, USUAL, assert_same_with_gradients, random_ids, tiny_model
from torch import nn
from torch.testing import assert_close

import cipherseq
from cipherseq.inference.inspection import attention_map
from cipherseq.kernels import fuse
from cipherseq.kernels.attention import stacked_attention
from cipherseq.nn.attention import MultiHeadAttention, written_attention
from cipherseq.nn.feedforward import GELU, SwiGLU
from cipherseq.nn.parts import Parts
from cipherseq.nn.patch_attention import PatchAttention
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import Positional, unturned
from cipherseq.nn.relative import ALiBi, T5Bias, bucket_of

PLACES = torch.arange(6)[None]


@pytest.mark.parametrize("form", [written_attention, stacked_attention])
@pytest.mark.parametrize("bias_heads", [4, 1])
def test_a_bias_is_torchs_additive_mask(form, bias_heads):
    q, k, v = (torch.randn(2, heads, 7, 6, requires_grad=True) for heads in (4, 2, 2))
    bias, later = torch.randn(2, bias_heads, 7, 7, requires_grad=True), torch.ones(7, 7).triu(1).bool()
    theirs = F.scaled_dot_product_attention(q, k, v, bias.masked_fill(later, -math.inf), enable_gqa=True)
    assert_same_with_gradients(form(q, k, v, None, True, bias=bias), theirs, (q, k, v, bias))


def test_alibi_has_the_papers_slopes_for_eight_heads():
    expected = [[[-abs(q - k) / 2**head for k in range(6)] for q in range(6)] for head in range(1, 9)]
    assert_close(ALiBi(16, 2).bias(PLACES, PLACES)[0], torch.tensor(expected))
    assert ALiBi(16, 2, cross=False).cross_bias(PLACES, PLACES) is None


def test_t5_buckets_begin_where_their_definition_says():
    """Bucket e + i begins at the first whole distance from e * (128 / e)^(i / e) on."""
    for causal, exact in ((True, 16), (False, 8)):
        for length in range(300):
            passed = [i for i in range(exact) if length**exact >= exact ** (exact - i) * 128**i]
            expected = length if length < exact else exact + passed[-1]
            found = bucket_of(torch.tensor([-length, length]), 32, 128, causal).tolist()
            assert found == [expected, expected + 16 * (length > 0 and not causal)]


def test_t5_has_one_table_for_a_stack_and_another_for_its_cross_attention():
    tables = [name for name, _ in tiny_model("transformer-t5").named_parameters() if "table" in name]
    assert tables == ["encoder.positional.table", "decoder.positional.table", "decoder.positional.cross_table"]
    scheme = T5Bias(8, 4)
    assert_close(scheme.bias(PLACES, PLACES)[0, :, 4, 1], scheme.table[3])


def test_swiglu_follows_its_formula_with_about_as_many_parameters():
    layer, x = SwiGLU(48, 192), torch.randn(3, 48, requires_grad=True)
    both = F.linear(
        x, torch.cat([layer.expand.weight, layer.gate.weight]), torch.cat([layer.expand.bias, layer.gate.bias])
    )
    assert_same_with_gradients(layer(x), layer.contract(F.glu(both) * both[:, 128:]), (x,))
    counts = [sum(weight.numel() for weight in one.parameters() if weight.ndim == 2) for one in (layer, GELU(48, 192))]
    assert counts[0] == counts[1]


def test_qk_norm_makes_the_scores_scaled_cosines():
    layer, x = MultiHeadAttention(16, 2), torch.randn(1, 5, 16)
    layer.add_qk_norm()
    q, k, v = (part(x).view(1, 5, 2, 8).transpose(1, 2) for part in (layer.query, layer.key, layer.value))
    weights = (math.sqrt(8) * F.cosine_similarity(q.unsqueeze(3), k.unsqueeze(2), dim=-1)).softmax(-1)
    expected = layer.output((weights @ v).transpose(1, 2).flatten(2))
    assert_close(layer(x, *layer.keys_values(x, unturned), unturned, Pattern()), expected, atol=1e-4, rtol=0)


def test_patch_attention_is_torchs_cross_attention_masked_to_the_latest_patch():
    ours, theirs = PatchAttention(Parts(8, 2, 8, **USUAL, **BASE)), nn.MultiheadAttention(8, 2, batch_first=True)
    own = [ours.attention.query, ours.attention.key, ours.attention.value]
    theirs.in_proj_weight.data, theirs.in_proj_bias.data = (
        torch.cat([getattr(layer, name) for layer in own]) for name in ("weight", "bias")
    )
    theirs.out_proj = ours.attention.output
    x, patches, latest = torch.randn(1, 5, 8), torch.randn(3, 4, 8), torch.tensor([0, 0, 1, 1, 2])
    keys, hidden = F.layer_norm(patches, [8]).view(1, 12, 8), latest[:, None] != torch.arange(12) // 4
    assert_close(ours(x, patches[latest]), x + theirs(F.layer_norm(x, [8]), keys, keys, attn_mask=hidden)[0])


@torch.no_grad()
def test_without_positions_the_order_of_the_source_is_invisible():
    model, source, target = tiny_model("transformer-none"), random_ids([9]), random_ids([4], 1)
    assert type(model.encoder.positional) is Positional
    assert_close(model(source, target), model(source.flip(1), target), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["transformer-alibi", "transformer-t5", "blt-paper", "blt-alibi"])
def test_every_parameter_learns_and_the_fast_forms_give_the_plain_gradients(name):
    model, source, target = tiny_model(name, fused=False), random_ids([110, 7]), random_ids([100, 30], 1)
    real = (target != 0).unsqueeze(-1)

    def gradients():
        return torch.autograd.grad((model(source, target) * real).square().mean(), list(model.parameters()))

    plain = gradients()
    fuse(model)
    assert_close(gradients(), plain, atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_with_qk_norm_the_size_of_queries_and_keys_does_not_matter():
    model, source, target = tiny_model("blt-alibi"), random_ids([9]), random_ids([9], 1)
    before = model(source, target)
    for name, parameter in model.named_parameters():
        parameter *= 7 if ".query." in name or ".key." in name else 1
    assert_close(model(source, target), before, atol=2e-3, rtol=0)


@torch.no_grad()
def test_the_papers_local_decoder_reads_the_encoders_states_and_the_latest_completed_patch():
    model, seen = tiny_model("blt-alibi"), {}
    for name in ("target", "local_decoder.unpool", "local_decoder.patch_attentions.0"):
        model.get_submodule(name).register_forward_hook(lambda _, *both, name=name: seen.update({name: both}))
    model(random_ids([9]), random_ids([9], 1))
    (x, slices), size = seen["local_decoder.patch_attentions.0"][0], model.target.patcher.longest
    assert_close(x, seen["target"][1][0])
    assert_close(slices, seen["local_decoder.unpool"][1][0, torch.arange(11) // size])  # the opening marker is patch 0


def test_a_drawn_map_includes_the_bias():
    predictor = cipherseq.load(LAST_OF_FORMAT_1 / "copy")
    layer = predictor.model.encoder.blocks[0].self_attention
    nn.init.zeros_(layer.query.weight), nn.init.zeros_(layer.query.bias)
    drawn = attention_map(predictor, "abcd", "encoder.blocks.0.self_attention").weights
    assert_close(torch.from_numpy(drawn), predictor.model.encoder.positional.bias(PLACES, PLACES)[0].softmax(-1))
