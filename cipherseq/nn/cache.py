"""What a decoder keeps between steps, so that it computes each key and value once. R counts hypotheses."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from cipherseq.nn.mixers import Mixer, State
from cipherseq.nn.pattern import ABSENT

KeysValues = tuple[Tensor, Tensor]


@dataclass
class Memory:
    """An encoded source, as each block's cross-attention reads it."""

    layers: list[KeysValues]  # [B, Hkv, S, d]
    positions: Tensor  # [B, S]


@dataclass
class LayerCache:
    """One block's self-attention keys and values, [R, Hkv, steps, d] each, and the states of its mixers."""

    keys: Tensor | None = None
    values: Tensor | None = None
    states: dict[Mixer, State] = field(default_factory=dict)
    earlier: dict[Mixer, State] = field(default_factory=dict)  # before the latest step

    def extend(self, keys: Tensor, values: Tensor) -> KeysValues:
        """Append this step's keys and values, and return those of all steps."""
        if self.keys is not None and self.values is not None:
            keys, values = torch.cat([self.keys, keys], dim=2), torch.cat([self.values, values], dim=2)
        self.keys, self.values = keys, values
        return keys, values

    def advance(self, layer: Mixer, x: Tensor) -> Tensor:
        """Run a mixer on this step's x [R, 1, D], and keep its state for the next."""
        self.earlier[layer] = self.states.get(layer)
        x, self.states[layer] = layer(x, self.earlier[layer])
        return x

    def forget_latest(self, rows: Tensor) -> None:
        for layer, earlier in self.earlier.items():
            if earlier is not None:
                self.states[layer] = rolled_back(rows, earlier, self.states[layer])


def rolled_back(rows: Tensor, earlier: State, latest: State) -> State:
    if isinstance(latest, Tensor):
        return torch.where(rows.view(-1, *[1] * (latest.ndim - 1)), earlier, latest)
    return getattr(latest, "_make", tuple)(rolled_back(rows, *parts) for parts in zip(earlier, latest, strict=True))


@dataclass
class Cache:
    layers: list[LayerCache]
    positions: Tensor  # [R, steps] of the cached tokens
    memory: Memory | None

    def forget_latest(self, rows: Tensor) -> None:
        """Hide the latest step from later ones, in the rows where rows [R] is True. Every row keeps its first."""
        self.positions[rows, -1:] = ABSENT
        for cache in self.layers:
            cache.forget_latest(rows)
