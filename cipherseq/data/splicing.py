"""New aligned pairs, spliced together from the bytes that training lines have at the same offsets.

English has few runs of capitals, so a model learns to lean on what is usual, and fails on "NBA". A spliced pair
has any byte beside any other. It is a true pair only if a target byte follows from the source byte and its offset
alone. That is checked on the training lines, and neither the key nor its length comes into it.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cipherseq.data.corpus import Pair


@dataclass(frozen=True)
class Splicer:
    columns: list[Pair]  # for each offset, the distinct source bytes seen there and the target byte of each

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self | None:
        """None if one source byte at one offset has two different targets."""
        targets = np.full((max(len(source) for source, _ in pairs), 256), -1, np.int16)  # [offset, source byte]
        for pair in pairs:
            source, target = (np.frombuffer(side, np.uint8) for side in pair)
            places = np.arange(len(source)), source
            if ((targets[places] >= 0) & (targets[places] != target)).any():
                return None
            targets[places] = target
        return cls([(bytes(np.flatnonzero(row >= 0).tolist()), bytes(row[row >= 0].tolist())) for row in targets])

    def splice(self, crop: Pair, start: int, rng: random.Random) -> Pair:
        """The crop that begins at offset `start`, with anything from none to all of its bytes exchanged."""
        source, target, share = bytearray(crop[0]), bytearray(crop[1]), rng.random()
        for place, (sources, targets) in enumerate(self.columns[start : start + len(source)]):
            if rng.random() < share:
                choice = int(rng.random() * len(sources))
                source[place], target[place] = sources[choice], targets[choice]
        return bytes(source), bytes(target)
