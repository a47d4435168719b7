"""An encoder alone, with one output for each input byte. It needs targets that align with their sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from cipherseq.markers import PAD
from cipherseq.models.base import Model
from cipherseq.nn.blocks import Parts
from cipherseq.nn.embedding import BitEmbedding, Embedding
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.key_guess import Guess, KeyGuesser
from cipherseq.nn.mixers import Place
from cipherseq.nn.pattern import byte_positions
from cipherseq.nn.residual import PreNorm
from cipherseq.nn.stack import Stack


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
        positional: Callable[..., Any],
        attention: Callable[..., Any],
        norm: Callable[..., Any],
        width: int,
        heads: int,
        feedforward: int,
        encoder_layers: int,
        ffn: Callable[..., Any] = GELU,
        residual: Callable[..., Any] = PreNorm,
        convolution: int | None = None,
        qk_norm: bool = False,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        window: int | None = None,
        bits: bool = False,
        key_lengths: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        parts = Parts(
            positional, attention, norm, dropout, attention_dropout, window, ffn, residual, qk_norm, convolution
        )
        self.embedding = BitEmbedding(width) if bits else Embedding(len(source_widths), width)
        self.encoder = Stack(width, heads, feedforward, encoder_layers, parts)
        norm = Place("encoder", False, encoder_layers, role="guess").told_to(norm)
        self.guesser = KeyGuesser(width, encoder_layers, norm, *key_lengths) if key_lengths else None
        if self.guesser is None:
            self.head = nn.Linear(width, len(target_widths))

    def tag(self, source: Tensor) -> Tensor:
        """source [B, S] -> logits [B, S, V], each for the byte at its own place."""
        x, positions = self.embedding(source), byte_positions(source)
        if self.guesser is None:
            return self.head(self.encoder(x, positions))
        guess = Guess(self.guesser, source)
        return guess.logits(self.encoder(x, positions, before=guess.shown_to))

    def start(self, source: Tensor) -> Tags:
        return Tags(self.tag(source), torch.arange(len(source), device=source.device), (source != PAD).sum(1) - 1)

    def step(self, tokens: Tensor, state: Tags) -> tuple[Tensor, Tags]:
        return state.outputs(state.steps, state.steps + 1)[:, 0], replace(state, steps=state.steps + 1)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]. Of `target_in`, only the length is read."""
        return self.start(source).outputs(0, target_in.shape[1])
