"""What a decoder keeps between steps, so that it computes each key and value once. R counts hypotheses."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cipherseq.nn.pattern import ABSENT

KeysValues = tuple[Tensor, Tensor]


@dataclass
class Memory:
    """An encoded source, as each block's cross-attention reads it."""

    layers: list[KeysValues]  # [B, Hkv, S, d]
    positions: Tensor  # [B, S]


@dataclass
class LayerCache:
    """One block's self-attention keys and values, [R, Hkv, steps, d] each."""

    keys: Tensor | None = None
    values: Tensor | None = None

    def extend(self, keys: Tensor, values: Tensor) -> KeysValues:
        """Append this step's keys and values, and return those of all steps."""
        if self.keys is not None and self.values is not None:
            keys, values = torch.cat([self.keys, keys], dim=2), torch.cat([self.values, values], dim=2)
        self.keys, self.values = keys, values
        return keys, values


@dataclass
class Cache:
    layers: list[LayerCache]
    positions: Tensor  # [R, steps] of the cached tokens
    memory: Memory | None

    def forget_latest(self, rows: Tensor) -> None:
        """Hide the latest step from later ones, in the rows where rows [R] is True. The BLT needs this."""
        self.positions[rows, -1] = ABSENT
