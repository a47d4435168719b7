"""Byte-pair encoding (Sennrich et al., 2016) over the bytes seen in training.

The space that ends a word is its end-of-word marker. It merges like any other symbol, no merge crosses
it, and being a real byte it can never be confused with the text.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

from cipherseq.errors import CipherseqError
from cipherseq.markers import SPECIALS, UNK
from cipherseq.terminal import progress
from cipherseq.tokenizers.base import Tokenizer

Pair = tuple[bytes, bytes]
# Some scripts have no spaces. The cap keeps the work for each word bounded.
WORD = re.compile(rb"[^ ]{1,48} ?| ")
CACHED_WORDS = 200_000


def merge(symbols: list[bytes], pair: Pair) -> list[bytes]:
    merged, i = [], 0
    while i < len(symbols):
        found = symbols[i] == pair[0] and i + 1 < len(symbols) and symbols[i + 1] == pair[1]
        merged.append(pair[0] + pair[1] if found else symbols[i])
        i += 2 if found else 1
    return merged


def single_bytes(word: bytes) -> list[bytes]:
    return [word[i : i + 1] for i in range(len(word))]


def room_for_merges(size: int | None, alphabet: int) -> int:
    if size is None or size < SPECIALS + alphabet:
        raise CipherseqError(
            f"A BPE vocabulary of {size} cannot hold the {alphabet} distinct symbols of the training text and "
            f"{SPECIALS} special ids. Set tokenizer.target_size (or source_size) to at least {SPECIALS + alphabet}."
        )
    return size - SPECIALS - alphabet


def learn_merges(word_counts: Counter[bytes], new_pieces: int) -> list[Pair]:
    """Merge the most frequent pair, again and again. Only the words that held it are counted anew."""
    words, weights = [single_bytes(word) for word in word_counts], list(word_counts.values())
    counts: defaultdict[Pair, int] = defaultdict(int)
    homes: defaultdict[Pair, set[int]] = defaultdict(set)

    def tally(index: int, sign: int) -> list[Pair]:
        pairs, weight = list(pairwise(words[index])), sign * weights[index]
        for pair in pairs:
            counts[pair] += weight
            homes[pair].add(index)
        return pairs

    for index in range(len(words)):
        tally(index, +1)
    queue = sorted((-count, pair) for pair, count in counts.items())
    merges: dict[Pair, None] = {}
    pieces: set[bytes] = set()
    for learnt in progress(range(new_pieces), "Learning merges"):
        while queue and len(pieces) == learnt:
            negative_count, best = heapq.heappop(queue)
            if -negative_count != counts[best]:  # the count has changed since this entry was queued
                continue
            merges[best] = None
            pieces.add(b"".join(best))
            changed: set[Pair] = set()
            for index in list(homes[best]):
                if best in pairwise(words[index]):  # an earlier merge may have taken it apart
                    changed.update(tally(index, -1))
                    words[index] = merge(words[index], best)
                    changed.update(tally(index, +1))
            for pair in changed:
                if counts[pair] > 0:
                    heapq.heappush(queue, (-counts[pair], pair))
        if not queue:
            break
    return list(merges)


class BPETokenizer(Tokenizer):
    kind = "bpe"

    def __init__(self, pieces: Sequence[bytes], merges: Sequence[Pair] = ()) -> None:
        super().__init__(pieces)
        self.ranks = {pair: rank for rank, pair in enumerate(merges)}
        self.cache: dict[bytes, list[int]] = {}

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        words = Counter(word for line in lines for word in WORD.findall(line))
        alphabet = single_bytes(bytes(sorted(set(b"".join(words)))))
        merges = learn_merges(words, room_for_merges(size, len(alphabet)))
        return cls(alphabet + list(dict.fromkeys(left + right for left, right in merges)), merges)

    def with_every_byte(self) -> Self:
        """Those that training lacked come last, beyond the size that was asked for."""
        unseen = [byte for byte in single_bytes(bytes(range(256))) if byte not in self.ids]
        return type(self)([*self.pieces[SPECIALS:], *unseen], list(self.ranks))

    def encode(self, line: bytes) -> list[int]:
        ids: list[int] = []
        for word in WORD.findall(line):
            ids += self.cache.get(word) or self._encode_word(word)
        return ids

    def _encode_word(self, word: bytes) -> list[int]:
        symbols = single_bytes(word)
        while known := [pair for pair in pairwise(symbols) if pair in self.ranks]:
            symbols = merge(symbols, min(known, key=self.ranks.__getitem__))
        if len(self.cache) >= CACHED_WORDS:
            self.cache.clear()
        self.cache[word] = [self.ids.get(symbol, UNK) for symbol in symbols]
        return self.cache[word]

    def to_data(self) -> dict[str, Any]:
        return super().to_data() | {"merges": [[self.ids[left], self.ids[right]] for left, right in self.ranks]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        plain = super().from_data(data).pieces
        return cls(plain[SPECIALS:], [(plain[left], plain[right]) for left, right in data["merges"]])
