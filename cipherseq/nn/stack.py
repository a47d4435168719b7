"""A stack of blocks: the encoder, the decoder, and every level of the BLT."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.nn.blocks import Block
from cipherseq.nn.cache import Cache, LayerCache, Memory
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import ABSENT, BiasHook, Pattern, bias_between, visible
from cipherseq.nn.residual import Layer

BeforeBlock = Callable[[int, Tensor], Tensor]  # (the block's number, x [B, L, D]) -> what that block is given


class Stack(nn.Module):
    """A causal stack sees no later token, and a `cross` stack also attends to an encoded source."""

    def __init__(self, parts: Parts, place: Place, cross: bool = False) -> None:
        super().__init__()
        width, heads = parts.width, parts.heads
        require(
            width % heads == 0,
            f"{heads} heads do not divide a width of {width}. Set model.heads (or model.local_heads) to a "
            f"divisor of {width}, or change the width.",
        )
        self.causal, self.window, self.shared = place.causal, parts.window, place.shared
        self.positional = parts.positional(width, width // heads)
        self.positional.attach(place.causal, cross)
        self.dropout = nn.Dropout(parts.dropout)
        blocks = (Block(parts, replace(place, layer=i), cross) for i in range(place.layers))
        self.blocks = cast(Sequence[Block], nn.ModuleList(blocks))
        self.order = list(range(place.layers))  # the block at each depth
        final = parts.at(replace(place, layer=place.layers), "final")
        self.norm = final.norm(width) if self.blocks[-1].feedforward_residual.final_norm else nn.Identity()
        self.attends = any(block.mixer is None for block in self.blocks)

    def connect(self, x: Tensor, layers: list[Layer]) -> Tensor:
        """x [B, L, D] through the layers, of which there is one for each depth. Each must be called exactly once."""
        for layer in layers:
            x = layer(x)
        return x

    def read(self, source: Tensor, positions: Tensor) -> Memory:
        """Project source [B, S, D] at positions [B, S] for cross-attention."""
        rotate = self.positional.rotation(positions)
        self.share(None, positions != ABSENT)
        layers = [block.cross_attention.keys_values(source, rotate) for block in self.blocks]
        self.share(None, None)
        return Memory(layers, positions)

    def pattern(self, queries: Tensor, keys: Tensor, bias: BiasHook, causal: bool = False) -> Pattern:
        """For queries at positions [B, Q] and keys at positions [B, K]."""
        return Pattern(visible(queries, keys, self.window).unsqueeze(1), causal, bias_between(bias, queries, keys))

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        ids: Tensor | None = None,
        memory: Memory | None = None,
        before: BeforeBlock | None = None,
    ) -> Tensor:
        """x [B, L, D], the embeddings of ids [B, L], at positions [B, L] that are ABSENT on padding -> [B, L, D]."""
        pattern = self.pattern(positions, positions, self.positional.bias, self.causal) if self.attends else Pattern()
        return self.run_blocks(x, positions, ids, pattern, memory, before=before)

    def start(self, rows: int, device: torch.device, memory: Memory | None = None) -> Cache:
        """An empty cache for decoding `rows` lines."""
        return Cache([LayerCache() for _ in self.order], torch.zeros(rows, 0, dtype=torch.long, device=device), memory)

    def step(
        self, x: Tensor, positions: Tensor, ids: Tensor | None, cache: Cache, before: BeforeBlock | None = None
    ) -> Tensor:
        """One new token x [R, D] at positions [R] -> [R, D]. It joins the cache, which holds no later token."""
        x, positions = x.unsqueeze(1), positions.unsqueeze(1)
        if self.attends:  # or else nothing in the cache grows
            cache.positions = torch.cat([cache.positions, positions], dim=1)
        # Not a subclass's pattern, which may count on keys in order. Here forgotten steps leave gaps.
        pattern = Stack.pattern(self, positions, cache.positions, self.positional.bias)
        return self.run_blocks(x, positions, ids, pattern, cache.memory, cache.layers, before).squeeze(1)

    def run_blocks(
        self,
        x: Tensor,
        positions: Tensor,
        ids: Tensor | None,
        pattern: Pattern,
        memory: Memory | None,
        caches: Sequence[LayerCache] = (),
        before: BeforeBlock | None = None,
    ) -> Tensor:
        def layer(depth: int, x: Tensor) -> Tensor:
            require(depth not in done, "A stack calls each layer once. To repeat a block, list it again in `order`.")
            done.append(depth)
            i = self.order[depth]
            x = before(i, x) if before else x
            cross = (memory.layers[i], source_pattern) if memory else None
            return self.blocks[i](x, rotate, pattern, cross, caches[depth] if caches else None)

        done: list[int] = []
        self.share(None if ids is None else ids.view_as(positions), positions != ABSENT)
        x = self.dropout(self.positional.add(x, positions))
        rotate = self.positional.rotation(positions)
        if memory:
            source_pattern = self.pattern(positions, memory.positions, self.positional.cross_bias)
        x = self.norm(self.connect(x, [partial(layer, depth) for depth in range(len(self.order))]))
        self.share(None, None)
        return x

    def share(self, ids: Tensor | None, real: Tensor | None) -> None:
        """Begins or ends a pass, so that no layer finds what an earlier pass has left."""
        self.shared.ids, self.shared.real, self.shared.values = ids, real, {}
