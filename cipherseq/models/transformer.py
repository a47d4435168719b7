"""The encoder-decoder transformer (Vaswani et al., 2017), pre-norm."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cipherseq.models.core import Core, counts_characters, tie
from cipherseq.nn.blocks import Parts
from cipherseq.nn.embedding import Embedding
from cipherseq.nn.linear import Linear
from cipherseq.nn.stack import Memory, Stack
from cipherseq.nn.view import ABSENT
from cipherseq.protocol import PAD, DecodeState


def positions_of(ids: Tensor, strides: Tensor) -> Tensor:
    """ids [B, L] -> [B, L]. The opening marker is at 0, and each token moves on by its stride."""
    return (strides[ids].cumsum(1) - 1).masked_fill(ids == PAD, ABSENT)


class Transformer(Core):
    source_strides: Tensor
    target_strides: Tensor

    def __init__(
        self,
        source_widths: Sequence[int],
        target_widths: Sequence[int],
        *,
        positional: Callable[..., Any],
        attention: Callable[..., Any],
        norm: Callable[..., Any],
        width: int,
        heads: int,
        feedforward: int,
        encoder_layers: int,
        decoder_layers: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        window: int | None = None,
        position_unit: str = "character",
        embedding_init: str = "scaled",
        tie_embeddings: str = "none",
    ) -> None:
        super().__init__()
        parts = Parts(positional, attention, norm, dropout, attention_dropout, window)
        self.source_embedding = Embedding(len(source_widths), width, embedding_init)
        self.target_embedding = Embedding(len(target_widths), width, embedding_init)
        self.encoder = Stack(width, heads, feedforward, encoder_layers, parts)
        self.decoder = Stack(width, heads, feedforward, decoder_layers, parts, causal=True, cross=True)
        self.head = Linear(width, len(target_widths))
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

        by_character = counts_characters(position_unit)
        for name, widths in (("source_strides", source_widths), ("target_strides", target_widths)):
            strides = torch.tensor(widths if by_character else [1] * len(widths))
            self.register_buffer(name, strides, persistent=False)

    def encode(self, source: Tensor) -> Memory:
        positions = positions_of(source, self.source_strides)
        return self.decoder.read(self.encoder(self.source_embedding(source), positions), positions)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        positions = positions_of(target_in, self.target_strides)
        return self.head(self.decoder(self.target_embedding(target_in), positions, self.encode(source)))

    def start(self, source: Tensor) -> DecodeState:
        cache, table = self.decoder.start(len(source), source.device, self.encode(source))
        return DecodeState(cache, (table, source.new_full((len(source),), -1)))

    def step(self, tokens: Tensor, state: DecodeState) -> tuple[Tensor, DecodeState]:
        cache, (table, positions) = state.per_source, state.per_hypothesis
        positions = positions + self.target_strides[tokens]
        beams = (len(cache.memory.positions), -1)
        x, table = self.decoder.step(self.target_embedding(tokens.view(beams)), positions.view(beams), cache, table)
        return self.head(x).flatten(0, 1), DecodeState(cache, (table, positions))
