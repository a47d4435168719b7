"""The hand-written parts against torch's own modules and against brute force."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import BASE, assert_same_with_gradients
from torch import nn
from torch.testing import assert_close

from cipherseq.kernels import fuse
from cipherseq.kernels.attention import fused_attention, stacked_attention
from cipherseq.nn.attention import GroupedQueryAttention, MultiHeadAttention, written_attention
from cipherseq.nn.embedding import Embedding, HashedNgrams
from cipherseq.nn.feedforward import GELU, ReLU
from cipherseq.nn.norm import LayerNorm, RMSNorm
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import ABSENT, Pattern
from cipherseq.nn.positional import Positional, RoPE, Sinusoidal
from cipherseq.nn.residual import PostNorm, PreNorm
from cipherseq.nn.stack import Stack

both_forms = pytest.mark.parametrize("fused", [True, False])


@pytest.mark.parametrize("form", [written_attention, fused_attention, stacked_attention])
@pytest.mark.parametrize("kv_heads", [4, 2, 1])
@pytest.mark.parametrize("masking", ["none", "causal", "mask", "causal mask"])
def test_attention_equals_torch(form, kv_heads, masking):
    q, k, v = (torch.randn(2, heads, 7, 6, requires_grad=True) for heads in (4, kv_heads, kv_heads))
    mask = torch.rand(2, 1, 7, 7) > 0.4 if "mask" in masking else None
    if mask is not None:
        mask[0, 0, 3] = False  # a query that sees nothing
    both = mask.tril() if masking == "causal mask" else mask
    theirs = F.scaled_dot_product_attention(q, k, v, both, is_causal=masking == "causal", enable_gqa=True)
    assert_same_with_gradients(form(q, k, v, mask, "causal" in masking), theirs, (q, k, v))


def copy_attention(ours, theirs):
    projections = (ours.query, ours.key, ours.value)
    theirs.in_proj_weight.data = torch.cat([projection.weight for projection in projections])
    theirs.in_proj_bias.data = torch.cat([projection.bias for projection in projections])
    theirs.out_proj.load_state_dict(ours.output.state_dict())


@both_forms
@pytest.mark.parametrize("ffn, residual", [(GELU, PreNorm), (ReLU, PostNorm)])
def test_the_stacks_equal_torchs_transformer(ffn, residual, fused):
    parts, pre = (
        Parts(16, 4, 24, Stack, Positional, BASE["attention"], BASE["norm"], ffn, residual),
        residual is PreNorm,
    )
    encoder, decoder = Stack(parts, Place("encoder", False, 2)), Stack(parts, Place("decoder", True, 2), cross=True)
    shape = {"d_model": 16, "nhead": 4, "dim_feedforward": 24, "dropout": 0.0, "activation": ffn.__name__.lower()}
    shape |= {"batch_first": True, "norm_first": pre}
    their_encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(**shape), 2, nn.LayerNorm(16) if pre else None, False
    )
    their_decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(**shape), 2, nn.LayerNorm(16) if pre else None)
    for stack, theirs in ((encoder, their_encoder), (decoder, their_decoder)):
        if fused:
            fuse(stack)
        for block, layer in zip(stack.blocks, theirs.layers, strict=True):
            copy_attention(block.self_attention, layer.self_attn)
            if stack is decoder:
                copy_attention(block.cross_attention, layer.multihead_attn)
            layer.linear1.load_state_dict(block.feedforward.expand.state_dict())
            layer.linear2.load_state_dict(block.feedforward.contract.state_dict())
    source, target = torch.randn(2, 6, 16, requires_grad=True), torch.randn(2, 5, 16, requires_grad=True)
    padding = torch.arange(6) >= torch.tensor([[6], [4]])
    positions = torch.arange(6).expand(2, 6).masked_fill(padding, ABSENT)
    ours = decoder(target, torch.arange(5).expand(2, 5), None, decoder.read(encoder(source, positions), positions))
    memory = their_encoder(source, src_key_padding_mask=padding)
    theirs = their_decoder(target, memory, torch.ones(5, 5).triu(1).bool(), memory_key_padding_mask=padding)
    assert_same_with_gradients(ours, theirs, (source, target))


def test_gqa_is_mha_with_repeated_key_and_value_heads():
    grouped, full = GroupedQueryAttention(16, 4, 2), MultiHeadAttention(16, 4)
    full.load_state_dict(
        {
            name: value.unflatten(0, (2, 4)).repeat_interleave(2, 0).flatten(0, 1) if len(value) == 8 else value
            for name, value in grouped.state_dict().items()
        }
    )
    x, rotate = torch.randn(2, 5, 16), RoPE(16, 4).rotation(torch.arange(5)[None])
    assert_close(*(layer(x, *layer.keys_values(x, rotate), rotate, Pattern()) for layer in (grouped, full)))


@both_forms
@pytest.mark.parametrize("ours, theirs", [(LayerNorm, nn.LayerNorm), (RMSNorm, nn.RMSNorm)])
def test_norms_equal_torchs_and_stay_in_fp32(ours, theirs, fused):
    ours, theirs = ours(10), theirs(10, eps=1e-5)
    for parameter in ours.parameters():
        nn.init.normal_(parameter)
    theirs.load_state_dict(ours.state_dict())
    if fused:
        fuse(ours)
    x = (3 * torch.randn(4, 10) + 2).requires_grad_()
    assert_same_with_gradients(ours(x), theirs(x), (x,))
    with torch.autocast("cpu", torch.bfloat16):
        low = ours(x.bfloat16())
    assert_close(low, theirs(x.bfloat16().float()))


def test_sinusoid_follows_the_formula():
    table = Sinusoidal(8, 4).add(torch.zeros(1, 2, 8), torch.tensor([[3, 700]]))[0]
    expected = [[wave(p / 10000 ** (i / 8)) for i in range(0, 8, 2) for wave in (math.sin, math.cos)] for p in (3, 700)]
    assert_close(table, torch.tensor(expected), atol=1e-4, rtol=0)


def test_rope_is_a_rotation_of_each_pair():
    x = torch.randn(4)
    turns = [torch.tensor([[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]]) for a in (5, 5 / 10)]
    rotate = RoPE(4, 4, base=100).rotation(torch.tensor([[5]]))
    assert_close(rotate(x.view(1, 1, 1, 4)).flatten(), torch.block_diag(*turns) @ x)


def test_rope_far_along_a_line_survives_bf16():
    x, positions = torch.randn(1, 2, 1, 16), torch.tensor([[2669]])
    with torch.autocast("cpu", torch.bfloat16):
        low = RoPE(32, 16).bfloat16().rotation(positions)(x.bfloat16())
    assert_close(low.float(), RoPE(32, 16).rotation(positions)(x), atol=0.03, rtol=0)


@pytest.mark.parametrize("init, deviation", [("scaled", 1), ("unit", 8)])
def test_embedding_init_sets_its_size_beside_the_sinusoid(init, deviation):
    assert Embedding(500, 64, init)(torch.arange(500)).std().item() == pytest.approx(deviation, rel=0.03)


def test_hashed_ngrams_depend_on_exactly_the_trailing_bytes():
    table = HashedNgrams([3], 100_003, 2)
    nn.init.normal_(table.weight)
    vectors = table(torch.tensor([[5, 6, 7, 8], [9, 6, 7, 8], [5, 7, 6, 8]]))[:, -1]
    assert torch.equal(vectors[0], vectors[1]) and not torch.equal(vectors[0], vectors[2])
