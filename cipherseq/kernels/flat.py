"""One decoding step of a stack with full attention, as a single function on weights prepared for it.

A step is small, so calling modules costs a fifth of it. This copy of `Block.forward` calls none but the norms, and
makes queries, keys and values in one product. It stands in only for blocks that are wholly ours and unwatched.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.kernels import linear
from cipherseq.kernels.attention import FusedDotProduct
from cipherseq.kernels.cache import PooledCache
from cipherseq.kernels.dropout import FastDropout
from cipherseq.kernels.guards import is_transformed, is_watched
from cipherseq.kernels.norm import FusedLayerNorm, FusedRMSNorm
from cipherseq.kernels.patterns import has_bias
from cipherseq.nn.attention import GroupedQueryAttention, MultiHeadAttention
from cipherseq.nn.blocks import Block
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.norm import LayerNorm, RMSNorm
from cipherseq.nn.pattern import ABSENT
from cipherseq.nn.residual import PreNorm
from cipherseq.nn.stack import Stack

OUR_LAYERS = (linear.FastLinear, FastDropout, LayerNorm, FusedLayerNorm, RMSNorm, FusedRMSNorm, FusedDotProduct)
OUR_PARTS = (Block, GELU, PreNorm, GroupedQueryAttention, MultiHeadAttention, *OUR_LAYERS)


def can_flatten(stack: Stack) -> bool:
    parts = [part for block in stack.blocks for part in block.modules()]
    return (
        stack.window is None
        and not has_bias(stack.positional)
        and not any(getattr(part, "key_norm", None) for part in parts)
        and all(type(part) in OUR_PARTS and not part.training and not is_watched(part) for part in parts)
        and not (is_transformed() or torch.is_autocast_enabled("cpu"))
    )


def prepared(x: Tensor, *layers: nn.Linear) -> Callable[[Tensor], Tensor]:
    """These layers side by side, for about as many rows as x [R, D] has."""
    weight, bias = (torch.cat([getattr(layer, name) for layer in layers]) for name in ("weight", "bias"))
    if linear.suits_onednn(x, weight, linear.FEWEST_PACKED_PRODUCTS):
        return partial(linear.onednn_linear, weight=linear.pack(weight, len(x)), bias=bias)
    return partial(F.linear, weight=weight, bias=bias)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
    """q [B, H, beam, d], bias [B, 1, beam or 1, K] -> [B * beam, H * d]. Every query must see some key."""
    batch, heads, beam, width = q.shape
    scores = (q * width**-0.5).reshape(batch, k.shape[1], -1, width) @ k.mT
    if bias is not None:
        scores.view(batch, heads, beam, -1).add_(bias)
    return (scores.softmax(-1) @ v).view(q.shape).transpose(1, 2).reshape(batch * beam, -1)


def as_bias(mask: Tensor) -> Tensor | None:
    return None if mask.all() else torch.where(mask, 0.0, -math.inf).unsqueeze(1)


class FlatBlock:
    def __init__(self, block: Block, x: Tensor) -> None:
        own, feedforward = block.self_attention, cast(GELU, block.feedforward)
        self.head_width = own.head_width
        self.heads = [layer.out_features // own.head_width for layer in (own.query, own.key, own.value)]
        self.self_norm, self.feedforward_norm = block.self_norm.forward, block.feedforward_norm.forward
        self.self_inputs, self.self_output = prepared(x, own.query, own.key, own.value), prepared(x, own.output)
        self.expand = prepared(x, feedforward.expand)
        self.contract = prepared(x.new_empty(len(x), feedforward.contract.in_features), feedforward.contract)
        if hasattr(block, "cross_attention"):
            self.cross_norm, cross = block.cross_norm.forward, block.cross_attention
            self.cross_query, self.cross_output = prepared(x, cross.query), prepared(x, cross.output)


class FlatStep:
    def __init__(self, stack: Stack, x: Tensor) -> None:
        self.stack, self.blocks = stack, [FlatBlock(block, x) for block in stack.blocks]

    def __call__(self, x: Tensor, positions: Tensor, mask: Tensor, cache: PooledCache) -> Tensor:
        """x [B, beam, D] at positions [B, beam], mask [B, beam, columns] over the pool -> [B * beam, D]."""
        stack, memory, bias = self.stack, cache.memory, as_bias(mask)
        source_bias = as_bias((memory.positions != ABSENT).unsqueeze(1)) if memory else None
        rotate, x = stack.positional.rotation(positions), stack.positional.add(x, positions).flatten(0, 1)
        for i, block in enumerate(self.blocks):
            by_head = (*positions.shape, -1, block.head_width)
            q, k, v = block.self_inputs(block.self_norm(x)).view(by_head).transpose(1, 2).split(block.heads, dim=1)
            x = block.self_output(attend(rotate(q), *cache.layers[i].extend(rotate(k), v), bias)).add_(x)
            if memory:
                q = block.cross_query(block.cross_norm(x)).view(by_head).transpose(1, 2)
                x = block.cross_output(attend(rotate(q), *memory.layers[i], source_bias)).add_(x)
            x = block.contract(F.gelu(block.expand(block.feedforward_norm(x)))).add_(x)
        return stack.norm(x)
