"""The decoder-only transformer (Radford et al., 2018). It reads the source and then the target, as one line."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model, tie
from cipherseq.nn.cache import Cache
from cipherseq.nn.embedding import Embedding, HashedNgrams
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import byte_positions, take_columns

State = tuple[Cache, Tensor, Tensor]  # the cache, the position [R] of each row's next token, and its latest ids [R, n]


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
        ngram_sizes: Sequence[int] = (),
        ngram_buckets: int = 4096,
        ngram_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.source_embedding = Embedding(len(source_widths), parts.width, parts.embedding_init)
        self.target_embedding = Embedding(len(target_widths), parts.width, parts.embedding_init)
        self.ngrams = HashedNgrams(ngram_sizes, ngram_buckets, parts.width, ngram_dropout) if ngram_sizes else None
        self.lookback = max(ngram_sizes, default=1)
        self.decoder = parts.stack(parts, Place("decoder", True, decoder_layers), cross=False)
        self.head = nn.Linear(parts.width, len(target_widths))
        tie(tie_embeddings, self.source_embedding, self.target_embedding, self.head)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]. A target follows its source with no padding between."""
        ids = torch.cat([source, target_in], dim=1)
        x = torch.cat([self.source_embedding(source), self.target_embedding(target_in)], dim=1)
        lengths, columns = prefix_lengths(source).unsqueeze(1), torch.arange(ids.shape[1] - 1, device=ids.device)
        order = torch.where(columns < lengths, columns, columns - lengths + source.shape[1])  # [B, S - 1 + T]
        x, ids = (
            take_columns(x, order.clamp(max=len(columns))),
            F.pad(ids, (0, source.shape[1]), value=PAD).gather(1, order),
        )
        x = x + self.ngrams(ids) if self.ngrams else x
        return self.head(
            take_columns(self.decoder(x, byte_positions(ids), ids), lengths + columns[: target_in.shape[1]])
        )

    def start(self, source: Tensor) -> State:
        cache, lengths = self.decoder.start(len(source), source.device), prefix_lengths(source)
        recent = source.new_full((len(source), self.lookback), PAD)
        for place, tokens in enumerate(source[:, :-1].T):
            _, longer = self._read(tokens, self.source_embedding, (cache, lengths.clamp(max=place), recent))
            cache.forget_latest(ended := place >= lengths)
            recent = torch.where(ended.unsqueeze(1), recent, longer)
        return cache, lengths, recent

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The latest tokens [R] -> (logits [R, V] for the next ones, the new state)."""
        x, recent = self._read(tokens, self.target_embedding, state)
        return self.head(x), (state[0], state[1] + 1, recent)

    def _read(self, tokens: Tensor, embedding: Embedding, state: State) -> tuple[Tensor, Tensor]:
        """tokens [R] -> (the stack's output [R, D], the latest ids with these at their end)."""
        cache, positions, recent = state
        recent = torch.cat([recent[:, 1:], tokens.unsqueeze(1)], dim=1)
        x = embedding(tokens) + self.ngrams(recent)[:, -1] if self.ngrams else embedding(tokens)
        return self.decoder.step(x, positions, tokens, cache), recent
