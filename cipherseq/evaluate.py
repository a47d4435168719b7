"""Score a model on its own test split or on other pairs, or score a file of outputs."""

import argparse
import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.cli.streams import check_output
from cipherseq.data.tables import Column, Layout
from cipherseq.errors import require
from cipherseq.limits import BLEU_TOKENIZERS

if TYPE_CHECKING:
    from cipherseq.runs.evaluation import Evaluation

__all__ = ["run"]
File = str | PathLike[str]
FOR_A_MODEL = ("runs", "source", "pairs", "test_set", "whole", "stepwise", "batch_size", "max_length", "longest_key")


def conflict(args: argparse.Namespace, layout: Layout) -> str:
    if args.outputs:
        if any(getattr(args, name) for name in FOR_A_MODEL) or args.beam != 1 or args.length_penalty != 1:
            return "--outputs is scored as it is, so it takes no run, no source and no setting of the search"
        if not args.target:
            return "--outputs needs a --target"
    elif not args.runs:
        return "name a run, or give --outputs"
    if args.source and not args.target:
        return "--source and --target go together"
    if args.pairs and args.target:
        return "give --pairs, or --source and --target, but not both"
    if not args.pairs and (args.source or args.outputs or not args.target) and layout != Layout(flags=True):
        return (
            "--columns, --header, --delimiter and --quoted describe the file of --pairs, or a language model's --target"
        )
    if args.test_set and (args.pairs or args.target):
        return "--test-set names one of the run's own test sets, so it takes no files"
    return ""


def evaluation(args: argparse.Namespace, layout: Layout) -> "Evaluation":
    from cipherseq.inference.searching import Search
    from cipherseq.runs.evaluation import Bleu, Lines, evaluate, evaluate_outputs

    lines = Lines(args.pairs, args.source, args.target, layout, args.source_format, args.test_set, args.whole)
    search = Search(args.beam, 1, args.length_penalty, args.batch_size, args.stepwise, args.max_length)
    bleu = Bleu(args.bleu_tokenizer, args.moses_bleu)
    if args.outputs:
        found = evaluate_outputs(args.outputs, lines, bleu)
    else:
        found = evaluate(args.runs, lines, search, bleu, args.device, args.trust_code, args.longest_key)
    notify(*found.notices)
    return found


def as_record(found: "Evaluation", args: argparse.Namespace) -> dict[str, Any]:
    corpus = {"name": found.corpus.name, "fingerprint": found.corpus.fingerprint}
    search = {} if args.outputs else {"beam": args.beam, "piece_length": found.piece_length}
    about = {**search, **found.signatures, "corpus": corpus}
    further = {
        "test_lines_in_training": found.corpus.test_lines_in_training,
        "unseen": found.unseen,
        "readings": found.readings,
    }
    return found.scores | about | {name: value for name, value in further.items() if value}


def run(
    *runs: File,
    source: File | None = None,
    target: File | Sequence[File] | None = None,
    pairs: File | None = None,
    outputs: File | None = None,
    columns: Sequence[Column | Sequence[Column]] | None = None,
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
    longest_key: int | None = None,
    bleu_tokenizer: str | None = None,
    moses_bleu: str | None = None,
    device: str = "cpu",
    trust_code: bool = False,
) -> dict[str, Any]:
    """What the command prints with --json. The keywords are its flags, and several runs form an ensemble."""
    args, layout = argparse.Namespace(**locals()), Layout(columns, header, delimiter, quoted, flags=True)
    require(
        all(isinstance(one, str | PathLike) for one in runs), "Name each run by its path, as in run(first, second)."
    )
    require(bleu_tokenizer in (None, *BLEU_TOKENIZERS), f"bleu_tokenizer is one of {', '.join(BLEU_TOKENIZERS)}.")
    args.source, args.pairs, args.outputs = (path and Path(path).expanduser() for path in (source, pairs, outputs))
    args.target = [
        Path(path).expanduser() for path in ([target] if isinstance(target, str | PathLike) else target or [])
    ]
    problem = conflict(args, layout)
    require(not problem, f"{problem.replace('--', '').replace('test-set', 'test_set')}.")
    return as_record(evaluation(args, layout), args)


def parse_arguments() -> argparse.Namespace:
    parser = options.command("evaluate", __doc__)
    options.add_model(parser, runs="*")
    options.add_search(parser)
    add = parser.add_argument
    add("--source", type=Path, metavar="F")
    add("--target", type=Path, action="append", default=[], metavar="F", help="repeat it for several references")
    add("--outputs", type=Path, metavar="F", help="score these lines, with no model")
    options.add_layout(parser)
    add("--test-set", metavar="NAME", help="one of the run's further test sets, such as 2x")
    options.add_bleu(parser)
    add("--moses-bleu", metavar="LANGUAGE", help="add BLEU on lower-cased, tokenised text, for a target such as fr")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    parser.set_defaults(beam=1)
    args = parser.parse_args()
    if problem := conflict(args, options.layout_from(args)):
        parser.error(problem)
    return args


def main() -> None:
    args = parse_arguments()
    check_output(None, *filter(None, (args.pairs, args.source, args.outputs, *args.target)))
    from cipherseq.metrics.summary import score_rows, unseen_column
    from cipherseq.terminal import show_table
    from cipherseq.unknown_key.scores import show_readings

    found = evaluation(args, options.layout_from(args))
    if args.json:
        print(json.dumps(as_record(found, args), indent=2))
        return
    title = f"{len(found.corpus.test):,} lines of {found.corpus.name} ({found.corpus.fingerprint})"
    search = f"Beam {args.beam}" if args.beam > 1 else "Greedy" if found.signatures else "Teacher-forced"
    columns = {"Outputs" if args.outputs else search: found.scores} | unseen_column(found.unseen) | found.floor
    show_table(title, ["", *columns], score_rows(columns, found.bleu_tokenizer, found.unsuited))
    if found.readings:
        show_readings(found.readings)
    for name, label in (("bleu_signature", "BLEU signature"), ("moses_bleu_signature", "Lower-cased and tokenised")):
        if name in found.signatures:
            print(f"{label}: {found.signatures[name]}")


if __name__ == "__main__":
    with clean_exit():
        main()
