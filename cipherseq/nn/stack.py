"""A stack of blocks: the encoder, the decoder, and every level of the BLT."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.blocks import Block, KeysValues, Parts
from cipherseq.nn.cache import LayerCache, SlotPool
from cipherseq.nn.dropout import Dropout
from cipherseq.nn.linear import PackedWeights, frozen_weights
from cipherseq.nn.streaming import laid_out_for_streaming
from cipherseq.nn.view import View, masked_view, plan_view

# Encoding this many values at a time keeps a layer's activations in the processor's cache.
CACHED_VALUES = 1 << 18


@dataclass
class Memory:
    """An encoded source, as each block's cross-attention reads it."""

    layers: list[KeysValues]  # [B, Hkv, S, d]
    positions: Tensor  # [B, S]


@dataclass
class StackCache:
    pool: SlotPool
    memory: Memory | None
    packed: PackedWeights = field(default_factory=dict)


class Stack(nn.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        feedforward: int,
        layers: int,
        parts: Parts,
        causal: bool = False,
        cross: bool = False,
    ) -> None:
        super().__init__()
        require(
            width % heads == 0,
            f"{heads} heads do not divide a width of {width}. Set model.heads (or model.local_heads) to a "
            f"divisor of {width}, or change the width.",
        )
        self.causal, self.window = causal, parts.window
        self.positional = parts.positional(width, width // heads)
        self.dropout = Dropout(parts.dropout)
        blocks = nn.ModuleList(Block(width, heads, feedforward, parts, cross) for _ in range(layers))
        self.blocks = cast(Sequence[Block], blocks)
        self.norm = parts.norm(width)

    def read(self, source: Tensor, positions: Tensor) -> Memory:
        """Project source [B, S, D] at positions [B, S] for cross-attention."""
        rotate = self.positional.rotation(positions)
        return Memory([block.cross_attention.keys_values(source, rotate) for block in self.blocks], positions)

    def forward(self, x: Tensor, positions: Tensor, memory: Memory | None = None) -> Tensor:
        """x [B, L, D] at positions [B, L], which are ABSENT on padding -> [B, L, D]."""
        rows = max(1, CACHED_VALUES // x[0].numel())
        if memory is None and len(x) > rows and x.is_cpu and not torch.is_grad_enabled():
            return torch.cat([self(*part) for part in zip(x.split(rows), positions.split(rows), strict=True)])
        return self._run(x, positions, plan_view(positions, positions, self.window, self.causal), memory)

    def start(self, rows: int, device: torch.device, memory: Memory | None = None) -> tuple[StackCache, Tensor]:
        """An empty cache for `rows` sources, and an empty slot table [rows, 0] for their hypotheses."""
        if memory is not None:  # every step reads these, so lay each head out in one piece
            lay_out = laid_out_for_streaming if self.window is None else Tensor.contiguous
            memory = Memory([(lay_out(k), v.contiguous()) for k, v in memory.layers], memory.positions)
        pool = SlotPool([LayerCache() for _ in self.blocks])
        return StackCache(pool, memory), torch.zeros(rows, 0, dtype=torch.long, device=device)

    def step(self, x: Tensor, positions: Tensor, cache: StackCache, table: Tensor) -> tuple[Tensor, Tensor]:
        """One new token x [B, beam, D] a hypothesis -> ([B, beam, D], the next table [B * beam, slots]).

        A source's hypotheses act as its queries, so they share its keys instead of copying them.
        """
        table, mask = cache.pool.admit(table.unflatten(0, positions.shape), positions, self.window)
        remember = [partial(layer.extend, slots=table.shape[2]) for layer in cache.pool.layers]
        with frozen_weights(cache.packed):
            x = self._run(x, positions, masked_view(mask), cache.memory, remember)
        return x, table.flatten(0, 1)

    def _run(
        self,
        x: Tensor,
        positions: Tensor,
        view: View,
        memory: Memory | None,
        remember: Sequence[partial[KeysValues]] = (),
    ) -> Tensor:
        x = self.dropout(self.positional.add(x, positions))
        rotate = self.positional.rotation(positions)
        cross: list[tuple[KeysValues, View]] = []
        if memory is not None:
            source_view = plan_view(positions, memory.positions, self.window)
            cross = [(keys_values, source_view) for keys_values in memory.layers]
        for i, block in enumerate(self.blocks):
            x = block(x, rotate, view, cross[i] if cross else None, remember[i] if remember else None)
        return self.norm(x)
