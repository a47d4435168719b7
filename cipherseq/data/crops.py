"""Random crops of aligned pairs. They use neither the key nor its length."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from cipherseq.data.batches import Example, count_characters
from cipherseq.data.corpus import Pair
from cipherseq.data.splicing import fit_splicer
from cipherseq.protocol import BOS, MID_LINE
from cipherseq.tokenizers.pair import TokenizerPair


@dataclass(frozen=True)
class CropSettings:
    shortest: int
    longest: int
    ragged: float  # the share that is shorter still, down to one byte
    at_start: float  # the share that begins its line
    at_end: float  # the share that ends its line
    rare: float  # the share placed over a (source byte, target byte) pair drawn evenly from all seen
    spliced: float = 0.0  # the share that is mixed with the bytes of other lines


class CropSampler:
    def __init__(
        self, pairs: Sequence[Pair], tokenizers: TokenizerPair, seed: int, tokens: int, settings: CropSettings
    ) -> None:
        self.pairs, self.tokenizers, self.settings = pairs, tokenizers, settings
        self.seed, self.tokens = seed, tokens
        self.splicer, self.notices = fit_splicer(pairs) if settings.spliced else (None, [])
        self.starts = [0, *accumulate(len(source) for source, _ in pairs)]
        self.batches_per_epoch = self.starts[-1] / tokens
        sources, targets = (np.frombuffer(b"".join(side), np.uint8) for side in zip(*pairs, strict=True))
        codes = sources.astype(np.uint16) << 8 | targets
        counts = np.bincount(codes)
        # For each distinct pair of bytes, its places in the corpus.
        self.places = np.split(codes.argsort(kind="stable"), counts[counts > 0].cumsum()[:-1])

    def draw(self, number: int) -> list[Example]:
        rng = random.Random(f"crops {self.seed} {number}")
        length = rng.randint(self.settings.shortest, self.settings.longest)
        return [self._crop(rng, length) for _ in range(max(1, self.tokens // length))]

    def _crop(self, rng: random.Random, length: int) -> Example:
        settings = self.settings
        if rng.random() < settings.ragged:
            length = rng.randint(1, length)
        kind = rng.random()
        if kind < settings.at_start + settings.at_end:
            source, target = rng.choice(self.pairs)
            start = 0 if kind < settings.at_start else max(0, len(source) - length)
        else:
            rare = kind >= 1 - settings.rare
            place = int(rng.choice(rng.choice(self.places))) if rare else rng.randrange(self.starts[-1])
            line = bisect_right(self.starts, place) - 1
            source, target = self.pairs[line]
            start = max(0, min(place - self.starts[line] - rng.randrange(length), len(source) - length))
        source, target = source[start : start + length], target[start : start + length]
        if self.splicer and rng.random() < settings.spliced:
            source, target = self.splicer.splice((source, target), start, rng)
        return Example(
            self.tokenizers.source_ids(source, MID_LINE if start else BOS),
            self.tokenizers.target_ids(target),
            count_characters(target),
        )
