"""Splits of our own that keep all copies of a pair, or of a stretch of running text, on one side.

Only the pairs or passages that hold something new are drawn, and each copy follows its first occurrence. So where
nothing repeats, the split is the plain draw.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from itertools import chain, groupby

import numpy as np

from cipherseq.data.corpus import Draw, Pair, without
from cipherseq.data.store import PAIRS, MappedRows, as_block, blocks_of, make_once, remembered, write_blocks
from cipherseq.markers import DOCUMENT_END

Splits = tuple[Sequence[Pair], list[Pair], list[Pair]]
TRAIN, VALIDATION, TEST = range(3)
STRETCH_BYTES = 50  # what is shorter, such as a speaker's name, recurs in any text
BASE = 0x9E3779B97F4A7C15  # of a rolling hash
ADVICE = " To hold out copies of what is trained on, which flatters the scores, set data.keep_repeats=true."


def first_places(hashes: np.ndarray) -> np.ndarray:
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[kinds]


def drawn_sides(owners: np.ndarray, draw: Draw, what: str) -> np.ndarray:
    """The split of each item, from the place of the pair or passage in which it first occurs."""
    distinct = np.flatnonzero(np.bincount(owners))
    validation, test = draw.places(len(distinct), f"distinct {what}", ADVICE)
    sides = np.full(distinct[-1] + 1, TRAIN, np.int8)
    sides[distinct[validation]], sides[distinct[test]] = VALIDATION, TEST
    return sides[owners]


def split_distinct_pairs(pairs: Sequence[Pair], draw: Draw, compared: Callable[[Pair], Pair], key: object) -> Splits:
    """The `key` must hold all that `compared` depends on."""

    def places() -> list[list[int]]:
        hashes = np.fromiter(map(hash, map(compared, pairs)), np.int64, len(pairs))
        sides = drawn_sides(first_places(hashes), draw, "lines")
        return [np.flatnonzero(sides == side).tolist() for side in (VALIDATION, TEST)]

    validation, test = remembered(pairs, ("distinct pairs", astuple(draw), key), places)
    return without(pairs, validation + test), [pairs[place] for place in validation], [pairs[place] for place in test]


def originals(hashes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each line, the first of which it is a copy, within a run of lines that has STRETCH_BYTES. Or else itself."""
    lines, before = np.arange(len(hashes)), np.append(0, sizes.cumsum())
    stops = np.searchsorted(before, before[:-1] + STRETCH_BYTES)  # of the shortest such run from each line
    starts = lines[stops <= len(lines)]
    powers, inverses = (np.full(len(lines), factor, np.uint64).cumprod() for factor in (BASE, pow(BASE, -1, 2**64)))
    sums = np.append(np.uint64(0), (hashes.view(np.uint64) * powers).cumsum())
    firsts = lines.copy()
    firsts[starts] = first_places((sums[stops[starts]] - sums[starts]) * inverses[starts])
    latest = np.maximum.accumulate(np.where(firsts < lines, lines, 0))  # the start of the last repeated run so far
    found = np.where(stops[latest] > lines, firsts[latest] + lines - latest, lines)
    while (found != found[found]).any():  # a copy of a copy
        found = found[found]
    return found


def words_of(line: bytes) -> bytes:
    return line.removesuffix(DOCUMENT_END).strip()


def hashed_lines(text: bytes) -> Iterator[tuple[int, int]]:
    """The hash and the size of each that is not blank. A document of one line counts as a stretch, however short."""
    least = STRETCH_BYTES if text.endswith(DOCUMENT_END) and b"\n" not in text else 0
    return ((hash(words), max(len(words), least)) for words in map(words_of, text.split(b"\n")) if words)


def sides_of_lines(passages: Sequence[Pair], draw: Draw) -> list[tuple[int, list[int]]]:
    """For each passage that is not wholly for training: its place, and the split of each line that is not blank."""
    lines = ((place, *line) for place, (_, text) in enumerate(passages) for line in hashed_lines(text))
    table = np.fromiter(lines, [("place", np.int64), ("hash", np.int64), ("size", np.int32)])
    places = table["place"].copy()
    sides = drawn_sides(places[originals(table["hash"], table["size"])], draw, "passages")
    touched = np.unique(places[sides != TRAIN])
    bounds = zip(touched.tolist(), np.searchsorted(places, touched), np.searchsorted(places, touched + 1), strict=True)
    return [(place, sides[start:stop].tolist()) for place, start, stop in bounds]


def parts_of(text: bytes, sides: list[int]) -> Iterator[tuple[int, Pair]]:
    """A passage, cut wherever its lines change sides. A blank line stays with the line above it."""
    rest, side = iter(sides), sides[0]
    marked = [(side := next(rest) if words_of(line) else side, line) for line in io.BytesIO(text)]
    for side, lines in groupby(marked, key=lambda one: one[0]):
        yield side, (b"", b"".join(line for _, line in lines))


def split_distinct_text(passages: Sequence[Pair], draw: Draw) -> Splits:
    key = "distinct text", astuple(draw)
    touched = remembered(passages, key, lambda: sides_of_lines(passages, draw))
    parts: list[list[Pair]] = [[], [], []]
    for place, sides in touched:
        for side, part in parts_of(passages[place][1], sides):
            parts[side].append(part)
    whole = without(passages, [place for place, _ in touched])
    return followed_by(whole, parts[TRAIN], key) if parts[TRAIN] else whole, parts[VALIDATION], parts[TEST]


def followed_by(pairs: Sequence[Pair], more: list[Pair], key: object) -> Sequence[Pair]:
    if not isinstance(pairs, MappedRows):
        return [*pairs, *more]
    path = pairs.beside(key, ".arrow")
    added = (as_block(block, PAIRS) for block in blocks_of(more))
    make_once(path, lambda: write_blocks(path, PAIRS, chain(pairs.blocks("Keeping repeated text on one side"), added)))
    return MappedRows(path)
