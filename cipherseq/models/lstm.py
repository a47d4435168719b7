"""The recurrent encoder-decoder. By default it is that of Sutskever, Vinyals and Le (2014): one vector a sentence."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.markers import PAD
from cipherseq.models.base import Model, tie
from cipherseq.nn.recurrent import DeepRNN, State
from cipherseq.nn.source_attention import Source, SourceAttention

Encoded = tuple[State, Source | None]  # the decoder's state, and what it attends to


def mirrored_places(source: Tensor) -> Tensor:
    """source [B, S] -> [B, S]: where each token stands if its row is reversed. Markers and padding stay."""
    last = (source != PAD).sum(1, keepdim=True) - 1
    places = torch.arange(source.shape[1], device=source.device)
    return torch.where((places > 0) & (places < last), last - places, places)


class LSTMSeq2Seq(Model):
    def __init__(
        self,
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        width: int,
        cells: int,
        layers: int,
        reverse_source: bool = True,
        dropout: float = 0.0,
        init_range: float = 0.08,
        tie_embeddings: str = "none",
        cell: str = "lstm",
        attends: bool = False,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        self.reverse_source = reverse_source
        self.source_embedding = nn.Embedding(len(source_widths), width)
        self.target_embedding = nn.Embedding(len(target_widths), width)
        self.encoder = DeepRNN(width, cells, layers, dropout, cell)
        self.decoder = DeepRNN(width, cells, layers, dropout, cell)
        self.backward_encoder = DeepRNN(width, cells, layers, dropout, cell) if bidirectional else None
        self.attention = SourceAttention(cells) if attends else None
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(cells, len(target_widths))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -init_range, init_range)
        require(
            tie_embeddings == "none" or width == cells,
            "Tied embeddings need model.width equal to model.cells. Or set model.tie_embeddings=none.",
        )
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

    def encode(self, source: Tensor) -> Encoded:
        """source [B, S]. A bidirectional encoder adds up what its two directions find."""
        real, places = source != PAD, mirrored_places(source)
        ids = source.gather(1, places) if self.reverse_source else source
        states, final = self.encoder.read(self.source_embedding(ids), real.sum(1))
        if self.backward_encoder:
            others, other_final = self.backward_encoder.read(self.source_embedding(ids.gather(1, places)), real.sum(1))
            states = states + others.take_along_dim(places.unsqueeze(-1), dim=1)
            final = tuple(ours + theirs for ours, theirs in zip(final, other_final, strict=True))
        if not self.attention:
            return final, None
        if self.reverse_source:  # attention has no use for the order, and a drawn map has
            states = states.take_along_dim(places.unsqueeze(-1), dim=1)
        return final, self.attention.read(self.dropout(states), real)

    def sentence_vectors(self, source: Tensor) -> Tensor:
        """source [B, S] -> [B, N]: the decoder's first state. Without attention, that is all that it is told."""
        return torch.cat(self.encode(source)[0], dim=1).flatten(1)

    def decode(self, target_in: Tensor, encoded: Encoded) -> tuple[Tensor, Encoded]:
        state, source = encoded
        outputs, state = self.decoder(self.target_embedding(target_in), state)
        if self.attention:
            outputs = self.attention(outputs, source)
        return self.head(self.dropout(outputs)), (state, source)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        return self.decode(target_in, self.encode(source))[0]

    def start(self, source: Tensor) -> Encoded:
        return self.encode(source)

    def step(self, tokens: Tensor, state: Encoded) -> tuple[Tensor, Encoded]:
        logits, state = self.decode(tokens.unsqueeze(1), state)
        return logits.squeeze(1), state
