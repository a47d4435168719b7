"""Moses n-best lists: `id ||| text ||| features ||| score`, with ids counted from 0."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from cipherseq.data.reader import read_lines
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import check_line

SEPARATOR = "|||"
OWN_FEATURES = "logprob="
# Fields that other toolkits may add. Moses puts segments and alignments after the score, and Marian puts alignments,
# hard or soft, and word scores before the features.
AFTER_THE_SCORE = re.compile(r"(?:\s*+\d+(?:[-=]\d+)++)*+\s*")
BEFORE_THE_FEATURES = re.compile(r"\s*WordScores=.*|(?:\s*+\d+-\d+)++\s*|(?:\s*+[\d.e-]++(?:,[\d.e-]++)++)++\s*")


@dataclass(frozen=True)
class Entry:
    id: int
    text: str
    features: str
    score: float

    def __str__(self) -> str:
        return f"{self.id} ||| {self.text} ||| {self.features} ||| {self.score:.6f}"


def parse_entry(line: str, where: str) -> Entry:
    """The id is read from the left and the rest from the right, so the text may itself contain the separator."""
    number, _, rest = line.partition(SEPARATOR)
    while SEPARATOR in rest and AFTER_THE_SCORE.fullmatch(rest.rpartition(SEPARATOR)[2]):
        rest = rest.rpartition(SEPARATOR)[0]
    fields = rest.rsplit(SEPARATOR, 2)
    require(
        len(fields) == 3 and re.fullmatch(r"\s*[0-9]{1,15}\s*", number),
        f"{where}: expected 'id ||| text ||| features ||| score', with a whole number as id.",
    )
    text, features, written = fields[0], fields[1].strip(), fields[2].strip()
    try:
        score = float(written)
    except ValueError:
        score = math.nan
    require(math.isfinite(score), f"{where}: the score {written!r} is not a finite number.")
    if features.startswith(OWN_FEATURES):  # a byte model's spaces are part of its output
        text = text.removeprefix(" ").removesuffix(" ")
    else:
        while SEPARATOR in text and BEFORE_THE_FEATURES.fullmatch(text.rpartition(SEPARATOR)[2]):
            text = text.rpartition(SEPARATOR)[0]
        text = text.removeprefix(" ").rstrip(" ")  # Moses writes a space after every word
    check_line(text.encode(), where)
    return Entry(int(number), text, features, score)


def read_nbest(path: Path, sources: int) -> list[list[Entry]]:
    """The entries for each of `sources` lines. Every line must have at least one."""
    lists: list[list[Entry]] = [[] for _ in range(sources)]
    for number, line in enumerate(read_lines(path, allow_nul=True), start=1):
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
