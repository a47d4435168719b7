"""Recognises a source line that is unlike anything in training.

A model of a cipher gives a confident answer to anything, so its own probabilities miss most digits and near-miss keys.
Here the offsets of a line are grouped: two offsets share a group if training has the same pair of source and target
bytes at both. A familiar line can be read group by group, in an order seen in training, with each byte one that its
group has had. Pairs that are not aligned have one group, and there the model's own probabilities do tell.

A nearly right key can pass that test, and an export that hides its key has no groups, so the output is judged too.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple, Self

import numpy as np

from cipherseq.cipher import key_between, xor
from cipherseq.data.alignment import laid_end_to_end, stray_pairs
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.tasks.plain_text import ANY_KEY_ODDS, PlainText
from cipherseq.values import Checked, CountOrNull, Hex, Whole

FALSE_ALARMS = 0.01  # a smaller share of the validation lines than this may be called unfamiliar
LESS_LIKELY = 0.05  # nats a token, for a model that is sure of every validation line
LONGEST_CYCLE = 1_000
STRAY_OFFSETS = 0.02  # far along, where few lines reach, a rare byte can give an offset a group of its own
# Digits and punctuation seldom make more misfits than this in a line. Another key makes far more.
FEW_MISFITS, FEW_MISFITS_A_BYTE = 4, 0.15


class Fit(NamedTuple):
    """How well one line fits."""

    mended: bytes  # the line, with a byte that fits in the place of each misfit
    misfits: Sequence[int] = ()  # their offsets
    foreign: bool = False  # it is not just those bytes, but the whole line that does not fit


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


def by_place_in_the_cycle(groups: list[int], alphabets: list[set[int]]) -> tuple[list[int], list[set[int]]]:
    """Groups that repeat get one for each place in their cycle, so that a key with one byte twice leaves no doubt."""
    order = np.array(groups)
    for period in range(1, min(len(order) // 2, LONGEST_CYCLE) + 1):
        if np.mean(order == np.resize(order[:period], len(order))) >= 1 - STRAY_OFFSETS:
            joined = [set().union(*(alphabets[group] for group in set(groups[at::period]))) for at in range(period)]
            return [*range(period), 0], joined
    return groups, alphabets


def key_length(pairs: Sequence[Pair]) -> int | None:
    """None unless every source is its target under one repeating key."""
    source, target = max(pairs, key=lambda pair: len(pair[0]))
    key = key_between(source[: 2 * LONGEST_CYCLE], target)
    repeats = 0 < 2 * len(key) <= len(source) and all(xor(source, key) == target for source, target in pairs)
    return len(key) if repeats else None


def plain_text_of(train: Sequence[Pair], validation: Sequence[Pair], period: int | None) -> PlainText:
    return PlainText.fit([target for _, target in train]).tolerating([target for _, target in validation], period)


def off_key(source: bytes, output: bytes, period: int) -> list[int]:
    """The offsets that imply another key byte than most of their column does."""
    stream, offsets = xor(source, output), []
    for place in range(period if stream[period:] != stream[:-period] else 0):
        column = stream[place::period]
        ((usual, count),) = Counter(column).most_common(1)
        offsets += [
            place + row * period for row, byte in enumerate(column) if byte != usual or count <= len(column) / 2
        ]
    return sorted(offsets)


def are_many(misfits: Sequence[int], line: bytes) -> bool:
    return len(misfits) > min(len(line) / 2, FEW_MISFITS + FEW_MISFITS_A_BYTE * len(line))


class Familiarity(Checked):
    alphabets: list[Hex]  # each group's source bytes, in hex. A line starts in group 0. Empty if they are withheld
    successors: list[list[Whole]]  # the groups that have followed each
    tolerance: int = 0  # the misfits that a familiar line may hold
    period: CountOrNull = None  # the length of the key, if the cipher is a repeating XOR
    plain: PlainText | None = None  # of a cipher
    least_likely: float | None = None  # of text: the log-probability a token below which an output is in doubt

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
            groups, alphabets = by_place_in_the_cycle(*group_offsets(train))
        orders = sorted(set(pairwise(groups)))
        successors = [[after for before, after in orders if before == group] for group in range(len(alphabets))]
        strict = cls(alphabets=[bytes(sorted(alphabet)).hex() for alphabet in alphabets], successors=successors)
        if corpus.source_format != "text" and not corpus.misaligned:
            period = key_length(train)
            # Nothing but training tells a model what a cipher byte means at its place, so there is no tolerance.
            return strict.changed(period=period, plain=plain_text_of(train, validation, period))
        counts = sorted(len(strict.check(source).misfits) for source, _ in validation)
        return strict.changed(tolerance=counts[int(len(counts) * (1 - FALSE_ALARMS))])

    @classmethod
    def fit_to_targets(cls, corpus: Corpus) -> Self:
        """Under random keys no source is unlike another, but an output can be unlike the plain text."""
        train, validation = ([(target, target) for _, target in split] for split in (corpus.train, corpus.validation))
        fitted = cls.fit(replace(corpus, train=train, validation=validation, misaligned="offsets mean nothing"))
        return fitted.changed(plain=plain_text_of(train, validation, None).changed(column_odds=ANY_KEY_ODDS))

    def expecting(self, scores: Sequence[float]) -> Self:
        """From the log-probabilities a token of the outputs on validation. The bar stands well below nearly all."""
        low, typical = np.quantile(scores or [0.0], [FALSE_ALARMS, 0.5], method="lower")
        return self.changed(least_likely=float(low - (typical - low) / 4 - LESS_LIKELY) if scores else None)

    def without_key(self) -> Self | None:
        """The key follows from the alphabets. The rest holds only its length."""
        return self.changed(alphabets=[], successors=[]) if self.plain else None

    @cached_property
    def _groups_with_byte(self) -> list[int]:
        """A set of groups is kept as the bits of a number."""
        alphabets = [bytes.fromhex(alphabet) for alphabet in self.alphabets]
        return [sum(1 << g for g, alphabet in enumerate(alphabets) if byte in alphabet) for byte in range(256)]

    @cached_property
    def _after(self) -> Callable[[int], int]:
        followers = [sum(1 << group for group in groups) or -1 for groups in self.successors]
        return lru_cache(4096)(lambda groups: reduce(or_, (f for g, f in enumerate(followers) if groups >> g & 1)))

    def check(self, line: bytes) -> Fit:
        """A misfit is a byte that fits none of the groups that could stand at its offset."""
        if not self.alphabets:
            return Fit(line)
        mended, misfits, groups = bytearray(line), [], []
        possible, with_byte, after = 1, self._groups_with_byte, self._after
        for offset, byte in enumerate(line):
            groups.append(possible)
            if not (fitting := possible & with_byte[byte]):
                misfits.append(offset)
                mended[offset] = next(other for other in range(256) if possible & with_byte[other])
            possible = after(fitting or possible)
        if len(misfits) <= self.tolerance:
            return Fit(line)
        many = are_many(misfits, line)
        # New characters fall on any group. Under a key that is partly right, the misfits keep to a few.
        hit, of = len({groups[offset] for offset in misfits}), len(set(groups))
        log_chance = math.log(math.comb(of, hit)) + len(misfits) * math.log(hit / of)
        misplaced = any(several.bit_count() > 1 for several in groups)  # the first misfit may have passed unseen
        return Fit(bytes(mended), misfits, many or misplaced or log_chance < math.log(FALSE_ALARMS))

    def doubts(self, source: bytes, output: bytes, misfits: Sequence[int]) -> Sequence[int]:
        """The offsets of a cipher's output that seem wrong, beside the misfits of its source."""
        plain, period, whole_line = self.plain, self.period, range(max(len(source), len(output)))
        if not plain:
            return ()
        if len(output) != len(source):
            return whole_line
        if not period:
            return whole_line if not self.alphabets and plain.is_noise(output) else ()
        strays = off_key(source, output, period)  # the model's own slips are among them
        wrong = are_many(strays, source) or plain.has_a_wrong_column(output, period, [*misfits, *strays])
        return whole_line if wrong else strays
