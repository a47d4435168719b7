"""Cutting lines into pieces of a fixed number of bytes, for models that read only short ones."""

from collections.abc import Sequence

from cipherseq.data.corpus import Pair


def pieces_of(line: bytes, length: int | None) -> list[bytes]:
    """A cut may fall inside a UTF-8 character: pieces are stitched as bytes, before they are decoded."""
    if length is None or not line:
        return [line]
    return [line[start : start + length] for start in range(0, len(line), length)]


def paired_pieces(pair: Pair, length: int | None) -> list[Pair]:
    """Both sides cut at the same offsets. The last piece takes whatever is left of the target."""
    sources, target = pieces_of(pair[0], length), pair[1]
    offsets = [index * (length or 0) for index in range(len(sources))]
    return [
        (source, target[start:stop]) for source, start, stop in zip(sources, offsets, [*offsets[1:], None], strict=True)
    ]


def all_pieces(pairs: Sequence[Pair], length: int | None) -> list[Pair]:
    return [piece for pair in pairs for piece in paired_pieces(pair, length)]
