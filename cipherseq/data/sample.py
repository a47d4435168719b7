"""The part of a large corpus on which tokenizers and tables are fitted, and checks are made."""

import random
from collections.abc import Sequence

from cipherseq.data.corpus import Pair
from cipherseq.data.mapped import remembered

SAMPLE_MB = 32
PAIR_BYTES = 64  # counted for each pair beside its text, since short pairs take memory too


def sampled_places(pairs: Sequence[Pair], megabytes: float) -> list[int] | None:
    """None if all pairs fit. The first line with each byte value is among them, so that none becomes UNK."""
    size, firsts, alphabets = 0, set(), [b"", b""]
    for place, pair in enumerate(pairs):
        size += PAIR_BYTES + len(pair[0]) + len(pair[1])
        for side in (0, 1):
            if unseen := pair[side].translate(None, alphabets[side]):
                alphabets[side] += bytes(set(unseen))
                firsts.add(place)
    if size <= megabytes * 1e6:
        return None
    drawn = random.Random("sample").sample(range(len(pairs)), int(len(pairs) * megabytes * 1e6 / size))
    return sorted(firsts.union(drawn))


def sample_of(pairs: Sequence[Pair], megabytes: float | None = None) -> list[Pair]:
    """All of a small corpus. It is the same whether the pairs are in memory or on disk."""
    megabytes = megabytes or SAMPLE_MB
    places = remembered(pairs, ("sample", megabytes), lambda: sampled_places(pairs, megabytes))
    return list(pairs) if places is None else [pairs[place] for place in places]
