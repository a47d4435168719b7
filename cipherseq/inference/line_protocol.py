"""How a model expects its lines. It is stored with the weights."""

import math

from pydantic import Field

from cipherseq.data.corpus import Cut, paired_pieces
from cipherseq.data.language import running_pieces
from cipherseq.data.samplers import count_characters
from cipherseq.markers import EOS, SPECIALS
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.values import Checked, Count, CountOrNull, Positive, WholeOrNull

SPARE_STEPS = 10


class LineProtocol(Checked):
    source_format: str  # bits, hex, base64 or text
    piece_length: CountOrNull = None  # lines are decoded in pieces of this many bytes, and stitched
    cut_at: CountOrNull = None  # both sides were cut to this many bytes, in training and in scoring
    length_ratio: Positive  # output tokens allowed for each source byte
    longer_limits: dict[str, Count] = Field(default_factory=dict)  # by source length, where a training pair needed more
    aligned: bool  # every training target was as long as its source
    longest_key: CountOrNull = None  # every training line had a random key of its own, of up to this many bytes
    longest_source: WholeOrNull = None  # in training, if the pairs were not aligned
    running_text: bool = False  # it is a language model
    several_lines: bool = False  # a passage of that text goes on after a line break
    scored: str | None = None  # the symbols of a target that count, if only some do

    @property
    def decodes(self) -> bool:
        """False if the model has never learnt to write a whole target, with its end."""
        return not (self.running_text or self.scored)

    @property
    def cut(self) -> Cut:
        return running_pieces if self.running_text else paired_pieces

    def limit(self, source_length: int) -> int:
        """The most tokens of output."""
        usual = math.ceil(self.length_ratio * (source_length + SPARE_STEPS))
        return max(usual, self.longer_limits.get(str(source_length), 0))

    def unscored(self, tokenizer: Tokenizer) -> frozenset[int]:
        """The target ids that the model reads, and is not asked to predict."""
        if self.scored:
            return frozenset({EOS, *range(SPECIALS, len(tokenizer))}.difference(tokenizer.encode(self.scored.encode())))
        return frozenset([EOS] if self.running_text else [])

    def scored_characters(self, target: bytes) -> int:
        return sum(map(self.scored.encode().__contains__, target)) if self.scored else count_characters(target)

    @property
    def longest_seen(self) -> int | None:
        """In training, if lines were cut or were not aligned."""
        return min(filter(None, (self.piece_length, self.cut_at, self.longest_source)), default=None)

    @property
    def reads_a_cipher(self) -> bool:
        return self.source_format != "text"
