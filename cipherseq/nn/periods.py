"""Pooling over each candidate period of a repeating XOR key.

Under a key of p bytes, the places i, i + p, i + 2p, ... of a line form a column, and share one key byte. A guess at
any of their plain bytes is a guess at that key byte, and so at all the others.
"""

import math

import torch
from torch import Tensor, nn

from cipherseq.nn.precision import at_least_fp32


class PeriodPooling(nn.Module):
    """It has no weights. P counts the periods, and C the columns of all periods together."""

    periods: Tensor  # [P]
    period: Tensor  # [C] of each column
    first_place: Tensor  # [C] of each column

    def __init__(self, shortest: int, longest: int) -> None:
        super().__init__()
        periods = range(shortest, longest + 1)
        period, first_place = zip(*((p, place) for p in periods for place in range(p)), strict=True)
        for name, values in (("periods", periods), ("period", period), ("first_place", first_place)):
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, scores: Tensor, cipher: Tensor) -> Tensor:
        """scores [B, L, 256] of each plain byte, cipher [B, L] -> the probabilities [B, L, 256] of each plain byte.

        A place where `cipher` is negative holds no byte, and gets zeros. If the scores are log-probabilities of
        independent bytes, this is Bayes' rule, with every period and every key equally likely beforehand.
        """
        with torch.autocast(cipher.device.type, enabled=False):
            real, scores = (cipher >= 0).unsqueeze(-1), at_least_fp32(scores)
            # plain = cipher XOR key and key = cipher XOR plain, so this one index converts both ways.
            xored = cipher.clamp(min=0).unsqueeze(-1) ^ torch.arange(256, device=cipher.device)
            places = torch.arange(cipher.shape[1], device=cipher.device).unsqueeze(1)
            in_column = (places % self.period == self.first_place).to(scores.dtype)  # [L, C]
            of_period = (self.period.unsqueeze(1) == self.periods).to(scores.dtype)  # [C, P]

            key_scores = in_column.T @ (scores.gather(-1, xored) * real)  # [B, C, 256]
            evidence = key_scores.logsumexp(-1) - math.log(256)  # [B, C]. So a longer key pays for its freedom.
            weights = (evidence @ of_period).softmax(-1) @ of_period.T  # [B, C], the probability of its period
            keys = in_column @ (key_scores.softmax(-1) * weights.unsqueeze(-1))  # [B, L, 256]
            return keys.gather(-1, xored) * real
