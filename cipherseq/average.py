"""Average the last checkpoints that a run has kept, and write the result as an export."""

from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify


def main() -> None:
    parser = options.command("average", __doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run that was trained with callbacks.checkpoint.keep_last")
    add("--last", type=options.bounded(int, 1, 10**6), required=True, metavar="N", help="how many checkpoints")
    add("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    options.add_privacy(parser)
    args = parser.parse_args()
    from cipherseq.runs.exports import Contents, write_average

    contents = Contents(with_data=args.with_data, redact=args.redact)
    notify(*write_average(args.run.expanduser(), args.last, args.output.expanduser(), contents))
    print(f"Wrote {args.output}")


if __name__ == "__main__":
    with clean_exit():
        main()
