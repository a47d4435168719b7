"""A stack with cheap attention patterns and a pooled cache."""

import torch
from torch import Tensor

from cipherseq.kernels.cache import LayerPool, PooledCache
from cipherseq.kernels.flat import FlatStep, can_flatten
from cipherseq.kernels.guards import has_our_attention, needs_plain_form, only_attends
from cipherseq.kernels.linear import frozen_weights
from cipherseq.kernels.patterns import cheapest_pattern, has_bias, masked_pattern, pooled_bias
from cipherseq.nn.cache import Cache, Memory
from cipherseq.nn.pattern import BiasHook, Pattern
from cipherseq.nn.stack import BeforeBlock, Stack


class FastStack(Stack):
    may_flatten = True

    def pattern(self, queries: Tensor, keys: Tensor, bias: BiasHook, causal: bool = False) -> Pattern:
        if needs_plain_form() or not has_our_attention(self):
            return super().pattern(queries, keys, bias, causal)
        return cheapest_pattern(queries, keys, self.window, causal, bias if has_bias(self.positional) else None)

    def start(self, rows: int, device: torch.device, memory: Memory | None = None) -> Cache:
        if torch.is_grad_enabled() or not only_attends(self):  # the pool is written in place
            return super().start(rows, device, memory)
        if memory is not None:  # every step reads these, so lay each head out in one piece
            memory = Memory([(k.contiguous(), v.contiguous()) for k, v in memory.layers], memory.positions)
        table = torch.zeros(rows, 0, dtype=torch.long, device=device)
        return PooledCache([LayerPool() for _ in self.blocks], table, memory, rows)

    def step(
        self, x: Tensor, positions: Tensor, ids: Tensor | None, cache: Cache, before: BeforeBlock | None = None
    ) -> Tensor:
        """A source's hypotheses act as its queries, [B, beam, D], so they share its keys instead of copying them."""
        if not isinstance(cache, PooledCache):
            return super().step(x, positions, ids, cache, before)
        is_first_step = cache.layers[0].keys is None
        if is_first_step and self.may_flatten and x.is_cpu and not before and can_flatten(self):
            cache.flat_step = FlatStep(self, x)
        x, positions = x.unflatten(0, (cache.sources, -1)), positions.view(cache.sources, -1)
        mask = cache.admit(positions, self.window)
        if cache.flat_step:
            return cache.flat_step(x, positions, mask, cache)
        pattern = masked_pattern(mask)
        if has_bias(self.positional):
            pattern.bias = pooled_bias(self.positional.bias, positions, cache.positions[:, : mask.shape[2]])
        with frozen_weights(cache.packed):
            return self.run_blocks(x, positions, ids, pattern, cache.memory, cache.layers, before).flatten(0, 1)
