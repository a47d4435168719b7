"""A model for strings whose two sides run in step: LSTMs that read the source both ways, and hard attention."""

from collections.abc import Sequence

from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model
from cipherseq.nn.embedding import Embedding
from cipherseq.nn.hard_attention import HardAttention, Places
from cipherseq.nn.norm import LayerNorm
from cipherseq.nn.recurrent import BidirectionalLSTM, DeepRNN, State

Encoded = tuple[State | None, Places]  # the decoder's state, and where in the source it may be


class Transducer(Model):
    def __init__(
        self, source_widths: Sequence[float], target_widths: Sequence[float], *, width: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.source_embedding = Embedding(len(source_widths), width)
        self.target_embedding = Embedding(len(target_widths), width)
        self.encoder = nn.ModuleList(BidirectionalLSTM(width, dropout) for _ in range(layers))
        self.encoder_norm = LayerNorm(width)
        self.decoder = DeepRNN(width, width, 1, dropout)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, len(target_widths))
        self.cross_attention = HardAttention(width, len(target_widths))

    def start(self, source: Tensor) -> Encoded:
        """source [B, S]."""
        x, real = self.source_embedding(source), source != PAD
        for depth, layer in enumerate(self.encoder):
            x = x + layer(x, real) if depth else layer(x, real)
        return None, self.cross_attention.read(self.dropout(self.encoder_norm(x)), real)

    def decode(self, target_in: Tensor, encoded: Encoded) -> tuple[Tensor, Encoded]:
        state, places = encoded
        hidden, state = self.decoder(self.target_embedding(target_in), state)
        hidden = self.dropout(hidden)
        logits, places = self.cross_attention(hidden, self.head(hidden), target_in, places)
        return logits, (state, places)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        return self.decode(target_in, self.start(source))[0]

    def step(self, tokens: Tensor, state: Encoded) -> tuple[Tensor, Encoded]:
        logits, state = self.decode(tokens.unsqueeze(1), state)
        return logits.squeeze(1), state
