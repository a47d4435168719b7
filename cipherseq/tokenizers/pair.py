"""The two tokenizers of a model, and the markers that frame a line."""

import inspect
import sys
from dataclasses import dataclass
from typing import Any, Self

from cipherseq.edits import described, edits
from cipherseq.markers import BOS, EOS
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bpe import BPETokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.characters import CharacterTokenizer, DecomposedTokenizer
from cipherseq.tokenizers.cipher_bpe import BitBPE, CipherBPE
from cipherseq.tokenizers.words import WordTokenizer

KINDS = {
    cls.kind: cls
    for cls in (ByteTokenizer, BPETokenizer, WordTokenizer, CipherBPE, BitBPE, CharacterTokenizer, DecomposedTokenizer)
}
OWN = "own"  # the kind of a user's class. Only the config says which class that is


def stored(tokenizer: Tokenizer) -> dict[str, Any]:
    return tokenizer.to_data() | ({} if type(tokenizer) in KINDS.values() else {"kind": OWN})


@dataclass(frozen=True)
class TokenizerPair:
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def of_bytes(cls) -> Self:
        return cls(ByteTokenizer.fit(), ByteTokenizer.fit())

    def source_ids(self, line: bytes, opening: int = BOS) -> list[int]:
        return [opening, *self.source.encode(line), EOS]

    def target_ids(self, line: bytes) -> list[int]:
        return [BOS, *self.target.encode(line), EOS]

    def to_data(self) -> dict[str, Any]:
        return {"source": stored(self.source), "target": stored(self.target)}

    def identity(self) -> list[Any]:
        """For the key of a cache: all that the ids of a line depend on, the code included."""
        kinds = (type(self.source), type(self.target))
        own = [sys.modules[kind.__module__] for kind in kinds if kind not in KINDS.values()]
        code = [inspect.getsource(module) for module in own if module.__name__ != "__main__"]
        return [self.to_data(), edits(("tokenizers/",)), code, described(kinds, set())]

    @classmethod
    def from_data(cls, data: dict[str, Any], own: type[Tokenizer] | None = None) -> Self:
        kinds = KINDS | ({OWN: own} if own else {})
        return cls(*(kinds[data[side]["kind"]].from_data(data[side]) for side in ("source", "target")))
