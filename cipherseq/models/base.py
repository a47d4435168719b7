"""What the trainable models have in common."""

from collections.abc import Iterable

from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.protocol import DecodeState


class Model(nn.Module):
    """A model is built from `source_widths` and `target_widths`: the bytes that each token id covers."""

    needs_bytes = False
    needs_alignment = False  # every target must be as long as its source
    caches = True  # False decodes through `forward`, without `start` and `step`
    fused = False  # True once `cipherseq.kernels.fuse` has swapped in the fast stacks. Searches then take shortcuts

    def fit(self, sources: Iterable[list[int]], targets: Iterable[list[int]]) -> None:
        """Learn whatever is counted, not trained, from the ids of the training lines."""

    def facts(self, source: Tensor, target_in: Tensor) -> dict[str, float]:
        """Figures for the run's record, about what `fit` has learned or how the model reads this held-out batch."""
        return {}

    def start(self, source: Tensor) -> DecodeState:
        raise NotImplementedError

    def step(self, tokens: Tensor, state: DecodeState) -> tuple[Tensor, DecodeState]:
        raise NotImplementedError


def counts_characters(position_unit: str) -> bool:
    require(
        position_unit in ("character", "token"),
        f"model.position_unit must be character or token, not {position_unit!r}.",
    )
    return position_unit == "character"


def tie(which: str, source_embedding: nn.Module, target_embedding: nn.Module, head: nn.Module) -> None:
    """Share the target embedding's matrix with the source embedding, with the output head, or with both."""
    sharers = {"none": [], "input": [source_embedding], "output": [head], "all": [head, source_embedding]}
    require(which in sharers, f"model.tie_embeddings must be none, input, output or all, not {which!r}.")
    for module in sharers[which]:
        module.weight = target_embedding.weight
