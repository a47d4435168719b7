"""The report as data, apart from any output format. Every string in it is plain text."""

from dataclasses import dataclass

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Number:
    """A mean, and its spread if there is one. CSV gets both in full."""

    mean: float
    spread: float | None
    style: str

    def __str__(self) -> str:
        shown = format(self.mean, self.style)
        return shown if self.spread is None else f"{shown} ± {self.spread:{self.style}}"


Cell = str | Number


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure
    shown: bool = True  # or else it is only saved


@dataclass(frozen=True)
class Sample:
    label: str
    prediction: str
    spans: list[tuple[str, str]]  # (same, missing or wrong; the text)


Block = Heading | Paragraph | Bullets | Table | Plot | Sample
