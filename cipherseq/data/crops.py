"""Random crops of aligned pairs. They use neither the key nor its length."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cipherseq.config.schema import Crops
from cipherseq.data.alignment import laid_end_to_end, stray_pairs
from cipherseq.data.corpus import Pair
from cipherseq.data.samplers import Example, count_characters, starts_of
from cipherseq.markers import BOS, MID_LINE
from cipherseq.tokenizers.pair import TokenizerPair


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


class CropSampler:
    """In a large corpus, the rare pairs of bytes and the rule for splicing are those of a `sample`."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        tokenizers: TokenizerPair,
        seed: int,
        tokens: int,
        settings: Crops,
        sample: Sequence[Pair] | None = None,
    ) -> None:
        self.pairs, self.tokenizers, self.settings = pairs, tokenizers, settings
        self.seed, self.tokens, self.sample = seed, tokens, sample or pairs
        self.splicer, self.notices = fit_splicer(self.sample) if settings.spliced else (None, [])
        self.starts, self.sample_starts = (starts_of(lines, 0).data for lines in (pairs, self.sample))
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
