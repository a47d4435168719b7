"""Recognises a source line that is unlike anything in training. It reads the data only, and changes no output.

A model gives a confident answer to anything, so its own probabilities miss most digits and near-miss keys. Here
the offsets of a line are grouped: two offsets share a group if training has the same pair of source and target
bytes at both. A familiar line can be read group by group, in an order seen in training, with each byte one that its
group has had. Pairs that are not aligned have one group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import Self

import numpy as np

from cipherseq.data.alignment import laid_end_to_end, stray_pairs
from cipherseq.data.corpus import Corpus, Pair

FALSE_ALARMS = 0.01  # a smaller share of the validation lines than this may be called unfamiliar


def group_offsets(pairs: Sequence[Pair]) -> tuple[list[int], list[set[int]]]:
    """The group of each offset, counted from 0, and the source bytes of each group."""
    from scipy.sparse import coo_matrix, csgraph  # slow to import, and only training needs it

    offsets, sources, targets = laid_end_to_end(pairs)
    longest = int(offsets.max()) + 1
    # A graph whose nodes are the offsets and then the 2^16 pairs of bytes.
    links = offsets, longest + (sources.astype(np.int32) << 8 | targets)
    graph = coo_matrix((np.ones(len(offsets), bool), links), shape=(longest + 2**16,) * 2)
    groups = csgraph.connected_components(graph, directed=False)[1]
    of_pairs = groups[longest:].reshape(256, 256)
    count = groups[:longest].max() + 1
    return groups[:longest].tolist(), [set(np.flatnonzero((of_pairs == g).any(1)).tolist()) for g in range(count)]


@dataclass(frozen=True)
class Familiarity:
    alphabets: list[str]  # each group's source bytes, in hex. A line starts in group 0
    successors: list[list[int]]  # the groups that have followed each
    tolerance: int = 0  # the surprises that a familiar line may hold

    @classmethod
    def fit(cls, corpus: Corpus) -> Self:
        train, validation = list(corpus.train), corpus.validation
        if corpus.misaligned:
            groups, alphabets = [0, 0], [set(b"".join(source for source, _ in train))]
        else:  # one mistaken pair would join all groups, or raise the tolerance for every line
            strays = stray_pairs(train + validation) or set()
            train, validation = (
                [pair for pair in split if pair not in strays] or split for split in (train, validation)
            )
            groups, alphabets = group_offsets(train)
        orders = sorted(set(pairwise(groups)))
        successors = [[after for before, after in orders if before == group] for group in range(len(alphabets))]
        strict = cls([bytes(sorted(alphabet)).hex() for alphabet in alphabets], successors)
        counts = sorted(strict.surprises(source) for source, _ in validation)
        return replace(strict, tolerance=counts[int(len(counts) * (1 - FALSE_ALARMS))])

    @classmethod
    def fit_to_targets(cls, corpus: Corpus) -> Self:
        """Under random keys no source is unlike another, but an output can be unlike the plain text."""
        train, validation = ([(target, target) for _, target in split] for split in (corpus.train, corpus.validation))
        return cls.fit(replace(corpus, train=train, validation=validation, misaligned="offsets mean nothing"))

    @cached_property
    def _groups_with_byte(self) -> list[int]:
        """A set of groups is kept as the bits of a number."""
        alphabets = [bytes.fromhex(alphabet) for alphabet in self.alphabets]
        return [sum(1 << g for g, alphabet in enumerate(alphabets) if byte in alphabet) for byte in range(256)]

    @cached_property
    def _after(self) -> Callable[[int], int]:
        followers = [sum(1 << group for group in groups) or -1 for groups in self.successors]
        return lru_cache(4096)(lambda groups: reduce(or_, (f for g, f in enumerate(followers) if groups >> g & 1)))

    def surprises(self, source: bytes) -> int:
        """How many bytes fit none of the groups that could stand at their offset."""
        count, possible, with_byte, after = 0, 1, self._groups_with_byte, self._after
        for byte in source:
            fitting = possible & with_byte[byte]
            count += not fitting
            possible = after(fitting or possible)
        return count

    def knows(self, source: bytes) -> bool:
        return self.surprises(source) <= self.tolerance
