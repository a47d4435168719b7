"""Flags that several commands have."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path

from cipherseq.errors import require
from cipherseq.limits import MAX_BEAM


def bounded(kind: type, least: float, most: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = kind(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"{text} is outside the limits of {least:,} to {most:,}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in its own errors
    return parse


def command(name: str, description: str | None) -> argparse.ArgumentParser:
    # No abbreviations: a flag added later would break the scripts that used one.
    typed = sys.argv[0] if sys.argv[0] == f"cipherseq {name}" else f"python -m cipherseq.{name}"
    return argparse.ArgumentParser(typed, description=description, allow_abbrev=False)


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="let a run import components from outside cipherseq")


def add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="a run folder, checkpoint or export; several form an ensemble",
    )
    add(
        "--source-format",
        default="auto",
        choices=("auto", "bits", "hex", "text"),
        help="how the source is written",
    )
    add(
        "--length-penalty",
        type=bounded(float, 0, 10),
        default=1.0,
        metavar="A",
        help="a score is the log-probability divided by length to this power (default 1)",
    )
    add("--device", default="cpu", help="cpu (default) or cuda")
    add_trust(parser)


def add_search(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--beam", type=bounded(int, 1, MAX_BEAM), metavar="N", help="beam size (default 1, which is greedy)")
    add(
        "--batch-size",
        type=bounded(int, 1),
        metavar="N",
        help="most lines decoded at once (default: by their length)",
    )
    add("--stepwise", action="store_true", help="decode a token at a time, even where whole-line passes are faster")


def check_not_an_input(output: Path | None, *inputs: Path | None) -> None:
    if output is not None and output.is_file():
        require(
            not any(path is not None and path.exists() and output.samefile(path) for path in inputs),
            f"--output {output} is also an input. Choose another name.",
        )
