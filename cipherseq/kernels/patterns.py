"""Attention patterns that skip work: no mask where none is needed, and local attention at a cost linear in length."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.nn.pattern import ABSENT, Attention, BiasHook, Pattern, bias_between, visible
from cipherseq.nn.positional import Positional

BLOCK = 32  # queries that share one run of keys under local attention
DENSE_KEYS = 96  # up to this many keys, masking is cheaper than gathering
DENSE_KEYS_UNREAD = 2_048  # the same in a training step that must not read the positions, as the blocks do


def has_bias(scheme: Positional) -> bool:
    return (type(scheme).bias, type(scheme).cross_bias) != (Positional.bias, Positional.cross_bias)


def pooled_bias(hook: BiasHook, positions: Tensor, table: Tensor) -> Tensor | None:
    """positions [B, beam] and their own rows of the pool's table [B * beam, K] -> [B, H or 1, beam, K]."""
    bias = bias_between(hook, positions.reshape(-1, 1), table)
    if bias is None:
        return None
    return bias.expand(len(table), -1, 1, table.shape[1]).squeeze(2).unflatten(0, positions.shape).transpose(1, 2)


def in_sight(queries: Tensor, keys: Tensor, window: int | None, causal: bool) -> Tensor:
    """`visible`, with causality as part of the mask."""
    mask = visible(queries, keys, window)
    return mask & (keys.unsqueeze(-2) <= queries.unsqueeze(-1)) if causal else mask


class BlockPattern(Pattern):
    """Local attention: each block of queries is scored against only the run of keys near it.

    Runs are found by position, not by index, because BPE tokens and patches are unevenly spaced.
    """

    def __init__(self, queries: Tensor, keys: Tensor, window: int, causal: bool, bias: BiasHook | None) -> None:
        self.arguments, self.hook = (queries, keys, window, causal), bias
        batch, length = queries.shape
        self.block = min(BLOCK, length)
        self.padding = -length % self.block
        blocks = F.pad(queries, (0, self.padding), value=ABSENT).view(batch, -1, self.block)
        lowest = blocks.amin(-1) - window
        highest = blocks.masked_fill(blocks == ABSENT, 0).amax(-1) + (0 if causal else window)
        keys = keys.contiguous()
        first = torch.searchsorted(keys, lowest)  # [B, blocks]
        span = max(1, int((torch.searchsorted(keys, highest, right=True) - first).max()))
        first = first.clamp(max=keys.shape[1] - span)
        self.columns = first.unsqueeze(-1) + torch.arange(span, device=keys.device)  # [B, blocks, span]
        near = keys.gather(1, self.columns.flatten(1)).view_as(self.columns)
        self.mask = in_sight(blocks, near, window, causal).flatten(0, 1).unsqueeze(1)
        self.bias = bias_between(bias, blocks.flatten(0, 1), near.flatten(0, 1)) if bias else None

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, heads, length, width = q.shape
        q = F.pad(q.transpose(1, 2), (0, 0, 0, 0, 0, self.padding)).reshape(-1, self.block, heads, width)
        starts = torch.arange(batch * k.shape[1], device=k.device).view(batch, 1, -1, 1) * k.shape[2]
        rows = starts + self.columns.unsqueeze(2)  # [B, blocks, Hkv, span]
        k, v = (x.reshape(-1, width).index_select(0, rows.flatten()).view(-1, *rows.shape[2:], width) for x in (k, v))
        mixed = super().attend(attention, q.transpose(1, 2), k, v)
        return mixed.transpose(1, 2).reshape(batch, -1, heads, width)[:, :length].transpose(1, 2)

    def dense(self) -> Pattern:
        bias = bias_between(self.hook, *self.arguments[:2]) if self.hook else None
        return Pattern(in_sight(*self.arguments).unsqueeze(1), bias=bias)


def masked_pattern(mask: Tensor) -> Pattern:
    """mask [B, Q or 1, K]. One that hides nothing is dropped, but only in decoding on a CPU, where looking is free."""
    return Pattern(None if mask.is_cpu and not torch.is_grad_enabled() and mask.all() else mask.unsqueeze(1))


def cheapest_pattern(
    queries: Tensor, keys: Tensor, window: int | None, causal: bool = False, bias: BiasHook | None = None
) -> Pattern:
    """For query positions [B, Q] and ascending key positions [B, K]."""
    must_not_wait = torch.is_grad_enabled() and (not keys.is_cpu or torch.compiler.is_compiling())
    if window is not None and keys.shape[1] > (DENSE_KEYS_UNREAD if must_not_wait else DENSE_KEYS):
        return BlockPattern(queries, keys, window, causal, bias)
    # Padding is on the right, so under causality no real query can see it.
    only_causal = window is None and causal
    pattern = Pattern(causal=True) if only_causal else masked_pattern(in_sight(queries, keys, window, causal))
    pattern.bias = bias_between(bias, queries, keys) if bias else None
    return pattern
