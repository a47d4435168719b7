"""Decode a file or standard input: one line out for each line in."""

import argparse
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import cipherseq
from cipherseq.cipher import key_between
from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, leave, notify
from cipherseq.cli.streams import CHUNK_LINES, check_output, chunks, line_writer
from cipherseq.data.formats import parse_lines
from cipherseq.data.nbest import Entry
from cipherseq.data.reader import name_of, read_blocks
from cipherseq.errors import require
from cipherseq.limits import MAX_BEAM, check_search

if TYPE_CHECKING:
    from cipherseq.inference.predictor import Output

UNREADABLE = 3  # the exit status


def key_of(source: bytes, output: "Output") -> str:
    return "\ufffd" if output.unreadable else key_between(source, output.data).hex()


def parse_arguments() -> argparse.Namespace:
    parser = options.command("predict", __doc__)
    options.add_model(parser)
    options.add_search(parser)
    parser.add_argument("--input", type=Path, metavar="F", help="default: standard input")
    parser.add_argument("--output", type=Path, metavar="F", help="default: standard output")
    parser.add_argument("--guess", action="store_true", help="write the model's guess for what it cannot read")
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--show-key", action="store_true", help="begin each line with the key that was found, in hex, and a tab"
    )
    form.add_argument(
        "--n-best",
        type=options.bounded(int, 1, MAX_BEAM),
        metavar="N",
        help="write a Moses n-best list; the beam defaults to N",
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    beam, n_best = args.beam or args.n_best or 1, args.n_best or 1
    check_search(beam, n_best)
    check_output(args.output, args.input, *args.runs)
    predictor = cipherseq.load(*args.runs, device=args.device, trust_code=args.trust_code)
    predictor = predictor.whole() if args.whole else predictor
    require(
        not args.show_key or (predictor.protocol.aligned and predictor.protocol.source_format != "text"),
        "--show-key needs a model of cipher text. This one was trained on another task.",
    )
    name, form, done, marked = name_of(args.input), args.source_format, 0, 0
    shows_progress = sys.stderr and sys.stderr.isatty() and not (sys.stdout and sys.stdout.isatty() and not args.output)
    with line_writer(args.output) as write:
        for lines in chunks(read_blocks(args.input), max(1, CHUNK_LINES // n_best)):
            found = predictor.source_format(lines, form, name, "--source-format")
            if any(line.strip() for line in lines):
                form = found  # one format for the whole file
            sources = parse_lines(lines, found, name, "--source-format", count(done + 1), args.source_format == "auto")
            results = predictor.decode(
                sources,
                beam,
                n_best,
                args.length_penalty,
                args.batch_size,
                args.stepwise,
                args.max_length,
                not args.guess,
            )
            marked += sum(bool(outputs[0].unreadable) for outputs in results)
            if args.n_best:
                write(
                    Entry(
                        index,
                        output.text,
                        f"logprob= {output.log_probability:.6f}",
                        output.score(args.length_penalty),
                    )
                    for index, outputs in enumerate(results, start=done)
                    for output in outputs
                )
            elif args.show_key:
                found_for = zip(sources, results, strict=True)
                write(f"{key_of(source, best)}\t{best.text}" if source else "" for source, (best,) in found_for)
            else:
                write(outputs[0].text for outputs in results)
            done += len(lines)
            if shows_progress:
                notify(f"Lines decoded: {done:,}")
    notify(*predictor.notices())
    if marked:
        from cipherseq.inference.notices import MARKED

        leave(MARKED.format(marked, "--guess"), UNREADABLE)


if __name__ == "__main__":
    with clean_exit():
        main()
