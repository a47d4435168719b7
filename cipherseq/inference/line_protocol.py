"""How a model expects its lines. It is stored with the weights."""

from cipherseq.config.values import Checked, CountOrNull, Positive, WholeOrNull


class LineProtocol(Checked):
    source_format: str  # bits, hex, base64 or text
    piece_length: CountOrNull = None  # lines are decoded in pieces of this many bytes, and stitched
    cut_at: CountOrNull = None  # both sides were cut to this many bytes, in training and in scoring
    length_ratio: Positive  # output tokens allowed for each source byte
    aligned: bool  # every training target was as long as its source
    longest_key: CountOrNull = None  # every training line had a random key of its own, of up to this many bytes
    longest_source: WholeOrNull = None  # in training, if the pairs were not aligned

    @property
    def longest_seen(self) -> int | None:
        """In training, if lines were cut or were not aligned."""
        return min(filter(None, (self.piece_length, self.cut_at, self.longest_source)), default=None)

    @property
    def reads_a_cipher(self) -> bool:
        return self.source_format != "text"
