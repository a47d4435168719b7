"""Greedy search in a few passes over the whole line (Santilli et al., 2023).

Guess the output, run the decoder over the guess, and take its choices as the next guess. The first token is
always right, as it depends on no guess. So is each token that follows only right ones. The part of a guess that a
pass leaves unchanged is therefore what greedy search gives, and it grows by at least one token a pass.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Protocol

import torch
from torch import Tensor

from cipherseq.markers import BOS, EOS
from cipherseq.protocol import pad_rows, select_rows
from cipherseq.search.hypothesis import Hypothesis, next_log_probabilities


class GuessChecker(Protocol):
    def encode(self, source: Tensor) -> Any:
        """source [B, S] -> the encoded source, a nest that `select_rows` can take rows of."""

    def decode(self, encoded: Any, target_in: Tensor) -> Tensor:
        """target_in [B, T] -> [B, T, V], the logits of `forward`."""


@dataclass
class Draft:
    """One line's guess, and how much of it is settled.

    Choices are remembered by the byte offset at which they start, not by their index. When a token gives way to
    one of another width, the choices after it then still stand in their places.
    """

    choice_at: list[int]
    limit: int  # the most tokens
    widths: Sequence[int] | None  # the bytes that each id covers; None if that is always one
    guess: list[int] = field(default_factory=list)
    settled: int = 0
    log_probability: float = 0.0  # of the settled tokens
    rival: float = -math.inf  # the highest log-probability of a prefix that parts from them at its last token

    def __post_init__(self) -> None:
        self.guess = self._follow_choices()

    @property
    def done(self) -> bool:
        return self.settled == len(self.guess)

    def _follow_choices(self) -> list[int]:
        if self.widths is None:
            guess = self.choice_at[: self.limit]
            return guess[: guess.index(EOS) + 1] if EOS in guess else guess
        guess, offset, token = [], 0, BOS
        while token != EOS and len(guess) < self.limit:
            self.choice_at += [EOS] * (offset + 1 - len(self.choice_at))
            token = self.choice_at[offset]
            guess.append(token)
            offset += self.widths[token]
        return guess

    def revise(self, chosen: list[int], best: list[float], second: list[float] | None = None) -> None:
        """Take in a pass's choice for each unsettled token, its log-probability, and that of the runner-up."""
        start = self.settled
        if self.widths is None:
            self.choice_at[start : start + len(chosen)] = chosen
        else:
            offsets = list(accumulate((self.widths[token] for token in self.guess[:-1]), initial=0))
            for offset, token in zip(offsets[start:], chosen, strict=True):
                self.choice_at[offset] = token
        wrong = (place for place, pair in enumerate(zip(chosen, self.guess[start:], strict=True)) if pair[0] != pair[1])
        gained = len(chosen) if chosen == self.guess[start:] else next(wrong) + 1
        totals = list(accumulate(best[:gained], initial=self.log_probability))
        self.rival = max(self.rival, *map(float.__add__, totals[:-1], second)) if second else 0.0
        self.settled, self.log_probability, self.guess = start + gained, totals[-1], self._follow_choices()

    def hypothesis(self) -> Hypothesis:
        return Hypothesis.from_emitted(self.guess, self.log_probability)

    def beats_every_other_output(self, length_penalty: float) -> bool:
        """Any other output starts with a rival, and can at best keep its log-probability up to the length limit."""
        return self.hypothesis().score(length_penalty) > self.rival / self.limit**length_penalty


def first_draft(length: int, limit: int, filler: int, widths: Sequence[int] | None) -> Draft:
    """A guess of `length` bytes that repeats `filler`, a token of one byte."""
    choices = [filler] * max(limit, length + 1)
    choices[length] = EOS
    return Draft(choices, limit, widths)


def likeliest(scores: Tensor) -> Tensor:
    """[..., V] -> [...]. On a CPU, NumPy's argmax is four times as fast as torch's."""
    return torch.from_numpy(scores.numpy().argmax(-1)) if scores.is_cpu else scores.argmax(-1)


@torch.inference_mode()
def passes(model: GuessChecker, source: Tensor, drafts: Sequence[Draft], rivals: bool = False) -> Iterator[int]:
    """Revise the drafts for source [B, S] until all are done. After each pass, yield how many tokens it checked."""
    encoded = model.encode(source)
    while drafts:
        first = min(draft.settled for draft in drafts)
        target_in = pad_rows([[BOS, *draft.guess[:-1]] for draft in drafts], source.device)
        log_probabilities = next_log_probabilities(model.decode(encoded, target_in)[:, first:])
        chosen = likeliest(log_probabilities).clamp(min=EOS).unsqueeze(-1)  # NaN scores choose PAD, which is no input
        columns = [chosen.squeeze(-1), log_probabilities.gather(-1, chosen).squeeze(-1)]
        if rivals:
            columns.append(log_probabilities.scatter_(-1, chosen, -math.inf).amax(-1))
        for draft, *own in zip(drafts, *(column.tolist() for column in columns), strict=True):
            draft.revise(*(column[draft.settled - first : len(draft.guess) - first] for column in own))
        yield chosen.numel()
        going = [row for row, draft in enumerate(drafts) if not draft.done]
        if 0 < len(going) < len(drafts):
            encoded = select_rows(encoded, torch.tensor(going, device=source.device))
        drafts = [drafts[row] for row in going]
