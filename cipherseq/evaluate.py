"""Score a model on its own test split, or on other pairs."""

import argparse
import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.cli.streams import check_output
from cipherseq.data.tables import Layout
from cipherseq.errors import require
from cipherseq.limits import BLEU_TOKENIZERS

if TYPE_CHECKING:
    from cipherseq.runs.evaluation import Evaluation

__all__ = ["run"]
File = str | PathLike[str]


def conflict(source: object, target: object, pairs: object, layout: Layout, test_set: object) -> str:
    if source and not target:
        return "--source and --target go together"
    if pairs and target:
        return "give --pairs, or --source and --target, but not both"
    if not pairs and layout != Layout(flags=True):
        return "--columns, --header, --delimiter and --quoted describe the file of --pairs"
    if test_set and (pairs or target):
        return "--test-set names one of the run's own test sets, so it takes no files"
    return ""


def as_record(found: "Evaluation", beam: int) -> dict[str, Any]:
    corpus = {"name": found.corpus.name, "fingerprint": found.corpus.fingerprint}
    about = {"beam": beam, "piece_length": found.piece_length, **found.signatures, "corpus": corpus}
    return found.scores | about | ({"readings": found.readings} if found.readings else {})


def run(
    *runs: File,
    source: File | None = None,
    target: File | None = None,
    pairs: File | None = None,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
    source_format: str = "auto",
    test_set: str | None = None,
    whole: bool = False,
    beam: int = 1,
    length_penalty: float = 1.0,
    batch_size: int | None = None,
    stepwise: bool = False,
    max_length: int | None = None,
    bleu_tokenizer: str | None = None,
    moses_bleu: str | None = None,
    device: str = "cpu",
    trust_code: bool = False,
) -> dict[str, Any]:
    """What the command prints with --json. The keywords are its flags, and several runs form an ensemble."""
    from cipherseq.runs.evaluation import Bleu, Lines, Search, evaluate

    layout = Layout(columns, header, delimiter, quoted, flags=True)
    problem = conflict(source, target, pairs, layout, test_set)
    require(not problem, f"{problem.replace('--', '').replace('test-set', 'test_set')}.")
    require(
        all(isinstance(one, str | PathLike) for one in runs), "Name each run by its path, as in run(first, second)."
    )
    require(bleu_tokenizer in (None, *BLEU_TOKENIZERS), f"bleu_tokenizer is one of {', '.join(BLEU_TOKENIZERS)}.")
    pairs, source, target = (Path(path).expanduser() if path else None for path in (pairs, source, target))
    lines = Lines(pairs, source, target, layout, source_format, test_set, whole)
    search = Search(beam, length_penalty, batch_size, stepwise, max_length)
    found = evaluate(list(map(Path, runs)), lines, search, Bleu(bleu_tokenizer, moses_bleu), device, trust_code)
    notify(*found.notices)
    return as_record(found, beam)


def parse_arguments() -> argparse.Namespace:
    parser = options.command("evaluate", __doc__)
    options.add_model(parser)
    options.add_search(parser)
    parser.add_argument("--source", type=Path, metavar="F")
    parser.add_argument("--target", type=Path, metavar="F")
    options.add_layout(parser)
    parser.add_argument("--test-set", metavar="NAME", help="one of the run's further test sets, such as 2x")
    options.add_bleu(parser)
    parser.add_argument(
        "--moses-bleu", metavar="LANGUAGE", help="add BLEU on lower-cased, tokenised text, for a target such as fr"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    args = parser.parse_args()
    if problem := conflict(args.source, args.target, args.pairs, options.layout_from(args), args.test_set):
        parser.error(problem)
    return args


def main() -> None:
    args = parse_arguments()
    paths, beam = [path for path in (args.pairs, args.source, args.target) if path], args.beam or 1
    check_output(None, *paths)
    from cipherseq.metrics.summary import score_rows
    from cipherseq.runs.evaluation import Bleu, Lines, Search, evaluate
    from cipherseq.terminal import show_table
    from cipherseq.unknown_key.scores import show_readings

    lines = Lines(
        args.pairs, args.source, args.target, options.layout_from(args), args.source_format, args.test_set, args.whole
    )
    search = Search(beam, args.length_penalty, args.batch_size, args.stepwise, args.max_length)
    found = evaluate(args.runs, lines, search, Bleu(args.bleu_tokenizer, args.moses_bleu), args.device, args.trust_code)
    notify(*found.notices)
    if args.json:
        print(json.dumps(as_record(found, beam), indent=2))
    else:
        title = f"{len(found.corpus.test):,} lines of {found.corpus.name} ({found.corpus.fingerprint})"
        search_name = f"Beam {beam}" if beam > 1 else "Greedy" if found.signatures else "Teacher-forced"
        columns = {search_name: found.scores} | found.floor
        show_table(title, ["", *columns], score_rows(columns))
        if found.readings:
            show_readings(found.readings)
        if found.signatures:
            print(f"BLEU signature: {found.signatures['bleu_signature']}")
        if args.moses_bleu:
            print(f"Lower-cased and tokenised: {found.signatures['moses_bleu_signature']}")


if __name__ == "__main__":
    with clean_exit():
        main()
