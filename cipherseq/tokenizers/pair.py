"""The two tokenizers of a model, and the markers that frame a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from cipherseq.errors import require
from cipherseq.markers import BOS, EOS, SPECIALS
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bpe import BPETokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.words import WordTokenizer

KINDS: dict[str, type[Tokenizer]] = {cls.kind: cls for cls in (ByteTokenizer, BPETokenizer, WordTokenizer)}


@dataclass(frozen=True)
class TokenizerPair:
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def fit(
        cls,
        pairs: Sequence[tuple[bytes, bytes]],
        kind: str,
        source_size: int | None = None,
        target_size: int | None = None,
        shared: bool = False,
    ) -> Self:
        """A side without a size reads bytes. `shared` fits one vocabulary of `target_size` to both sides."""
        require(kind in KINDS, f"tokenizer.kind must be one of {', '.join(KINDS)}, not {kind!r}.")

        def fit_side(lines: list[bytes], size: int | None) -> Tokenizer:
            require(size is None or size > SPECIALS, f"A vocabulary needs more than {SPECIALS} ids, not {size}.")
            return ByteTokenizer.fit() if size is None else KINDS[kind].fit(lines, size)

        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
        if shared:
            joint = fit_side(sources + targets, target_size)
            return cls(joint, joint)
        return cls(fit_side(sources, source_size), fit_side(targets, target_size))

    def source_ids(self, line: bytes, opening: int = BOS) -> list[int]:
        return [opening, *self.source.encode(line), EOS]

    def target_ids(self, line: bytes) -> list[int]:
        return [BOS, *self.target.encode(line), EOS]

    def to_data(self) -> dict[str, Any]:
        return {"source": self.source.to_data(), "target": self.target.to_data()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(*(KINDS[data[side]["kind"]].from_data(data[side]) for side in ("source", "target")))
