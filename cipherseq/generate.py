"""Continue a prompt with a language model."""

from pathlib import Path

import cipherseq
from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit
from cipherseq.cli.streams import check_output, line_writer
from cipherseq.limits import MAX_SAMPLED_CHARACTERS


def main() -> None:
    parser = options.command("generate", __doc__)
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run of recipe=language; several form an ensemble")
    add("--prompt", default="", metavar="TEXT", help="default: none, so a new passage begins")
    add(
        "--length",
        type=options.bounded(int, 1, MAX_SAMPLED_CHARACTERS),
        default=300,
        metavar="N",
        help="the most characters to add (default 300)",
    )
    add(
        "--temperature",
        type=options.bounded(float, 0, 100),
        default=1.0,
        metavar="T",
        help="below 1 favours likely text, and 0 takes the likeliest (default 1)",
    )
    add("--top-k", type=options.bounded(int, 1, 2**31), metavar="N", help="draw from only the N likeliest tokens")
    add(
        "--stop",
        action="append",
        default=[],
        type=lambda text: text.replace(r"\n", "\n"),
        metavar="TEXT",
        help=r"end before this text, in which \n is a line break; repeat it for several",
    )
    add("--seed", type=options.bounded(int, 0, 2**63 - 1), default=1, metavar="N", help="default: 1")
    options.add_device(parser)
    args = parser.parse_args()
    check_output(None)
    model = cipherseq.load(*args.runs, device=args.device, trust_code=args.trust_code)
    with line_writer(None) as write:
        write(
            [args.prompt + model.generate(args.prompt, args.length, args.temperature, args.seed, args.top_k, args.stop)]
        )


if __name__ == "__main__":
    with clean_exit():
        main()
