"""Attention patterns that skip work: no mask where none is needed, and local attention at a cost linear in length."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.nn.pattern import ABSENT, Attention, Pattern, visible

BLOCK = 32  # queries that share one run of keys under local attention
DENSE_KEYS = 96  # up to this many keys, masking is cheaper than gathering


def in_sight(queries: Tensor, keys: Tensor, window: int | None, causal: bool) -> Tensor:
    """`visible`, with causality as part of the mask."""
    mask = visible(queries, keys, window)
    return mask & (keys.unsqueeze(-2) <= queries.unsqueeze(-1)) if causal else mask


class BlockPattern(Pattern):
    """Local attention: each block of queries is scored against only the run of keys near it.

    Runs are found by position, not by index, because BPE tokens and patches are unevenly spaced.
    """

    def __init__(self, queries: Tensor, keys: Tensor, window: int, causal: bool) -> None:
        self.arguments = (queries, keys, window, causal)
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

    def attend(self, attention: Attention, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, heads, length, width = q.shape
        q = F.pad(q.transpose(1, 2), (0, 0, 0, 0, 0, self.padding)).reshape(-1, self.block, heads, width)
        starts = torch.arange(batch * k.shape[1], device=k.device).view(batch, 1, -1, 1) * k.shape[2]
        rows = starts + self.columns.unsqueeze(2)  # [B, blocks, Hkv, span]
        k, v = (x.reshape(-1, width).index_select(0, rows.flatten()).view(-1, *rows.shape[2:], width) for x in (k, v))
        mixed = attention(q.transpose(1, 2), k, v, self.mask, False)
        return mixed.transpose(1, 2).reshape(batch, -1, heads, width)[:, :length].transpose(1, 2)

    def dense(self) -> Pattern:
        return Pattern(in_sight(*self.arguments).unsqueeze(1))


def masked_pattern(mask: Tensor) -> Pattern:
    """mask [B, Q or 1, K]. One that hides nothing is dropped, except on a GPU, where finding out means waiting."""
    return Pattern(None if mask.is_cpu and mask.all() else mask.unsqueeze(1))


def cheapest_pattern(queries: Tensor, keys: Tensor, window: int | None, causal: bool = False) -> Pattern:
    """For query positions [B, Q] and ascending key positions [B, K]."""
    if window is None and causal:
        return Pattern(causal=True)  # padding is on the right, so no real query can see it
    if window is not None and keys.shape[1] > DENSE_KEYS:
        return BlockPattern(queries, keys, window, causal)
    return masked_pattern(in_sight(queries, keys, window, causal))
