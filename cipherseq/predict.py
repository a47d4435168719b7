"""Decode a file or standard input: one line out for each line in, or with --message one whole message."""

import argparse
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import cipherseq
from cipherseq.cipher import key_between
from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, leave, notify
from cipherseq.cli.streams import CHUNK_LINES, check_output, chunks, line_writer, output_file
from cipherseq.data.formats import FORMATS, SURE_DIGITS, parse_lines
from cipherseq.data.messages import MESSAGE_FORMATS, SETTING, read_message
from cipherseq.data.nbest import Entry
from cipherseq.data.reader import name_of, read_blocks
from cipherseq.data.sides import check_no_markup
from cipherseq.errors import CipherseqError, require
from cipherseq.limits import MAX_BEAM, check_search

if TYPE_CHECKING:
    from cipherseq.inference.predictor import Predictor
    from cipherseq.tasks.protocol import Output

INCOMPLETE = 3  # the exit status if an output is marked or cut
ONE_MESSAGE = "If the whole input is one message, as wrapped lines, decimal numbers or raw bytes, pass --message."


def key_of(source: bytes, output: "Output") -> str:
    return "\ufffd" if output.unreadable else key_between(source, output.data).hex()


def parse_arguments() -> argparse.Namespace:
    parser = options.command("predict", __doc__)
    options.add_model(parser, (*FORMATS, *MESSAGE_FORMATS))
    options.add_search(parser)
    parser.add_argument("--input", type=Path, metavar="F", help="default: standard input")
    parser.add_argument("--output", type=Path, metavar="F", help="default: standard output")
    parser.add_argument(
        "--message", action="store_true", help="read the whole input as one message, and write its bytes"
    )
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
    args = parser.parse_args()
    if args.message and args.n_best:
        parser.error("--message writes one output, so it takes no --n-best")
    if args.source_format in MESSAGE_FORMATS and not args.message:
        parser.error(f"{SETTING} {args.source_format} needs --message")
    args.beam = args.beam or args.n_best or 1
    return args


def decoded(predictor: "Predictor", sources: list[bytes], args: argparse.Namespace) -> list[list["Output"]]:
    from cipherseq.inference.searching import Search  # torch is slow to import

    search = Search(args.beam, args.n_best or 1, args.length_penalty, args.batch_size, args.stepwise, args.max_length)
    return predictor.decode(sources, search, mark=not args.guess)


def read_sources(predictor: "Predictor", args: argparse.Namespace) -> Iterator[list[bytes]]:
    """The first lines that are not blank settle the format of all."""
    name, form, done = name_of(args.input), args.source_format, 0
    try:
        for lines, paused in chunks(read_blocks(args.input), max(1, CHUNK_LINES // (args.n_best or 1))):
            found, symbols = predictor.source_format(lines, form, name, SETTING), sum(map(len, map(str.strip, lines)))
            if symbols and form == "auto":
                check_no_markup(lines, name, SETTING)
                require(
                    found == "text" or symbols >= SURE_DIGITS or not paused,
                    f"{name} has paused, and its first line is too short to show how it is written. Set {SETTING}.",
                )
                form = found
            yield parse_lines(lines, found, name, SETTING, count(done + 1), args.source_format == "auto")
            done += len(lines)
    except CipherseqError as error:
        if done or not predictor.protocol.reads_a_cipher or isinstance(error.__cause__, OSError):
            raise
        raise CipherseqError(f"{error} {ONE_MESSAGE}") from error


def predict_lines(predictor: "Predictor", args: argparse.Namespace) -> int:
    """Returns how many lines are marked."""
    done, marked, lengths = 0, 0, set[int]()
    shows_progress = sys.stderr and sys.stderr.isatty() and not (sys.stdout and sys.stdout.isatty() and not args.output)
    with line_writer(args.output) as write:
        for sources in read_sources(predictor, args):
            results = decoded(predictor, sources, args)
            marked += sum(bool(outputs[0].unreadable) for outputs in results)
            if args.n_best:
                write(
                    Entry(index, one.text, f"logprob= {one.log_probability:.6f}", one.score(args.length_penalty))
                    for index, outputs in enumerate(results, start=done)
                    for one in outputs
                )
            elif args.show_key:
                found_for = zip(sources, results, strict=True)
                write(f"{key_of(source, best)}\t{best.text}" if source else "" for source, (best,) in found_for)
            else:
                write(outputs[0].text for outputs in results)
            done += len(sources)
            lengths.update([len(source) for source in sources if source][:-1])
            if shows_progress:
                notify(f"Lines decoded: {done:,}")
    if len(lengths) == 1 and predictor.protocol.reads_a_cipher and predictor.notices():
        notify(f"All lines but the last are equally long, and each is read from the start of the key. {ONE_MESSAGE}")
    return marked


def predict_message(predictor: "Predictor", args: argparse.Namespace) -> int:
    require(predictor.protocol.reads_a_cipher, "--message needs a model of cipher text. This one reads lines of text.")
    source = read_message(args.input, args.source_format)
    ((output,),) = decoded(predictor, [source], args)
    with output_file(args.output) as file:
        file.write(output.marked_with("\ufffd".encode()))
    if args.show_key:
        notify(f"Key: {key_of(source, output)}")
    return bool(output.unreadable)


def main() -> None:
    args = parse_arguments()
    check_search(args.beam, args.n_best or 1)
    check_output(args.output, args.input, *args.runs)
    predictor = cipherseq.load(*args.runs, device=args.device, trust_code=args.trust_code, longest_key=args.longest_key)
    predictor = predictor.whole() if args.whole else predictor
    require(
        not args.show_key or (predictor.protocol.aligned and predictor.protocol.reads_a_cipher),
        "--show-key needs a model of cipher text. This one was trained on another task.",
    )
    marked = predict_message(predictor, args) if args.message else predict_lines(predictor, args)
    notify(*predictor.notices())
    if marked:
        from cipherseq.metrics.notices import MARKED, counted

        leave(counted(marked, MARKED, option="--guess"), INCOMPLETE)
    if predictor.tally.counts["cut"]:
        raise SystemExit(INCOMPLETE)


if __name__ == "__main__":
    with clean_exit():
        main()
