"""What every search chooses from, and what it returns."""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from cipherseq.markers import BOS, EOS, PAD


def next_log_probabilities(logits: Tensor) -> Tensor:
    """logits [..., V] -> log-probabilities [..., V], with PAD and BOS ruled out as the next token."""
    log_probabilities = logits.float().log_softmax(-1)
    log_probabilities[..., PAD] = log_probabilities[..., BOS] = -math.inf
    return log_probabilities


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without BOS and EOS
    log_probability: float
    cut: bool  # it reached the length limit before EOS

    @classmethod
    def from_emitted(cls, emitted: list[int], log_probability: float) -> Self:
        cut = emitted[-1] != EOS
        return cls(emitted if cut else emitted[:-1], log_probability, cut)

    @property
    def steps(self) -> int:
        return len(self.tokens) + (not self.cut)

    def score(self, length_penalty: float) -> float:
        return self.log_probability / self.steps**length_penalty

    def is_unbeatable(self, limit: int, length_penalty: float) -> bool:
        """Any other output has at most the probability that this one leaves, and at most `limit` steps."""
        left = -math.expm1(self.log_probability)
        return left <= 0 or self.score(length_penalty) > math.log(left) / limit**length_penalty
