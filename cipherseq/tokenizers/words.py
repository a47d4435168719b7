"""The most frequent words, with UNK for the rest."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Self

from cipherseq.protocol import SPECIALS, UNK
from cipherseq.tokenizers.base import REPLACEMENT, Tokenizer

# A word or a mark keeps the space before it, so the output needs no detokeniser.
WORD = re.compile(r" ?\w+| ?[^\w\s]|\s")


def split_words(line: bytes) -> list[bytes]:
    # The added space makes a word at the start of a line the same token as elsewhere.
    text = " " + line.decode(errors="surrogateescape") if line else ""
    return [word.encode(errors="surrogateescape") for word in WORD.findall(text)]


class WordTokenizer(Tokenizer):
    kind = "words"

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        counts = Counter(word for line in lines for word in split_words(line))
        return cls([word for word, _ in counts.most_common(size and size - SPECIALS)])

    def encode(self, line: bytes) -> list[int]:
        return [self.ids.get(word, UNK) for word in split_words(line)]

    def decode(self, ids: Iterable[int]) -> bytes:
        words = (b" " + REPLACEMENT if token == UNK else self.pieces[token] for token in ids)
        return b"".join(words).removeprefix(b" ")
