"""Counts what was unusual in the lines that a model has been given, and says it in sentences."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cipherseq.limits import RAISE_THE_LIMIT

MESSAGES = {
    "unknown": "source {symbols} {are} not in the vocabulary, and {were} read as UNK.",
    "unscored": "{symbols} of the scored pairs {are} not in the vocabulary, and {were} scored as UNK.",
    "cut": "{outputs} reached the length limit and {are} cut. " + RAISE_THE_LIMIT,
    "long": "{lines} {are} longer than the {cut_at} bytes that this model was trained on. It may leave out parts.",
    "wrong_length": "{outputs} {end} early or late: this model was trained on targets as long as their sources.",
    "unfamiliar": "{lines} {are} unlike anything that this model was trained on, so the output cannot be trusted. "
    "The cause may be another key, or characters that training did not have, such as digits or punctuation.",
    "unlikely": "{outputs} {are} far less likely than those on validation, and may be wrong. The source may be of a "
    "kind that training did not have.",
    "unkeyed": "{outputs} {are} not the source under one key of a length seen in training, so there are errors. "
    "The model was unsure of the key, or the key is longer.",
    "garbled": "{outputs} {hold} characters that the training text did not, and may be wrong. The key may be longer "
    "than any in training, the line too short, or the text of another kind.",
    "doubtful": "{outputs} {are} likely to be wrong. The key may not be one that this model can read, the line too "
    "short, or the text of another kind.",
}
MARKED = "{lines} {hold} what this model cannot read, which is written as U+FFFD. {option} gives its guess instead."
SINGULAR = {"symbols": "symbol", "lines": "line", "outputs": "output"}
SINGULAR |= {"are": "is", "were": "was", "end": "ends", "hold": "holds"}


def counted(count: int, message: str, **values: object) -> str:
    words = SINGULAR if count == 1 else {plural: plural for plural in SINGULAR}
    return f"{count:,} {message.format(**words, **values)}"


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    first_lines: dict[str, int] = field(default_factory=dict)
    lines: int = 0  # decoded so far

    def add_line(self, kinds: dict[str, bool]) -> None:
        """Which of the kinds apply to one further line."""
        self.lines += 1
        for kind in filter(kinds.get, kinds):
            self.counts[kind] += 1
            self.first_lines.setdefault(kind, self.lines)

    def extend(self, later: "Tally") -> None:
        self.first_lines = {kind: self.lines + line for kind, line in later.first_lines.items()} | self.first_lines
        self.counts += later.counts
        self.lines += later.lines

    def notice(self, kind: str, cut_at: int | None = None) -> str:
        where = f" The first is line {self.first_lines[kind]}." if kind in self.first_lines else ""
        return counted(self.counts[kind], MESSAGES[kind], cut_at=cut_at) + where

    def notices(self, cut_at: int | None, kinds: Iterable[str] = MESSAGES) -> list[str]:
        return [self.notice(kind, cut_at) for kind in kinds if self.counts[kind]]
