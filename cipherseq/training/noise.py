"""Noise on the decoder's input. A model that cannot trust its own earlier tokens learns to read the source."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from cipherseq.protocol import SPECIALS
from cipherseq.tokenizers.base import Tokenizer


class InputNoise(nn.Module):
    """Replaces a share of the tokens with random ones. The markers and the padding stay.

    A stand-in covers as many bytes as the token that it replaces, or every later position would shift.
    """

    stand_ins: Tensor  # the ids to draw from, with those of one width together
    first: Tensor  # [V] where each id's choices begin among them
    choices: Tensor  # [V] how many it has

    def __init__(self, share: float, tokenizer: Tokenizer, training_targets: Iterable[bytes]) -> None:
        super().__init__()
        self.share = share
        alphabet = set(b"".join(training_targets))
        pools = defaultdict(list)
        for token, piece in enumerate(tokenizer.pieces):
            usable = token >= SPECIALS and alphabet.issuperset(piece)
            pools[len(piece) if usable else -token].append(token)  # any other id has only itself
        stand_ins: list[int] = []
        first, choices = [0] * len(tokenizer), [0] * len(tokenizer)
        for pool in pools.values():
            for token in pool:
                first[token], choices[token] = len(stand_ins), len(pool)
            stand_ins += pool
        for name, table in (("stand_ins", stand_ins), ("first", first), ("choices", choices)):
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        """ids [B, T] -> [B, T]."""
        drawn = self.stand_ins[self.first[ids] + torch.randint_like(ids, 2**31) % self.choices[ids]]
        return torch.where(torch.rand(ids.shape, device=ids.device) < self.share, drawn, ids)
