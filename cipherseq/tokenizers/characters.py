"""Whole characters, for words and short lines in any script."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import regex

from cipherseq.markers import SPECIALS, UNK
from cipherseq.tokenizers.base import Tokenizer

# What qualifies a sound without being one: accents, length marks, and the digit of a stress or a tone.
QUALIFIER = regex.compile(r"[\u0300-\u036f\p{Lm}\p{Sk}]|(?<=\p{L})\d")
SYMBOL = regex.compile(r" [^ ]*")
LONGEST_SYMBOLS = 1.75  # letters, on average. Words have over 3


def are_spaced(lines: Sequence[str]) -> bool:
    """Whether they are single symbols with spaces between them, as the sounds in `t͡ʃ aː o` or `CH AW1` are."""
    lengths = [len(symbol) for line in lines for symbol in QUALIFIER.sub("", line).split(" ")]
    return len(lengths) >= 2 * len(lines) and sum(lengths) <= LONGEST_SYMBOLS * len(lengths)


class CharacterTokenizer(Tokenizer):
    """In `spaced` text, a symbol is one token with the space before it, and one that training lacks is spelt out."""

    kind = "characters"

    def __init__(self, pieces: Sequence[bytes], spaced: bool = False) -> None:
        super().__init__(pieces)
        self.spaced = spaced

    @staticmethod
    def text_of(line: bytes) -> str:
        return line.decode(errors="surrogateescape")

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        texts = list(map(cls.text_of, lines))
        counts = Counter("".join(texts))
        if spaced := are_spaced(texts):
            counts.update(symbol for text in texts for symbol in SYMBOL.findall(f" {text}"))
        kept = counts.most_common(size and size - SPECIALS)
        return cls([piece.encode(errors="surrogateescape") for piece, _ in kept], spaced)

    def encode(self, line: bytes) -> list[int]:
        def id_of(piece: str) -> int:
            return self.ids.get(piece.encode(errors="surrogateescape"), UNK)

        text, ids = self.text_of(line), list[int]()
        for symbol in SYMBOL.findall(f" {text}") if self.spaced and text else text:
            ids += [whole] if (whole := id_of(symbol)) != UNK else map(id_of, symbol)
        return ids

    def decode(self, ids: Iterable[int]) -> bytes:
        return super().decode(ids).removeprefix(b" " * self.spaced)

    def to_data(self) -> dict[str, Any]:
        return super().to_data() | {"spaced": self.spaced}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(super().from_data(data).pieces[SPECIALS:], data["spaced"])


class DecomposedTokenizer(CharacterTokenizer):
    """For a source. An accent is apart from its letter and a Hangul syllable is its letters, so few are ever new."""

    kind = "decomposed"

    @staticmethod
    def text_of(line: bytes) -> str:
        return unicodedata.normalize("NFD", line.decode(errors="surrogateescape"))
