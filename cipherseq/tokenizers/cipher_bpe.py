"""Byte-pair encoding for cipher text, which has no words: merges run along the whole line, from its bytes or its bits.

A line is held as a string with one character for each token id, so that a merge is one `str.replace`.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import add
from typing import Any, Self

from cipherseq.markers import PAD, SPECIALS, UNK
from cipherseq.terminal import progress
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bpe import room_for_merges, single_bytes

LINE_END = chr(PAD)  # no merge crosses it


def learn_merges(text: str, new_ids: range) -> list[str]:
    """Replace the most frequent pair by a new id, for each of these. A tie goes to the pair of the lowest ids.

    A merge can only make an older pair rarer. So each pair waits under the most that it can occur, and is counted
    when it comes first.
    """
    queue = sorted((-times, pair) for pair, times in Counter(map(add, text, text[1:])).items() if LINE_END not in pair)
    merges: list[str] = []
    for token in progress(new_ids, "Learning merges"):
        while queue and (occurs := text.count(queue[0][1])) < -queue[0][0]:
            pair = heapq.heappop(queue)[1]
            if occurs:
                heapq.heappush(queue, (-occurs, pair))
        if not queue:
            break
        merges.append(heapq.heappop(queue)[1])
        new, between = chr(token), text.split(merges[-1])
        text = new.join(between)
        before, after = Counter(part[-1:] for part in between[:-1]), Counter(part[:1] for part in between[1:])
        formed = {(left or new) + new: times for left, times in before.items()}
        formed |= {new + right: times for right, times in after.items() if right}
        for pair, times in formed.items():
            if LINE_END not in pair:
                heapq.heappush(queue, (-times, pair))
    return merges


class CipherBPE(Tokenizer):
    kind = "bpe of bytes"

    def __init__(self, pieces: Sequence[bytes], merges: Sequence[str] = ()) -> None:
        """The last pieces are those that the merges make, in their order."""
        super().__init__(pieces)
        self.merges = {pair: chr(token) for token, pair in enumerate(merges, start=len(self) - len(merges))}
        self.spelling = ["".join(chr(self.ids.get(unit, UNK)) for unit in self.units(byte)) for byte in range(256)]

    @staticmethod
    def units(byte: int) -> list[bytes]:
        """What a byte is before any merge."""
        return [bytes([byte])]

    def unmerged(self, line: bytes) -> str:
        return line.decode("latin-1").translate(self.spelling)

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        lines = list(lines)
        start = cls(sorted({unit for byte in set(b"".join(lines)) for unit in cls.units(byte)}))
        text, pieces = LINE_END.join(map(start.unmerged, lines)), list(start.pieces)
        merges = learn_merges(text, range(len(start), len(start) + room_for_merges(size, len(start) - SPECIALS)))
        for pair in merges:
            pieces.append(pieces[ord(pair[0])] + pieces[ord(pair[1])])
        return cls(pieces[SPECIALS:], merges)

    def encode(self, line: bytes) -> list[int]:
        text = self.unmerged(line)
        for pair, new in self.merges.items():
            text = text.replace(pair, new)
        return list(map(ord, text))

    def to_data(self) -> dict[str, Any]:
        return super().to_data() | {"merges": [list(map(ord, pair)) for pair in self.merges]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        pieces = Tokenizer.from_data(data).pieces[SPECIALS:]
        return cls(pieces, [chr(left) + chr(right) for left, right in data["merges"]])


class BitBPE(CipherBPE):
    """A piece is a run of the characters 0 and 1, and may begin and end inside a byte."""

    kind = "bpe of bits"

    @staticmethod
    def units(byte: int) -> list[bytes]:
        return single_bytes(f"{byte:08b}".encode())

    @property
    def widths(self) -> list[float]:
        return [1.0] * SPECIALS + [len(piece) / 8 for piece in self.pieces[SPECIALS:]]

    def decode(self, ids: Iterable[int]) -> bytes:
        bits = super().decode(ids)
        return int(bits or b"0", 2).to_bytes(len(bits) // 8)
