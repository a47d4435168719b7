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

from cipherseq.data.alignment import laid_end_to_end, stray_pairs
from cipherseq.data.corpus import Pair


@dataclass(frozen=True)
class Splicer:
    columns: list[Pair]  # for each offset, the distinct source bytes seen there and the target byte of each

    @classmethod
    def fit(cls, pairs: Sequence[Pair]) -> Self:
        """From pairs that all follow the rule."""
        offsets, sources, seen = laid_end_to_end(pairs)
        targets = np.full((offsets.max() + 1, 256), -1, np.int16)  # [offset, source byte]
        targets[offsets, sources] = seen
        return cls([(bytes(np.flatnonzero(row >= 0).tolist()), bytes(row[row >= 0].tolist())) for row in targets])

    def splice(self, crop: Pair, start: int, rng: random.Random) -> Pair:
        """The crop that begins at offset `start`, with anything from none to all of its bytes exchanged."""
        source, target, share = bytearray(crop[0]), bytearray(crop[1]), rng.random()
        for place, (sources, targets) in enumerate(self.columns[start : start + len(source)]):
            if rng.random() < share:
                choice = int(rng.random() * len(sources))
                source[place], target[place] = sources[choice], targets[choice]
        return bytes(source), bytes(target)


def fit_splicer(pairs: Sequence[Pair]) -> tuple[Splicer | None, list[str]]:
    """A splicer if these pairs allow one, and what the user should know."""
    strays = stray_pairs(pairs)
    if strays is None:
        return None, ["Crops are not spliced: here a target byte depends on more than its source byte and its offset."]
    notices = (
        [
            f"Warning: {len(strays):,} training pairs match their bytes up differently from all the others, and may be "
            f"mistakes. The target of one begins {min(target for _, target in strays)[:40].decode(errors='replace')!r}."
        ]
        if strays
        else []
    )
    return Splicer.fit([pair for pair in pairs if pair not in strays]), notices
