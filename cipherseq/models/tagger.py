"""An encoder alone, with one output for each input byte. It needs targets that align with their sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model
from cipherseq.nn.embedding import BitEmbedding, Embedding
from cipherseq.nn.key_guess import Guess, KeyGuesser
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import byte_positions


@dataclass
class Tags:
    """The logits of whole lines. No output depends on an earlier one, so decoding only looks them up."""

    logits: Tensor  # [B, S, V] at each place of the source
    lines: Tensor  # [R] the line that each row reads
    ends: Tensor  # [R] the place of that line's EOS
    steps: int = 0  # taken so far

    def select_rows(self, rows: Tensor) -> Self:
        return replace(self, lines=self.lines[rows], ends=self.ends[rows])

    def outputs(self, first: int, stop: int) -> Tensor:
        """-> [R, stop - first, V]. Output t stands at place t + 1, after BOS, and any past the end repeat the last."""
        places = torch.arange(first + 1, stop + 1, device=self.ends.device).minimum(self.ends.unsqueeze(1))
        return self.logits[self.lines.unsqueeze(1), places]


class Tagger(Model):
    needs_bytes = needs_alignment = True

    def __init__(
        self,
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        parts: Parts,
        encoder_layers: int,
        bits: bool = False,
        key_lengths: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        width, place = parts.width, Place("encoder", False, encoder_layers)
        self.embedding = BitEmbedding(width) if bits else Embedding(len(source_widths), width, parts.embedding_init)
        self.encoder = parts.stack(parts, place, cross=False)
        norm = parts.at(place, "guess").norm
        self.guesser = KeyGuesser(width, encoder_layers, norm, *key_lengths) if key_lengths else None
        if self.guesser is None:
            self.head = nn.Linear(width, len(target_widths))

    def tag(self, source: Tensor) -> Tensor:
        """source [B, S] -> logits [B, S, V], each for the byte at its own place."""
        x, positions = self.embedding(source), byte_positions(source)
        if self.guesser is None:
            return self.head(self.encoder(x, positions, source))
        guess = Guess(self.guesser, source)
        return guess.logits(self.encoder(x, positions, source, before=guess.shown_to))

    def start(self, source: Tensor) -> Tags:
        return self.encode(source)

    def encode(self, source: Tensor) -> Tags:
        return Tags(self.tag(source), torch.arange(len(source), device=source.device), (source != PAD).sum(1) - 1)

    def step(self, tokens: Tensor, state: Tags) -> tuple[Tensor, Tags]:
        return state.outputs(state.steps, state.steps + 1)[:, 0], replace(state, steps=state.steps + 1)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]. Of `target_in`, only the length is read."""
        return self.decode(self.encode(source), target_in)

    def decode(self, encoded: Tags, target_in: Tensor) -> Tensor:
        return encoded.outputs(0, target_in.shape[1])
