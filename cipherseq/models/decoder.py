"""The decoder-only transformer (Radford et al., 2018). It reads the source and then the target, as one line."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model, tie
from cipherseq.nn.cache import Cache
from cipherseq.nn.embedding import Embedding
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import byte_positions

State = tuple[Cache, Tensor]  # the cache, and the position [R] of each row's next token


def prefix_lengths(source: Tensor) -> Tensor:
    """[B, S] -> [B]. The target's BOS takes the place of the source's EOS."""
    return (source != PAD).sum(1) - 1


class Decoder(Model):
    def __init__(
        self,
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        parts: Parts,
        decoder_layers: int,
        tie_embeddings: str = "none",
    ) -> None:
        super().__init__()
        self.source_embedding = Embedding(len(source_widths), parts.width, parts.embedding_init)
        self.target_embedding = Embedding(len(target_widths), parts.width, parts.embedding_init)
        self.decoder = parts.stack(parts, Place("decoder", True, decoder_layers), cross=False)
        self.head = nn.Linear(parts.width, len(target_widths))
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]. A target follows its source with no padding between."""
        prefix = F.pad(source[:, :-1], (0, target_in.shape[1]), value=PAD)  # [B, S - 1 + T]
        places = prefix_lengths(source).unsqueeze(1) + torch.arange(target_in.shape[1], device=source.device)
        features = places.unsqueeze(2).expand(-1, -1, self.head.in_features)
        x = self.source_embedding(prefix).scatter(1, features, self.target_embedding(target_in))
        ids = prefix.scatter(1, places, target_in)
        return self.head(self.decoder(x, byte_positions(ids), ids).gather(1, features))

    def start(self, source: Tensor) -> State:
        cache, lengths = self.decoder.start(len(source), source.device), prefix_lengths(source)
        for place, tokens in enumerate(source[:, :-1].T):
            self.decoder.step(self.source_embedding(tokens), lengths.clamp(max=place), tokens, cache)
            cache.forget_latest(place >= lengths)
        return cache, lengths

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The latest tokens [R] -> (logits [R, V] for the next ones, the new state)."""
        cache, positions = state
        x = self.decoder.step(self.target_embedding(tokens), positions, tokens, cache)
        return self.head(x), (cache, positions + 1)
