"""What every model offers, so that search and training never learn which one they drive."""

from dataclasses import is_dataclass, replace
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from cipherseq.markers import PAD

# All that a model keeps between steps: a nest of lists, tuples, dicts and dataclasses. A tensor has a row for each
# hypothesis.
DecodeState = Any
Tree = TypeVar("Tree")


def select_rows(tree: Tree, rows: Tensor) -> Tree:
    """Keep these rows of every tensor in a nest. An object with a `select_rows` of its own does it itself.

    Rows may repeat. Each source that stays must keep equally many rows, next to each other.
    """
    if isinstance(tree, Tensor):
        return cast(Tree, tree.index_select(0, rows))
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(
            select_rows(branch, rows) for branch in tree
        )  # a named tuple has _make
    if isinstance(tree, dict):
        return cast(Tree, {key: select_rows(branch, rows) for key, branch in tree.items()})
    if hasattr(tree, "select_rows"):
        return tree.select_rows(rows)
    if is_dataclass(tree):
        return replace(cast(Any, tree), **{name: select_rows(branch, rows) for name, branch in vars(tree).items()})
    return tree


def take_columns(x: Tensor, columns: Tensor) -> Tensor:
    """x [B, L, D] and columns [B, N] -> [B, N, D]. Unlike indexing, it sums its gradients in one order."""
    flat = columns + x.shape[1] * torch.arange(len(x), device=x.device).unsqueeze(1)
    return x.flatten(0, 1).index_select(0, flat.flatten()).view(*columns.shape, -1)


class Seq2Seq(Protocol):
    """Stacked calls of `step` equal `forward`. Ids are padded on the right with PAD."""

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] starting with BOS -> logits [B, T, V]."""

    def start(self, source: Tensor) -> DecodeState:
        """source [B, S] -> a state with one hypothesis for each source."""

    def step(self, tokens: Tensor, state: DecodeState) -> tuple[Tensor, DecodeState]:
        """tokens [R] -> (logits [R, V], the next state). The state passed in is used up."""


def pad_rows(rows: list[list[int]], device: torch.device | None = None) -> Tensor:
    """Ragged ids -> [B, longest]."""
    longest = max(map(len, rows))
    padded = np.array([row + [PAD] * (longest - len(row)) for row in rows], np.int64)  # faster than torch on lists
    return torch.from_numpy(padded).to(device)
