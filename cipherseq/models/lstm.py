"""The LSTM encoder-decoder of Sutskever, Vinyals and Le (2014): one vector a sentence, no attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.models.base import Model, tie
from cipherseq.nn.lstm import DeepLSTM, State
from cipherseq.protocol import PAD


def reverse_between_markers(source: Tensor) -> Tensor:
    """[BOS, a, b, c, EOS, PAD] -> [BOS, c, b, a, EOS, PAD], for each row of source [B, S]."""
    last = (source != PAD).sum(1, keepdim=True) - 1
    places = torch.arange(source.shape[1], device=source.device)
    return source.gather(1, torch.where((places > 0) & (places < last), last - places, places))


class LSTMSeq2Seq(Model):
    def __init__(
        self,
        source_widths: Sequence[int],
        target_widths: Sequence[int],
        *,
        width: int,
        cells: int,
        layers: int,
        reverse_source: bool = True,
        dropout: float = 0.0,
        init_range: float = 0.08,
        tie_embeddings: str = "none",
    ) -> None:
        super().__init__()
        self.reverse_source = reverse_source
        self.source_embedding = nn.Embedding(len(source_widths), width)
        self.target_embedding = nn.Embedding(len(target_widths), width)
        self.encoder = DeepLSTM(width, cells, layers, dropout)
        self.decoder = DeepLSTM(width, cells, layers, dropout)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(cells, len(target_widths))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -init_range, init_range)
        require(
            tie_embeddings == "none" or width == cells,
            "Tied embeddings need model.width equal to model.cells. Or set model.tie_embeddings=none.",
        )
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

    def encode(self, source: Tensor) -> State:
        ids = reverse_between_markers(source) if self.reverse_source else source
        return self.encoder.final_state(self.source_embedding(ids), (source != PAD).sum(1))

    def sentence_vectors(self, source: Tensor) -> Tensor:
        """source [B, S] -> [B, 2 * layers * cells]: all that the decoder is told."""
        return torch.cat(self.encode(source), dim=1).flatten(1)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        outputs, _ = self.decoder(self.target_embedding(target_in), self.encode(source))
        return self.head(self.dropout(outputs))

    def start(self, source: Tensor) -> State:
        return self.encode(source)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, state = self.decoder(self.target_embedding(tokens.unsqueeze(1)), state)
        return self.head(outputs.squeeze(1)), state
