"""The encoder-decoder transformer (Vaswani et al., 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model, counts_characters, tie
from cipherseq.nn.cache import Cache, Memory
from cipherseq.nn.embedding import Embedding
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import ABSENT

State = tuple[Cache, Tensor]  # the decoder's cache, and the position [R] of each row's latest token


def positions_of(ids: Tensor, advances: Tensor) -> Tensor:
    """ids [B, L] -> [B, L]. The opening marker is at 0, and each token moves on by advances[id].

    The papers count tokens, which is an advance of 1. With the bytes that a token covers as its advance, a
    position counts characters, and a source and a target that are tokenized differently still line up.
    """
    return (advances[ids].cumsum(1) - 1).masked_fill(ids == PAD, ABSENT)


class Transformer(Model):
    source_advances: Tensor
    target_advances: Tensor

    def __init__(
        self,
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        parts: Parts,
        encoder_layers: int,
        decoder_layers: int,
        position_unit: str = "character",
        tie_embeddings: str = "none",
    ) -> None:
        super().__init__()
        width, embedding_init = parts.width, parts.embedding_init
        self.source_embedding = Embedding(len(source_widths), width, embedding_init)
        self.target_embedding = Embedding(len(target_widths), width, embedding_init)
        self.encoder = parts.stack(parts, Place("encoder", False, encoder_layers), cross=False)
        self.decoder = parts.stack(parts, Place("decoder", True, decoder_layers), cross=True)
        self.head = nn.Linear(width, len(target_widths))
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

        by_character = counts_characters(position_unit)
        for name, widths in (("source_advances", source_widths), ("target_advances", target_widths)):
            advances = torch.tensor(widths if by_character else [1] * len(widths))
            self.register_buffer(name, advances, persistent=False)
        # A token of bits means another thing at each offset within a byte, which a relative position does not show.
        self.bit_embedding = Embedding(8, width, embedding_init) if self.source_advances.is_floating_point() else None

    def encode(self, source: Tensor) -> Memory:
        """source [B, S] -> the keys and values that the decoder's cross-attention reads."""
        x, positions = self.source_embedding(source), positions_of(source, self.source_advances)
        if self.bit_embedding:
            x = x + self.bit_embedding((8 * positions).long() % 8)
        return self.decoder.read(self.encoder(x, positions, source), positions)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V], each for the token after its own."""
        return self.decode(self.encode(source), target_in)

    def decode(self, encoded: Memory, target_in: Tensor) -> Tensor:
        positions = positions_of(target_in, self.target_advances)
        return self.head(self.decoder(self.target_embedding(target_in), positions, target_in, encoded))

    def start(self, source: Tensor) -> State:
        before_the_line = source.new_full((len(source),), -1)  # so that BOS stands at 0
        return self.decoder.start(len(source), source.device, self.encode(source)), before_the_line

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The latest tokens [R] -> (logits [R, V] for the next ones, the new state)."""
        cache, positions = state
        positions = positions + self.target_advances[tokens]
        return self.head(self.decoder.step(self.target_embedding(tokens), positions, tokens, cache)), (cache, positions)
