"""Flags that several commands have."""

import argparse
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cipherseq.config.overrides import parse_columns
from cipherseq.data.formats import FORMATS
from cipherseq.data.tables import Layout
from cipherseq.errors import require
from cipherseq.limits import (
    BLEU_TOKENIZERS,
    BUDGET_RANGE,
    BUDGETS,
    COSTS,
    MARGIN,
    MAX_BEAM,
    MAX_KEY_BYTES,
    MAX_OUTPUT_TOKENS,
    MINUTES,
)


def bounded(kind: type, least: float, most: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = kind(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"{text} is outside the limits of {least:,} to {most:,}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in its own errors
    return parse


class Once(argparse.Action):
    """argparse would let a repeated flag replace the earlier value."""

    given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if option_string and self.given:
            parser.error(f"{option_string} is given twice, and takes one value")
        self.given = True
        setattr(namespace, self.dest, values)


def check_hydras_flags(arguments: Sequence[str]) -> None:
    """The same for the commands whose parser is Hydra's."""
    for flag, times in Counter(one.partition("=")[0] for one in arguments if re.match("--?[a-z]", one)).items():
        require(times == 1, f"{flag} is given twice, and takes one value.")


class Parser(argparse.ArgumentParser):
    """Flags may stand anywhere among the other arguments."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        if "--" in (sys.argv if args is None else args):  # which parse_intermixed_args would drop
            return super().parse_args(args, namespace)
        return self.parse_intermixed_args(args, namespace)


def command(name: str, description: str | None) -> argparse.ArgumentParser:
    # No abbreviations: a flag added later would break the scripts that used one.
    typed = sys.argv[0] if sys.argv[0] == f"cipherseq {name}" else f"python -m cipherseq.{name}"
    parser = Parser(typed, description=description, allow_abbrev=False)
    parser.register("action", None, Once)
    return parser


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="let a run import components from outside cipherseq")


def add_privacy(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--with-data", action="store_true", help="keep your key, your paths and your command line")
    add("--redact", action="store_true", help="leave out even the settings of a public corpus and its key")


def add_model(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS, runs: str = "+") -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs=runs,
        type=Path,
        metavar="RUN",
        help="a run folder, checkpoint or export; several form an ensemble",
    )
    add(
        "--source-format",
        default="auto",
        choices=("auto", *formats),
        help="how the source is written",
    )
    add(
        "--length-penalty",
        type=bounded(float, 0, 10),
        default=1.0,
        metavar="A",
        help="a score is the log-probability divided by length to this power (default 1)",
    )
    add_device(parser)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu (default) or cuda")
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
    add(
        "--longest-key",
        type=bounded(int, 1, MAX_KEY_BYTES),
        metavar="N",
        help="for a model of unknown keys: consider keys of up to this many bytes (default: as in training)",
    )
    add("--whole", action="store_true", help="read each line whole, even if the model was trained on pieces of lines")
    add(
        "--max-length",
        type=bounded(int, 1, MAX_OUTPUT_TOKENS),
        metavar="N",
        help="the length limit of an output, in tokens (default: by its source's length and the training pairs)",
    )


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="a folder of your own configs")


def add_study_flags(parser: argparse.ArgumentParser, budgets: Sequence[float] = BUDGETS) -> None:
    def numbers(text: str) -> list[float]:
        return list(map(bounded(float, *BUDGET_RANGE), text.split(",")))

    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="DIR", help="for the runs, the report and verdicts.json")
    usual = ",".join(f"{budget:g}" for budget in budgets)
    add("--budgets", type=numbers, metavar="A,B", help=f"multiples of each config's steps (default {usual})")
    add("--cost", choices=COSTS, help="what a config must save to be better (default arithmetic)")
    add("--no-tuning", action="store_true", help="train every config at the learning rate that it was given")
    add(
        "--change",
        action="append",
        metavar="OVERRIDE",
        help="each of its values changes the base alone, and 'A=1 B=2' changes both at once; repeatable",
    )
    add(
        "--minutes",
        type=bounded(float, 0, math.inf),
        default=MINUTES,
        metavar="N",
        help=f"stop after this long; the same command goes on from there (default {MINUTES})",
    )
    add(
        "--margin",
        type=bounded(float, 0.001, 1),
        metavar="X",
        help=f"costs that differ by less than this share count as equivalent (default {MARGIN})",
    )
    add_config_dir(parser)
    add("--jobs", type=bounded(int, -1, 1024), metavar="N", help="runs at a time (default: one for each core)")


def add_bleu(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bleu-tokenizer", choices=BLEU_TOKENIZERS, help="how BLEU finds words; auto goes by the references' script"
    )


def add_layout(parser: argparse.ArgumentParser) -> None:
    def columns(text: str) -> list[Any]:
        found = parse_columns(text)
        if not any(one != [] for one in found):
            raise argparse.ArgumentTypeError("name two columns")
        return found[0] if len(found) == 1 and isinstance(found[0], list) else found

    add = parser.add_argument
    add("--pairs", type=Path, metavar="F", help="one file of TSV, CSV, JSON Lines or Parquet, in place of those two")
    add("--columns", type=columns, metavar="SOURCE,TARGET", help="its columns: names, numbers from 1, or nested keys")
    add("--header", choices=("true", "false"), help="whether its first row names the columns")
    add("--delimiter", metavar="C", help="tab, comma, semicolon, or any one character")
    add("--quoted", choices=("true", "false"), help="false if quotation marks are ordinary text in it")


def layout_from(args: argparse.Namespace) -> Layout:
    switch = {"true": True, "false": False}.get
    return Layout(args.columns, switch(args.header), args.delimiter, switch(args.quoted), flags=True)
