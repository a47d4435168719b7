"""A vocabulary of byte strings. Decoding is concatenation, so it restores a line exactly."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from cipherseq.markers import SPECIALS, UNK

REPLACEMENT = "\ufffd".encode()


class Tokenizer:
    kind = ""

    def __init__(self, pieces: Sequence[bytes]) -> None:
        self.pieces = [b""] * SPECIALS + list(pieces)
        self.pieces[UNK] = REPLACEMENT
        self.ids = {piece: SPECIALS + index for index, piece in enumerate(pieces)}

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def widths(self) -> Sequence[float]:
        """The bytes that each id covers. A special id counts as one."""
        return [1] * SPECIALS + [len(piece) for piece in self.pieces[SPECIALS:]]

    @classmethod
    def fit(cls, lines: Iterable[bytes], size: int | None) -> Self:
        """Learn a vocabulary of at most `size` ids, the special ones included."""
        raise NotImplementedError

    def encode(self, line: bytes) -> list[int]:
        """Ids without BOS or EOS. What the vocabulary lacks becomes UNK."""
        raise NotImplementedError

    def decode(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.pieces[token] for token in ids)

    def to_data(self) -> dict[str, Any]:
        """Plain data for JSON. Latin-1 maps bytes to characters one to one."""
        return {"kind": self.kind, "pieces": [piece.decode("latin-1") for piece in self.pieces[SPECIALS:]]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls([piece.encode("latin-1") for piece in data["pieces"]])
