"""Running text, for a language model. A passage ends with a line break, and a piece's source is the byte before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cipherseq.data.corpus import Corpus, Pair, pieces_of
from cipherseq.data.store import derived

PASSAGE_BYTES = 500


def passages(lines: Sequence[bytes]) -> Iterator[slice]:
    """Runs of whole lines, so that verse, dialogue and wrapped prose keep their context and their blank lines."""
    start = size = 0
    for stop, line in enumerate(lines, start=1):
        size += len(line) + 1
        if size >= PASSAGE_BYTES or stop == len(lines):
            yield slice(start, stop)
            start, size = stop, 0


def without_sources(pairs: Sequence[Pair]) -> list[Pair]:
    return [(b"", text + b"\n") for _, text in pairs if text.strip()]


def running_text_of(corpus: Corpus) -> Corpus:
    return replace(
        corpus,
        source_format="text",
        train=derived(corpus.train, "running text", without_sources, "Taking the plain text"),
        validation=without_sources(corpus.validation),
        test=without_sources(corpus.test),
        test_sets={name: without_sources(pairs) for name, pairs in corpus.test_sets.items()},
        misaligned="running text has no source",
        floor=None,
    )


def running_pieces(pair: Pair, length: int | None) -> list[Pair]:
    """The first piece has no byte before it, which tells the model that a passage begins."""
    pieces = pieces_of(pair[1], length)
    return [(before[-1:], piece) for before, piece in zip([b"", *pieces], pieces, strict=False)]
