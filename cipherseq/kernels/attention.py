"""Attention in whichever form is fastest for its shapes."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.kernels.dropout import dropout
from cipherseq.kernels.guards import TwiceDifferentiable, needs_plain_form
from cipherseq.nn.attention import ScaledDotProduct, repeat_heads, written_attention
from cipherseq.nn.pattern import Attention, Pattern

FEW_QUERIES = 16
TILE_QUERIES, TILE_WEIGHTS = 128, 1 << 19


def with_causality(mask: Tensor | None, q: Tensor, k: Tensor) -> Tensor:
    earlier = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
    return earlier if mask is None else mask & earlier


def stacked_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    rate: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """The formula with fewer copies: query heads that share a key head are stacked, and the mask is added."""
    batch, heads, queries, width = q.shape
    stacked = (q / math.sqrt(width)).reshape(batch, k.shape[1], -1, width)
    scores = (stacked @ k.mT).view(batch, heads, queries, -1)
    if bias is not None:
        scores = scores + bias.to(scores.dtype)
    mask = with_causality(mask, q, k) if causal else mask
    if mask is not None:
        sighted = mask.any(-1, keepdim=True)
        scores.add_(torch.where(mask | ~sighted, 0.0, -math.inf))
    weights = dropout(scores.softmax(-1), rate).reshape(*v.shape[:2], -1, v.shape[2])
    mixed = (weights @ v).view(batch, heads, queries, -1)
    return mixed if mask is None else mixed * sighted


def tiled_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False, rate: float = 0.0
) -> Tensor:
    """`stacked_attention` on tiles whose weights stay in the processor's cache. Causal tiles skip the later keys."""
    batch, heads, queries, _ = q.shape
    if batch * heads * queries * k.shape[2] <= 4 * TILE_WEIGHTS:
        return stacked_attention(q, k, v, mask, causal, rate)
    mask = with_causality(mask, q, k) if causal else mask
    span = min(queries, TILE_QUERIES)
    rows = max(1, TILE_WEIGHTS // (heads * span * k.shape[2]))
    mixed = []
    for row, (q_rows, k_rows, v_rows) in enumerate(zip(*(x.contiguous().split(rows) for x in (q, k, v)), strict=True)):
        tiles = []
        for column, q_tile in enumerate(q_rows.split(span, dim=2)):
            seen = slice((column + 1) * span if causal else None)
            part = (
                None
                if mask is None
                else mask.expand(batch, 1, queries, -1)[row * rows :, :, column * span :][:rows, :, :span, seen]
            )
            tiles.append(stacked_attention(q_tile, k_rows[:, :, seen], v_rows[:, :, seen], part, rate=rate))
        mixed.append(torch.cat(tiles, dim=2))
    return torch.cat(mixed)


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False, rate: float = 0.0
) -> Tensor:
    """Torch's kernel, which never stores the weights."""
    if k.shape[1] < q.shape[1]:  # torch's own grouping falls back to a slow kernel on a GPU when there is a mask
        k, v = repeat_heads(k, q.shape[1]), repeat_heads(v, q.shape[1])
    if causal and mask is not None:
        mask, causal = with_causality(mask, q, k), False
    mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout_p=rate, is_causal=causal)
    if not mixed.requires_grad or rate or torch.compiler.is_compiling():
        return mixed
    return TwiceDifferentiable.apply(mixed, partial(written_attention, mask=mask, causal=causal), q, k, v)


class FusedDotProduct(ScaledDotProduct):
    def forward(self, q: Tensor, k: Tensor, v: Tensor, pattern: Pattern) -> Tensor:
        if needs_plain_form():
            return super().forward(q, k, v, pattern)
        rate = self.rate if self.training else 0.0
        # Torch's CPU kernel has no dropout, and is slow on a few queries.
        if pattern.bias is not None:  # nor can it learn a bias
            form: Attention = partial(stacked_attention, rate=rate)
        elif q.is_cpu and rate:
            form = partial(tiled_attention, rate=rate)
        elif q.is_cpu and not torch.is_grad_enabled() and q.shape[2] <= FEW_QUERIES:
            form = stacked_attention
        else:
            form = partial(fused_attention, rate=rate)
        return pattern.attend(form, q, k, v)
