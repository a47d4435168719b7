"""How the two sides of aligned pairs relate: by one rule for each offset, or at least by nearby bytes."""

from collections.abc import Iterator, Sequence

import numpy as np

from cipherseq.data.corpus import Pair

STRAY_SHARE = 0.01  # up to this share of the pairs, or one pair, may break the rule by mistake


def laid_end_to_end(pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offset, the source byte and the target byte at every place of these pairs."""
    offsets = np.concatenate([np.arange(len(source), dtype=np.int32) for source, _ in pairs])
    sources, targets = (np.frombuffer(b"".join(side), np.uint8) for side in zip(*pairs, strict=True))
    return offsets, sources, targets


def stray_pairs(pairs: Sequence[Pair]) -> set[Pair] | None:
    """The pairs that differ from the majority somewhere. None if they are so many that there is no rule."""
    offsets, sources, targets = laid_end_to_end(pairs)
    cells = offsets << 8 | sources
    usual = np.zeros(cells.max() + 1, np.uint8)
    usual[cells] = targets
    disputed = np.isin(cells, cells[usual[cells] != targets])
    readings, votes = np.unique(cells[disputed].astype(np.int64) << 8 | targets[disputed], return_counts=True)
    readings = readings[votes.argsort(kind="stable")]
    usual[readings >> 8] = readings & 255  # the most frequent is written last
    starts = np.flatnonzero(offsets == 0)
    lines = np.unique(np.searchsorted(starts, np.flatnonzero(usual[cells] != targets), side="right") - 1)
    return {pairs[line] for line in lines} if len(lines) <= max(1, STRAY_SHARE * len(pairs)) else None


SAMPLE_PAIRS, SAMPLE_BYTES = 1_000, 128
REACH = 8  # bytes to each side
FEWEST_MATCHES = 100
WEAK, STRONG = 0.15, 0.5


def matches(values: np.ndarray) -> int:
    """How many ordered pairs of places hold the same value."""
    counts = np.unique(values, return_counts=True)[1]
    return int((counts * (counts - 1)).sum())


def evidence(pairs: Sequence[Pair]) -> Iterator[float]:
    """For each clue, how often two places with the same clue have the same target byte: 0 by chance, 1 always."""
    offsets, sources, targets = (values.astype(np.int64) for values in laid_end_to_end(pairs))
    chance = matches(targets) / max(1, len(targets) * (len(targets) - 1))
    nearby = (np.roll(sources, shift) for shift in range(-REACH, REACH + 1))
    for clue in (offsets << 8 | sources, np.roll(sources, 1) << 8 | sources, *nearby):
        if chance < 1 and (alike := matches(clue)) >= FEWEST_MATCHES:
            yield (matches(clue << 8 | targets) / alike - chance) / (1 - chance)


def is_local(pairs: Sequence[Pair], least: float = WEAK) -> bool | None:
    """Of pairs of equal length. None if they are too few to tell."""
    sample = [(source[:SAMPLE_BYTES], target[:SAMPLE_BYTES]) for source, target in pairs]
    found = None
    for strength in evidence(sample):
        if found := strength >= least:
            break
    return found


def evenly_spaced(pairs: Sequence[Pair]) -> list[Pair]:
    return [pairs[index] for index in range(0, len(pairs), max(1, len(pairs) // SAMPLE_PAIRS))]


def looks_unaligned(pairs: Sequence[Pair]) -> bool:
    return is_local(evenly_spaced(pairs)) is False


def looks_reversed(pairs: Sequence[Pair]) -> bool:
    sample = evenly_spaced(pairs)
    mirrors = [(source[::-1], target) for source, target in sample], [(s, t[::-1]) for s, t in sample]
    return not is_local(sample, STRONG) and any(is_local(mirror, STRONG) for mirror in mirrors)
