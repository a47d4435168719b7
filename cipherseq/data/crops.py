"""Random crops of aligned pairs. They use neither the key nor its length."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from cipherseq.data.batches import Example, count_characters
from cipherseq.data.corpus import Pair
from cipherseq.data.mapped import MappedRows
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


def source_starts(pairs: Sequence[Pair]) -> Sequence[int]:
    """Where each source would begin if they were laid end to end, and where the last would end."""
    if isinstance(pairs, MappedRows):
        lengths = pairs.numbers(lambda block: pc.binary_length(block["source"]))
    else:
        lengths = np.array([len(source) for source, _ in pairs])
    return np.append(0, lengths.cumsum()).data


class CropSampler:
    """In a large corpus, the rare pairs of bytes and the rule for splicing are those of a `sample`."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        tokenizers: TokenizerPair,
        seed: int,
        tokens: int,
        settings: CropSettings,
        sample: Sequence[Pair] | None = None,
    ) -> None:
        self.pairs, self.tokenizers, self.settings = pairs, tokenizers, settings
        self.seed, self.tokens, self.sample = seed, tokens, sample or pairs
        self.splicer, self.notices = fit_splicer(self.sample) if settings.spliced else (None, [])
        self.starts, self.sample_starts = source_starts(pairs), source_starts(self.sample)
        self.batches_per_epoch = self.starts[-1] / tokens
        sources, targets = (np.frombuffer(b"".join(side), np.uint8) for side in zip(*self.sample, strict=True))
        codes = sources.astype(np.uint16) << 8 | targets
        counts = np.bincount(codes)
        # For each distinct pair of bytes, its places in the sample.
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
            pairs, starts = (self.sample, self.sample_starts) if rare else (self.pairs, self.starts)
            line = bisect_right(starts, place) - 1
            source, target = pairs[line]
            start = max(0, min(place - starts[line] - rng.randrange(length), len(source) - length))
        source, target = source[start : start + length], target[start : start + length]
        if self.splicer and rng.random() < settings.spliced:
            source, target = self.splicer.splice((source, target), start, rng)
        return Example(
            self.tokenizers.source_ids(source, MID_LINE if start else BOS),
            self.tokenizers.target_ids(target),
            count_characters(target),
        )
