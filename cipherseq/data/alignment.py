"""Whether aligned pairs follow a simple rule: one target byte for each source byte at each offset."""

from collections.abc import Sequence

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
