"""Moses n-best lists: `id ||| text ||| features ||| score`, with ids counted from 0."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from cipherseq.data.reader import read_lines
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import check_line

# The id is read from the left and the rest from the right, so the text may itself contain the separator.
# Moses can append word alignments as a fifth field.
ENTRY = re.compile(
    r"\s*(?P<id>[0-9]{1,15})\s*\|\|\| ?(?P<text>.*) ?\|\|\|(?P<features>[^|]*)\|\|\|(?P<score>[^|]*)",
    re.DOTALL,
)
ALIGNMENTS = re.compile(r"\|\|\|(?:\s*\d+-\d+)+\s*$")


@dataclass(frozen=True)
class Entry:
    id: int
    text: str
    features: str
    score: float

    def __str__(self) -> str:
        return f"{self.id} ||| {self.text} ||| {self.features} ||| {self.score:.6f}"


def parse_entry(line: str, where: str) -> Entry:
    match = ENTRY.fullmatch(ALIGNMENTS.sub("", line))
    if match is None:
        raise CipherseqError(f"{where}: expected 'id ||| text ||| features ||| score', with a whole number as id.")
    try:
        score = float(match["score"])
    except ValueError:
        score = math.nan
    require(math.isfinite(score), f"{where}: the score {match['score'].strip()!r} is not a finite number.")
    text = match["text"].removesuffix(" ")
    check_line(text.encode(), where)
    return Entry(int(match["id"]), text, match["features"].strip(), score)


def read_nbest(path: Path, sources: int) -> list[list[Entry]]:
    """The entries for each of `sources` lines. Every line must have at least one."""
    lists: list[list[Entry]] = [[] for _ in range(sources)]
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            entry = parse_entry(line, f"{path}, line {number}")
            if entry.id >= sources and not entry.text:
                continue  # what predict wrote for a blank line at the end of the source
            require(
                entry.id < sources,
                f"{path}, line {number}: id {entry.id}, but the source has {sources:,} lines. Ids count from 0.",
            )
            lists[entry.id].append(entry)
    require(any(lists), f"{path} is empty.")
    missing = [index for index, entries in enumerate(lists) if not entries]
    if missing:
        raise CipherseqError(f"{path} has no entry for {len(missing):,} source lines, the first with id {missing[0]}.")
    return lists
