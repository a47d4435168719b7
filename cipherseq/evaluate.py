"""Score a model on its own test split, or on other pairs."""

import argparse
import json
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.cli.streams import check_output


def parse_arguments() -> argparse.Namespace:
    parser = options.command("evaluate", __doc__)
    options.add_model(parser)
    options.add_search(parser)
    parser.add_argument("--source", type=Path, metavar="F")
    parser.add_argument("--target", type=Path, metavar="F")
    options.add_layout(parser)
    options.add_bleu(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    args = parser.parse_args()
    if (args.source is None) != (args.target is None):
        parser.error("--source and --target go together")
    if args.pairs and args.source:
        parser.error("give --pairs, or --source and --target, but not both")
    if not args.pairs and (args.columns or args.header or args.delimiter or args.quoted):
        parser.error("--columns, --header, --delimiter and --quoted describe the file of --pairs")
    return args


def main() -> None:
    args = parse_arguments()
    layout, paths = options.layout_from(args), [path for path in (args.pairs, args.source, args.target) if path]
    check_output(None, *paths)
    from rich import get_console

    from cipherseq.assembly.loading import corpus_of, join, read_stored
    from cipherseq.inference.evaluator import Evaluator, references_of
    from cipherseq.metrics.baselines import spaces_baseline
    from cipherseq.metrics.scripts import bleu_tokenizer_for
    from cipherseq.metrics.summary import score_table, warnings_about
    from cipherseq.metrics.text import bleu_signature

    members = [read_stored(run) for run in args.runs]
    predictor, beam = join(members, args.device, args.trust_code), args.beam or 1
    evaluator = Evaluator(
        predictor, length_penalty=args.length_penalty, batch_size=args.batch_size, max_length=args.max_length
    )
    corpus = evaluator.test_files(paths, args.source_format, layout) if paths else corpus_of(members, args.trust_code)
    config = members[0].description.config
    if not paths:  # so that the run's own scores come out again
        evaluator.max_length = args.max_length or config.callbacks.decode.max_length
    asked = args.bleu_tokenizer or config.recipe.bleu_tokenizer
    evaluator.bleu_tokenizer = bleu_tokenizer_for(references_of(corpus.test), asked)
    signature = bleu_signature(evaluator.bleu_tokenizer)
    notify(*corpus.notices)
    scores = evaluator.loss(corpus.test) | evaluator.score(
        corpus.test, evaluator.decode(corpus.test, beam, args.stepwise)
    )
    notify(*warnings_about(scores, evaluator.diagnostics(corpus.test)))
    notify(*predictor.tally.notices(None, ("wrong_length", "unfamiliar")))
    if args.json:
        about = {
            "beam": beam,
            "bleu_signature": signature,
            "corpus": {"name": corpus.name, "fingerprint": corpus.fingerprint},
        }
        print(json.dumps(scores | about, indent=2))
    else:
        columns = {
            f"Beam {beam}" if beam > 1 else "Greedy": scores,
            "Only spaces": spaces_baseline(references_of(corpus.test)),
        }
        get_console().print(score_table(f"{len(corpus.test):,} lines of {corpus.name} ({corpus.fingerprint})", columns))
        print(f"BLEU signature: {signature}")


if __name__ == "__main__":
    with clean_exit():
        main()
