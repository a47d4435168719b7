"""Score a model on its own test split, or on a pair of files."""

import argparse
import json
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify


def parse_arguments() -> argparse.Namespace:
    parser = options.command("evaluate", __doc__)
    options.add_model(parser)
    options.add_search(parser)
    parser.add_argument("--source", type=Path, metavar="F")
    parser.add_argument("--target", type=Path, metavar="F")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    args = parser.parse_args()
    if (args.source is None) != (args.target is None):
        parser.error("--source and --target go together")
    return args


def main() -> None:
    args = parse_arguments()
    from rich import get_console

    from cipherseq.assembly.loading import corpus_of, join, read_stored
    from cipherseq.inference.evaluator import Evaluator, references_of
    from cipherseq.metrics.baselines import spaces_baseline
    from cipherseq.metrics.summary import score_table, warnings_about
    from cipherseq.metrics.text import bleu_signature

    members = [read_stored(run) for run in args.runs]
    predictor, beam = join(members, args.device, args.trust_code), args.beam or 1
    evaluator = Evaluator(predictor, length_penalty=args.length_penalty, batch_size=args.batch_size)
    if args.source:
        corpus = evaluator.test_files(args.source, args.target, args.source_format)
    else:
        corpus = corpus_of(members, args.trust_code)
    notify(*corpus.notices)
    scores = evaluator.loss(corpus.test) | evaluator.score(
        corpus.test, evaluator.decode(corpus.test, beam, args.stepwise)
    )
    notify(*warnings_about(scores, {"unknown_symbols": evaluator.unknown_symbols(corpus.test)}))
    notify(*predictor.tally.notices(None, ("wrong_length", "unfamiliar")))
    if args.json:
        about = {
            "beam": beam,
            "bleu_signature": bleu_signature(),
            "corpus": {"name": corpus.name, "fingerprint": corpus.fingerprint},
        }
        print(json.dumps(scores | about, indent=2))
    else:
        columns = {
            f"Beam {beam}" if beam > 1 else "Greedy": scores,
            "Only spaces": spaces_baseline(references_of(corpus.test)),
        }
        get_console().print(score_table(f"{len(corpus.test):,} lines of {corpus.name} ({corpus.fingerprint})", columns))
        print(f"BLEU signature: {bleu_signature()}")


if __name__ == "__main__":
    with clean_exit():
        main()
