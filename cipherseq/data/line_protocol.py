"""How a model expects its lines. It is stored with the weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LineProtocol:
    source_format: str = "text"  # bits, hex, base64 or text
    piece_length: int | None = None  # lines are decoded in pieces of this many bytes, and stitched
    cut_at: int | None = None  # both sides were cut to this many bytes, in training and in scoring
    length_ratio: float = 2.0  # output tokens allowed for each source byte
    aligned: bool = False  # every training target was as long as its source
    longest_key: int | None = None  # every training line had a random key of its own, of up to this many bytes

    @property
    def longest_seen(self) -> int | None:
        """In training, if lines were cut."""
        return min(filter(None, (self.piece_length, self.cut_at)), default=None)

    @property
    def reads_a_cipher(self) -> bool:
        return self.source_format != "text"
