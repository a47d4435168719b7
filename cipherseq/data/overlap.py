"""Which test lines training has seen: as pairs, or in running text as stretches."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from cipherseq.data.corpus import Pair, fingerprint_of
from cipherseq.data.store import blocks_of, remembered

# Training text is sampled at every STRIDE bytes, which finds each shared stretch of WINDOW + STRIDE bytes.
WINDOW, STRIDE = 32, 16
SEEN_SHARE = 0.2  # of a passage; fresh prose has set phrases too, but fewer
MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)


def bare(pair: Pair, is_text: bool, length: int | None = None) -> Pair:
    """What is compared of a pair that is cut to `length`. A cipher's trailing spaces stand where its target's do."""
    source, target = pair[0][:length], pair[1][:length]
    if is_text:
        return source.strip(), target.strip()
    return source[: len(target.rstrip())] if len(source) == len(target) else source, target.strip()


def pairs_seen(
    pairs: Sequence[Pair], train: Sequence[Pair], is_text: bool, length: int | None = None, first_side: int = 0
) -> list[int]:
    """The places of those that occur in `train`, if all are cut to `length`. `first_side` 1 compares targets alone."""

    def compared(pair: Pair) -> tuple[bytes, ...]:
        return bare(pair, is_text, length)[first_side:]

    def places() -> list[int]:
        seen = set(map(compared, pairs)).intersection(map(compared, train))
        return [place for place, pair in enumerate(pairs) if compared(pair) in seen]

    key = "pairs seen", fingerprint_of([pairs]), is_text, length, first_side
    return remembered(train, key, places) if pairs else []


def flowing(text: bytes) -> bytes:
    """The same words are the same text, however they are wrapped or indented."""
    return b" ".join(text.split())


def windows_of(text: bytes, stride: int) -> np.ndarray:
    """A hash of the WINDOW bytes at every `stride`-th place."""
    count = max(0, (len(text) - WINDOW) // stride + 1)
    return np.ndarray((count, len(MIXERS)), "<u8", text, strides=(stride, 8)) @ MIXERS


def texts_seen(pairs: Sequence[Pair], train: Sequence[Pair]) -> list[int]:
    """The places of the targets of which `train` holds SEEN_SHARE or more, wherever either was cut into passages."""

    def places() -> list[int]:
        texts = [flowing(target) for _, target in pairs]
        short = {text for text in texts if len(text) < WINDOW + STRIDE}  # so they are compared with whole lines
        whole = b"\n".join(texts).ljust(WINDOW, b"\n")
        wanted, kinds = np.unique(windows_of(whole, 1), return_inverse=True)
        found, lines = np.zeros(len(wanted), bool), set()
        for block in blocks_of(target for _, target in train):
            text = b"\n".join(block)
            windows = np.sort(windows_of(flowing(text), STRIDE))
            nearest = np.searchsorted(wanted[:-1], windows)
            found[nearest[wanted[nearest] == windows]] = True
            lines |= short.intersection(map(flowing, [*block, *text.split(b"\n")] if short else []))
        covered = np.convolve(found[kinds], np.ones(WINDOW, bool))
        starts = accumulate((len(text) + 1 for text in texts), initial=0)
        return [
            place
            for place, (text, start) in enumerate(zip(texts, starts, strict=False))
            if text and (text in lines or covered[start : start + len(text)].mean() >= SEEN_SHARE)
        ]

    return remembered(train, ("texts seen", fingerprint_of([pairs])), places) if pairs else []
