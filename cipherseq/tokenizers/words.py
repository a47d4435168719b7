"""The most frequent words, with UNK for the rest."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import regex

from cipherseq.markers import SPECIALS, UNK
from cipherseq.tokenizers.base import REPLACEMENT, Tokenizer

# A word or a punctuation mark keeps the space before it, so the output needs no detokeniser.
WORD = re.compile(r" ?\w+| ?[^\w\s]|\s")
# Python's \w leaves out combining marks, which are the vowels of many scripts.
WORD_WITH_MARKS = regex.compile(r" ?[\w\p{N}]+| ?[^\w\s]|\s")
COMBINING_MARK = regex.compile(r"[\p{M}\u200c\u200d]")


def split_words(line: bytes, keep_marks: bool = True) -> list[bytes]:
    # The added space makes a word at the start of a line the same token as elsewhere.
    text = " " + line.decode(errors="surrogateescape") if line else ""
    found = WORD_WITH_MARKS.findall(text) if keep_marks else WORD.findall(text)
    return [word.encode(errors="surrogateescape") for word in found]


class WordTokenizer(Tokenizer):
    kind = "words"

    def __init__(self, pieces: Sequence[bytes], keep_marks: bool = False) -> None:
        """A vocabulary of version 0.1 splits at combining marks, and so does one whose text had none."""
        super().__init__(pieces)
        self.keep_marks = keep_marks

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        lines = list(lines)
        keep_marks = any(COMBINING_MARK.search(line.decode(errors="replace")) for line in lines)
        counts = Counter(word for line in lines for word in split_words(line, keep_marks))
        return cls([word for word, _ in counts.most_common(size and size - SPECIALS)], keep_marks)

    def to_data(self) -> dict[str, Any]:
        return super().to_data() | ({"keep_marks": True} if self.keep_marks else {})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(super().from_data(data).pieces[SPECIALS:], data.get("keep_marks", False))

    def encode(self, line: bytes) -> list[int]:
        return [self.ids.get(word, UNK) for word in split_words(line, self.keep_marks)]

    def decode(self, ids: Iterable[int]) -> bytes:
        words = (b" " + REPLACEMENT if token == UNK else self.pieces[token] for token in ids)
        return b"".join(words).removeprefix(b" ")
