"""How a model expects its lines, which is stored with the weights, and what it makes of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from cipherseq.data.formats import to_text
from cipherseq.values import Checked, Count, CountOrNull, Positive, WholeOrNull

SPARE_STEPS = 10
LENGTH_PENALTY = 1.0


class LineProtocol(Checked):
    source_format: str  # bits, hex, base64 or text
    piece_length: CountOrNull = None  # lines are decoded in pieces of this many bytes, and stitched
    cut_at: CountOrNull = None  # both sides were cut to this many bytes, in training and in scoring
    length_ratio: Positive  # output tokens allowed for each source byte
    longer_limits: dict[str, Count] = Field(default_factory=dict)  # by source length, where a training pair needed more
    aligned: bool  # every training target was as long as its source
    decodes: bool = True  # False if the model has never learnt to write a whole target, with its end
    longest_key: CountOrNull = None  # every training line had a random key of its own, of up to this many bytes
    longest_source: WholeOrNull = None  # in training, if the pairs were not aligned
    running_text: bool = False  # it is a language model
    several_lines: bool = False  # a passage of that text may go on after a line break
    documents: bool = False  # and that text marked where its documents end
    sentences: bool = True  # most targets have several words
    scored: str | None = None  # the symbols of a target that count, if only some do

    def limit(self, source_length: int) -> int:
        """The most tokens of output."""
        usual = math.ceil(self.length_ratio * (source_length + SPARE_STEPS))
        return max(usual, self.longer_limits.get(str(source_length), 0))

    @property
    def longest_seen(self) -> int | None:
        """In training, if lines were cut or were not aligned."""
        return min(filter(None, (self.piece_length, self.cut_at, self.longest_source)), default=None)

    @property
    def reads_a_cipher(self) -> bool:
        return self.source_format != "text"

    def unsuited(self, bleu_tokenizer: str) -> set[str]:
        """The metrics that say nothing about these lines. They are recorded, and a table for people leaves them out."""
        if self.reads_a_cipher:
            return set()
        of_words = {"rouge1", "rouge2", "rougeL"} | ({"bleu"} if bleu_tokenizer != "char" else set())
        return {"bit_accuracy"} | (set() if self.sentences else of_words)


@dataclass(frozen=True)
class Output:
    data: bytes = b""
    log_probability: float = 0.0
    steps: int = 0
    cut: bool = False  # decoding reached the length limit before EOS
    wrong_length: bool = False  # it should be as long as its source, and is not
    unreadable: Sequence[int] = ()  # the offsets that the model knows that it cannot read
    right: int = 0  # of a forced output's steps, those at which the model ranks its token first

    @property
    def text(self) -> str:
        """With U+FFFD for each byte that is unreadable."""
        return to_text(self.marked_with(b"\xff"))  # which is never valid UTF-8

    def marked_with(self, mark: bytes) -> bytes:
        if not self.unreadable:
            return self.data
        parts = [bytes([byte]) for byte in self.data]
        for offset in self.unreadable:
            parts[offset : offset + 1] = [mark]
        return b"".join(parts)

    def score(self, length_penalty: float = LENGTH_PENALTY) -> float:
        return self.log_probability / max(1, self.steps) ** length_penalty

    def __add__(self, other: "Output") -> "Output":
        total = self.log_probability + other.log_probability
        flags = self.cut or other.cut, self.wrong_length or other.wrong_length
        return Output(self.data + other.data, total, self.steps + other.steps, *flags, right=self.right + other.right)
