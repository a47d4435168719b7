"""What every core offers, so that search and training never learn which one they drive."""

from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

PAD, BOS, EOS, UNK = 0, 1, 2, 3
SPECIALS = 4
# Opens a source that was cropped from the middle of a line, where BOS would claim a line start.
MID_LINE = UNK

Tree = TypeVar("Tree")


def select_rows(tree: Tree, rows: Tensor) -> Tree:
    """Index axis 0 of every tensor in a nest of lists, tuples and dataclasses."""
    if isinstance(tree, Tensor):
        # index_select is faster, but would undo a cache's special layout in memory.
        return cast(Tree, tree.index_select(0, rows) if tree.is_contiguous() else tree[rows])
    if isinstance(tree, list | tuple):
        return cast(Tree, type(tree)(select_rows(branch, rows) for branch in tree))
    if is_dataclass(tree):
        return replace(cast(Any, tree), **{name: select_rows(branch, rows) for name, branch in vars(tree).items()})
    return tree


@dataclass
class DecodeState:
    """Everything that a core remembers between steps.

    Each source has the same number of hypotheses, in consecutive rows. What they can share (keys and
    values) is kept once per source, so reordering a beam copies only the small remainder.
    """

    per_source: Any  # tensors [sources, ...]
    per_hypothesis: Any  # tensors [sources * beam, ...]

    def select(self, hypotheses: Tensor, sources: Tensor | None = None) -> "DecodeState":
        """Keep these hypothesis rows (repeats allowed), and only these sources if any are named."""
        per_source = self.per_source if sources is None else select_rows(self.per_source, sources)
        return DecodeState(per_source, select_rows(self.per_hypothesis, hypotheses))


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
