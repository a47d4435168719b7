"""Guesses the plain text under an unknown repeating XOR key, again after each block of an encoder.

A guess scores all 256 plain bytes at each place, and pools those scores over the candidate periods. The next block
is shown the guess, so it can judge each letter by its neighbours, which letter frequencies alone cannot do.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.markers import EOS, SPECIALS
from cipherseq.nn.periods import PeriodPooling

LEAST_PROBABILITY = 1e-12  # keeps the logits finite


class Scorer(nn.Module):
    """What the states [B, L, D] add to each plain byte's score, [B, L, 256]. At first that is nothing."""

    def __init__(self, width: int, norm: nn.Module) -> None:
        super().__init__()
        self.norm, self.head = norm, nn.Linear(width, 256, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(x))


class KeyGuesser(nn.Module):
    """The weights that a `Guess` uses."""

    def __init__(self, width: int, blocks: int, norm: Callable[..., nn.Module], shortest: int, longest: int) -> None:
        super().__init__()
        self.pooling = PeriodPooling(shortest, longest)
        self.letter_scores = nn.Parameter(torch.zeros(256))  # the same at every place
        self.scorers = nn.ModuleList(Scorer(width, norm(width)) for _ in range(blocks))
        self.guess_embeddings = nn.ParameterList(torch.randn(256, width) for _ in range(blocks))


class Guess:
    """The guess at the lines source [B, S], from BOS to EOS, during one pass through the encoder."""

    def __init__(self, guesser: KeyGuesser, source: Tensor) -> None:
        self.guesser, self.source = guesser, source
        self.scores = guesser.letter_scores.expand(*source.shape, -1)  # [B, S, 256], to which every block adds

    def revised(self, blocks_done: int, x: Tensor) -> Tensor:
        """x [B, S, D] -> the probabilities [B, S, 256] of the plain bytes."""
        if blocks_done:
            self.scores = self.scores + self.guesser.scorers[blocks_done - 1](x)
        return self.guesser.pooling(self.scores, self.source - SPECIALS)

    def shown_to(self, block: int, x: Tensor) -> Tensor:
        """x [B, S, D] -> x plus the mean embedding of the plain bytes under the guess so far."""
        return x + self.revised(block, x) @ self.guesser.guess_embeddings[block]

    def logits(self, states: Tensor) -> Tensor:
        """The last guess as logits [B, S, V]. It ends where the source ends."""
        markers = F.one_hot(torch.tensor(EOS, device=states.device), SPECIALS) * (self.source == EOS).unsqueeze(-1)
        return (torch.cat([markers, self.revised(len(self.guesser.scorers), states)], -1) + LEAST_PROBABILITY).log()
