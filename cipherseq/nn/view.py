"""Which keys each query may see, and how to skip the rest at a cost linear in length."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

# The position of padding and of empty cache slots. It sorts after every real position.
ABSENT = 2**30
BLOCK = 32  # queries that share one run of keys under local attention
DENSE_KEYS = 96  # up to this many keys, masking is cheaper than gathering

# (queries, keys, values, mask, causal) -> mixed values
Kernel = Callable[[Tensor, Tensor, Tensor, Tensor | None, bool], Tensor]


def visible(queries: Tensor, keys: Tensor, window: int | None, causal: bool) -> Tensor:
    """Positions [..., Q] and [..., K] -> [..., Q or 1, K], True where the query may attend."""
    queries, keys = queries.unsqueeze(-1), keys.unsqueeze(-2)
    mask = keys != ABSENT
    if window is not None:
        mask = mask & (keys >= queries - window) & (keys <= queries + window)
    return mask & (keys <= queries) if causal else mask


@dataclass
class DenseView:
    """Scores every pair, then masks."""

    mask: Tensor | None = None  # [B, 1, Q or 1, K]
    causal: bool = False

    def attend(self, kernel: Kernel, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return kernel(q, k, v, self.mask, self.causal)

    def dense(self) -> "DenseView":
        return self


class BlockView:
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
        first = torch.searchsorted(keys, lowest)  # [B, blocks]
        span = max(1, int((torch.searchsorted(keys, highest, right=True) - first).max()))
        first = first.clamp(max=keys.shape[1] - span)
        self.columns = first.unsqueeze(-1) + torch.arange(span, device=keys.device)  # [B, blocks, span]
        near = keys.gather(1, self.columns.flatten(1)).view_as(self.columns)
        self.mask = visible(blocks, near, window, causal).flatten(0, 1).unsqueeze(1)

    def attend(self, kernel: Kernel, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, heads, length, width = q.shape
        q = F.pad(q.transpose(1, 2), (0, 0, 0, 0, 0, self.padding)).reshape(-1, self.block, heads, width)
        starts = torch.arange(batch * k.shape[1], device=k.device).view(batch, 1, -1, 1) * k.shape[2]
        rows = starts + self.columns.unsqueeze(2)  # [B, blocks, Hkv, span]
        k, v = (x.reshape(-1, width).index_select(0, rows.flatten()).view(-1, *rows.shape[2:], width) for x in (k, v))
        mixed = kernel(q.transpose(1, 2), k, v, self.mask, False)
        return mixed.transpose(1, 2).reshape(batch, -1, heads, width)[:, :length].transpose(1, 2)

    def dense(self) -> DenseView:
        return DenseView(visible(*self.arguments).unsqueeze(1))


View = DenseView | BlockView


def masked_view(mask: Tensor) -> DenseView:
    """mask [B, Q or 1, K]. One that hides nothing is dropped, except on a GPU, where finding out means waiting."""
    return DenseView(None if mask.is_cpu and mask.all() else mask.unsqueeze(1))


def plan_view(queries: Tensor, keys: Tensor, window: int | None, causal: bool = False) -> View:
    """The cheapest view for query positions [B, Q] and ascending key positions [B, K]."""
    if window is None and causal:
        return DenseView(causal=True)  # padding is on the right, so no real query can see it
    if window is not None and keys.shape[1] > DENSE_KEYS:
        return BlockView(queries, keys, window, causal)
    return masked_view(visible(queries, keys, window, causal))
