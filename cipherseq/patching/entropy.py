"""Entropy patching (Pagnoni et al., 2024) from a frozen byte trigram table."""

from collections.abc import Iterable
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor

from cipherseq.errors import require
from cipherseq.markers import BOS, PAD, SPECIALS
from cipherseq.patching.patcher import Patcher, since_latest

IDS = SPECIALS + 256
CALIBRATION_BYTES = 500_000


def previous(x: Tensor) -> Tensor:
    return F.pad(x, (1, 0))[:, :-1]


class EntropyPatcher(Patcher):
    """Opens a patch where the next byte is hard to predict.

    `global`: the entropy of the next byte exceeds a threshold. `monotonic`: it rose by more than one.
    """

    lookback = 3
    entropy: Tensor
    threshold: Tensor
    achieved_length: Tensor

    def __init__(self, rule: str = "global", mean_length: float = 4.0, longest: int = 8) -> None:
        super().__init__(longest)
        require(rule in ("global", "monotonic"), f"model.patcher.rule is global or monotonic, not {rule!r}.")
        require(
            1 <= mean_length <= longest,
            f"model.patcher.mean_length must lie between 1 and model.patcher.longest ({longest}).",
        )
        self.monotonic, self.mean_length = rule == "monotonic", mean_length
        self.register_buffer("entropy", torch.zeros(IDS, IDS))  # in bits, by the last two ids
        self.register_buffer("threshold", torch.tensor(0.0))
        self.register_buffer("achieved_length", torch.tensor(0.0))

    def surprise(self, ids: Tensor) -> Tensor:
        """ids [B, L] -> the quantity [B, L] that is held against the threshold."""
        entropy = self.entropy[previous(ids), ids]
        return entropy - previous(entropy) if self.monotonic else entropy

    def triggers(self, ids: Tensor) -> Tensor:
        return self.surprise(ids) > self.threshold

    def fit(self, lines: Iterable[list[int]]) -> None:
        # One long row, with PAD before each line: the context that a line has by itself.
        stream = torch.tensor([list(chain.from_iterable([PAD, *line] for line in lines))])
        self._count(stream)
        self._calibrate(stream[:, :CALIBRATION_BYTES])

    def _count(self, stream: Tensor) -> None:
        is_byte = stream >= SPECIALS
        contexts = (previous(previous(stream)) * IDS + previous(stream))[is_byte]
        seen, rows = contexts.unique(return_inverse=True)
        counts = torch.bincount(rows * IDS + stream[is_byte], minlength=len(seen) * IDS).view(-1, IDS).float()
        # Back off to the last byte alone, and then to no context, so that rare contexts do not look certain.
        unigram = counts.sum(0) / counts.sum()
        bigram = F.normalize(torch.zeros(IDS, IDS).index_add(0, seen % IDS, counts) + unigram, p=1)
        trigram = F.normalize(counts + bigram[seen % IDS], p=1)
        nats = torch.special.entr(bigram).sum(1).repeat(IDS)
        nats[seen] = torch.special.entr(trigram).sum(1)
        self.entropy.copy_(nats.view(IDS, IDS) / torch.tensor(2.0).log())

    def _calibrate(self, stream: Tensor) -> None:
        """Bisect for the threshold whose mean patch length, with the cap applied, is nearest the target."""
        surprise, is_byte = self.surprise(stream), stream >= SPECIALS
        ends_line = F.pad(stream, (0, 1))[:, 1:] == PAD

        def mean_length(threshold: float) -> float:
            closes = since_latest((surprise > threshold) | (stream == BOS)) % self.longest == 0
            return float(is_byte.sum() / ((closes | ends_line) & is_byte).sum())

        low, high = float(surprise.min()) - 1, float(surprise.max()) + 1
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (middle, high) if mean_length(middle) < self.mean_length else (low, middle)
        best = min(low, high, key=lambda threshold: abs(mean_length(threshold) - self.mean_length))
        self.threshold.fill_(best)
        self.achieved_length.fill_(mean_length(best))
