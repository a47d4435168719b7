"""A key/value cache that a beam can reorder without copying.

All hypotheses of one source write into one pool of columns. Each keeps only a table of the columns that it
can see, so reordering a beam copies those tables and never a key or a value. B counts sources.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.kernels.linear import PackedWeights
from cipherseq.nn.cache import Cache, KeysValues, LayerCache
from cipherseq.nn.mixers import Mixer
from cipherseq.nn.pattern import ABSENT
from cipherseq.protocol import select_rows

# The least room added when the pool fills up. A wide beam gets fewer steps, as its tables grow with beam * columns.
SPARE_COLUMNS, SPARE_STEPS = 28, 4


@dataclass
class LayerPool(LayerCache):
    """Keys and values are [B, Hkv, columns, d] here."""

    columns: int = 0
    filled: int = 0

    def extend(self, keys: Tensor, values: Tensor) -> KeysValues:
        """Store this step's keys and values [B, Hkv, beam, d], and return all that are stored."""
        if self.keys is None or self.values is None:
            self.keys, self.values = (x.new_zeros(*x.shape[:2], self.columns, x.shape[3]) for x in (keys, values))
        start, self.filled = self.filled, self.filled + keys.shape[2]
        self.keys[:, :, start : self.filled] = keys
        self.values[:, :, start : self.filled] = values
        return self.keys[:, :, : self.filled], self.values[:, :, : self.filled]

    def advance(self, layer: Mixer, x: Tensor) -> Tensor:
        """x [B, beam, D]. A state has a row for each hypothesis, as in the plain cache."""
        return super().advance(layer, x.flatten(0, 1).unsqueeze(1)).view_as(x)

    def repack(self, order: Tensor, kept: int) -> None:
        """Rebuild the pool from the columns order [B, columns], of which the first `kept` count as filled."""
        if self.keys is not None and self.values is not None:
            starts = torch.arange(self.keys.shape[:2].numel(), device=order.device).view(len(order), -1, 1)
            rows = (starts * self.columns + order.unsqueeze(1)).flatten()
            self.keys, self.values = (
                x.flatten(0, 2).index_select(0, rows).view(*x.shape[:2], -1, x.shape[3])
                for x in (self.keys, self.values)
            )
        self.columns, self.filled = order.shape[1], kept


@dataclass
class PooledCache(Cache):
    """`positions` [B * beam, columns] is the table: the position of each column that a hypothesis owns, else ABSENT."""

    layers: list[LayerPool]  # type: ignore[assignment]
    sources: int
    packed: PackedWeights = field(default_factory=dict)
    flat_step: Callable[..., Tensor] | None = None

    def admit(self, positions: Tensor, window: int | None) -> Tensor:
        """Give each hypothesis a column for its token at positions [B, beam] -> its mask [B, beam, filled]."""
        beam, table = positions.shape[1], self.positions.unflatten(0, positions.shape)
        if window is not None:
            table = table.masked_fill(table < positions.unsqueeze(-1) - window, ABSENT)
        if self.layers[0].filled + beam > table.shape[2]:
            table = self._make_room(table, SPARE_COLUMNS + SPARE_STEPS * beam)
        start = self.layers[0].filled
        table[:, :, start : start + beam].diagonal(dim1=1, dim2=2).copy_(positions)
        self.positions = table.flatten(0, 1)
        return table[:, :, : start + beam] != ABSENT

    def _make_room(self, table: Tensor, spare: int) -> Tensor:
        """Forget the columns that no hypothesis sees: pruned branches, and whatever left the window."""
        wanted = (table != ABSENT).any(1)  # [B, columns]
        kept = int(wanted.sum(1).max())
        if kept == table.shape[2]:  # nothing to forget, so double the pool: more memory, but few copies
            spare = max(spare, kept)
        order = wanted.byte().argsort(dim=1, descending=True, stable=True)[:, :kept]
        for layer in self.layers:
            layer.repack(F.pad(order, (0, spare)), kept)
        table = table.gather(2, order.unsqueeze(1).expand(-1, table.shape[1], -1))
        return F.pad(table, (0, spare), value=ABSENT)

    def forget_latest(self, rows: Tensor) -> None:
        filled, beam = self.layers[0].filled, len(rows) // self.sources
        self.positions[:, filled - beam : filled].masked_fill_(rows.unsqueeze(1), ABSENT)
        for layer in self.layers:
            layer.forget_latest(rows)

    def select_rows(self, rows: Tensor) -> Self:
        table = self.positions.index_select(0, rows)
        kept = (rows // (len(self.positions) // self.sources)).unique_consecutive()
        layers, memory = self.layers, self.memory
        states = select_rows([layer.states for layer in layers], rows)
        if len(kept) < self.sources:
            layers, memory = select_rows(([replace(layer, states={}, earlier={}) for layer in layers], memory), kept)
        for layer, own in zip(layers, states, strict=True):
            layer.states = own
        return replace(self, layers=layers, positions=table, memory=memory, sources=len(kept))
