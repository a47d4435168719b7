"""A stack of blocks: the encoder, the decoder, and every level of the BLT."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.blocks import Block, Parts
from cipherseq.nn.cache import Cache, LayerCache, Memory
from cipherseq.nn.mixers import Place
from cipherseq.nn.pattern import BiasHook, Pattern, bias_between, visible

BeforeBlock = Callable[[int, Tensor], Tensor]  # (the block's number, x [B, L, D]) -> what that block is given


class Stack(nn.Module):
    """A `causal` stack sees no later token, and a `cross` stack also attends to an encoded source."""

    def __init__(
        self,
        width: int,
        heads: int,
        feedforward: int,
        layers: int,
        parts: Parts,
        causal: bool = False,
        cross: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        require(
            width % heads == 0,
            f"{heads} heads do not divide a width of {width}. Set model.heads (or model.local_heads) to a "
            f"divisor of {width}, or change the width.",
        )
        self.causal, self.window = causal, parts.window
        self.positional = parts.positional(width, width // heads)
        self.positional.attach(causal, cross)
        self.dropout = nn.Dropout(parts.dropout)
        place = Place(name or ("decoder" if causal else "encoder"), causal, layers)
        blocks = (Block(width, heads, feedforward, parts, replace(place, layer=i), cross) for i in range(layers))
        self.blocks = cast(Sequence[Block], nn.ModuleList(blocks))
        final = parts.at(replace(place, layer=layers), "final")
        self.norm = final.norm(width) if self.blocks[-1].feedforward_residual.final_norm else nn.Identity()
        self.attends = any(block.mixer is None for block in self.blocks)

    def read(self, source: Tensor, positions: Tensor) -> Memory:
        """Project source [B, S, D] at positions [B, S] for cross-attention."""
        rotate = self.positional.rotation(positions)
        return Memory([block.cross_attention.keys_values(source, rotate) for block in self.blocks], positions)

    def pattern(self, queries: Tensor, keys: Tensor, bias: BiasHook, causal: bool = False) -> Pattern:
        """For queries at positions [B, Q] and keys at positions [B, K]."""
        return Pattern(visible(queries, keys, self.window).unsqueeze(1), causal, bias_between(bias, queries, keys))

    def forward(
        self, x: Tensor, positions: Tensor, memory: Memory | None = None, before: BeforeBlock | None = None
    ) -> Tensor:
        """x [B, L, D] at positions [B, L], which are ABSENT on padding -> [B, L, D]."""
        pattern = self.pattern(positions, positions, self.positional.bias, self.causal) if self.attends else Pattern()
        return self.run_blocks(x, positions, pattern, memory, before=before)

    def start(self, rows: int, device: torch.device, memory: Memory | None = None) -> Cache:
        """An empty cache for decoding `rows` lines."""
        return Cache([LayerCache() for _ in self.blocks], torch.zeros(rows, 0, dtype=torch.long, device=device), memory)

    def step(self, x: Tensor, positions: Tensor, cache: Cache, before: BeforeBlock | None = None) -> Tensor:
        """One new token x [R, D] at positions [R] -> [R, D]. It joins the cache, which holds no later token."""
        x, positions = x.unsqueeze(1), positions.unsqueeze(1)
        if self.attends:  # or else nothing in the cache grows
            cache.positions = torch.cat([cache.positions, positions], dim=1)
        # Not a subclass's pattern, which may count on keys in order. Here forgotten steps leave gaps.
        pattern = Stack.pattern(self, positions, cache.positions, self.positional.bias)
        return self.run_blocks(x, positions, pattern, cache.memory, cache.layers, before).squeeze(1)

    def run_blocks(
        self,
        x: Tensor,
        positions: Tensor,
        pattern: Pattern,
        memory: Memory | None,
        caches: Sequence[LayerCache] = (),
        before: BeforeBlock | None = None,
    ) -> Tensor:
        x = self.dropout(self.positional.add(x, positions))
        rotate = self.positional.rotation(positions)
        cross = []
        if memory is not None:
            source_pattern = self.pattern(positions, memory.positions, self.positional.cross_bias)
            cross = [(keys_values, source_pattern) for keys_values in memory.layers]
        for i, block in enumerate(self.blocks):
            x = before(i, x) if before else x
            x = block(x, rotate, pattern, cross[i] if cross else None, caches[i] if caches else None)
        return self.norm(x)
