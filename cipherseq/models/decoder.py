"""The decoder-only transformer (Radford et al., 2018). It reads the source and then the target, as one line."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model, tie
from cipherseq.nn.embedding import Embedding, HashedNgrams
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import byte_positions
from cipherseq.protocol import take_columns

State = tuple[Any, Tensor, Tensor]  # the cache, the position [R] of each row's next token, and its latest ids [R, n]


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

    def joined(self, source: Tensor, target_in: Tensor) -> tuple[Tensor, Tensor]:
        """-> (x [B, L, D], ids [B, L]), in which a target follows its source with no padding between."""
        x = torch.cat([self.source_embedding(source), self.target_embedding(target_in)], dim=1)
        ids = torch.cat([source, target_in, torch.full_like(source, PAD)], dim=1)
        lengths, columns = prefix_lengths(source).unsqueeze(1), torch.arange(x.shape[1] - 1, device=x.device)
        order = torch.where(columns < lengths, columns, columns - lengths + source.shape[1])
        x, ids = take_columns(x, order.clamp(max=len(columns))), ids.gather(1, order)
        return x + self.ngrams(ids) if self.ngrams else x, ids

    def read_line(self, x: Tensor, ids: Tensor) -> Tensor:
        return self.decoder(x, byte_positions(ids), ids)

    def target_states(self, source: Tensor, target_in: Tensor) -> Tensor:
        """-> [B, T, D], the outputs at the target's places in the line."""
        places = prefix_lengths(source).unsqueeze(1) + torch.arange(target_in.shape[1], device=source.device)
        return take_columns(self.read_line(*self.joined(source, target_in)), places)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        return self.head(self.target_states(source, target_in))

    def new_cache(self, rows: int, device: torch.device) -> Any:
        return self.decoder.start(rows, device)

    def read_token(self, x: Tensor, positions: Tensor, ids: Tensor, cache: Any, idle: Tensor | None) -> Tensor:
        """x [R, D] -> [R, D]. The rows that are `idle` [R] have come to the end of their source, and keep nothing."""
        x = self.decoder.step(x, positions, ids, cache)
        if idle is not None:
            cache.forget_latest(idle)
        return x

    def embedded(self, embedding: Embedding, recent: Tensor) -> Tensor:
        """The latest ids [R, n] -> [R, D] for the last of them."""
        x = embedding(recent[:, -1])
        return x + self.ngrams(recent)[:, -1] if self.ngrams else x

    def start(self, source: Tensor) -> State:
        cache, lengths = self.new_cache(len(source), source.device), prefix_lengths(source)
        latest = F.pad(source, (self.lookback - 1, 0), value=PAD).unfold(1, self.lookback, 1)  # [B, S, n]
        for place, tokens in enumerate(source[:, :-1].T):
            x = self.embedded(self.source_embedding, latest[:, place])
            self.read_token(x, lengths.clamp(max=place), tokens, cache, idle=place >= lengths)
        return cache, lengths, latest[torch.arange(len(source)), lengths - 1]

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The latest tokens [R] -> (logits [R, V] for the next ones, the new state)."""
        cache, positions, recent = state
        recent = torch.cat([recent[:, 1:], tokens.unsqueeze(1)], dim=1)
        x = self.read_token(self.embedded(self.target_embedding, recent), positions, tokens, cache, idle=None)
        return self.head(x), (cache, positions + 1, recent)
