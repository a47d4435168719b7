"""One id for each byte value."""

from collections.abc import Iterable
from typing import Self

from cipherseq.markers import SPECIALS
from cipherseq.tokenizers.base import Tokenizer


class ByteTokenizer(Tokenizer):
    kind = "bytes"

    @classmethod
    def fit(cls, lines: Iterable[bytes] = (), size: int | None = None) -> Self:
        return cls([bytes([value]) for value in range(256)])

    def encode(self, line: bytes) -> list[int]:
        return [value + SPECIALS for value in line]
