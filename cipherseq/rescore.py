"""Rerank a Moses n-best list by a weighted average of its own score and the model's."""

import argparse
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.cli.streams import check_output, line_writer
from cipherseq.data.nbest import read_nbest
from cipherseq.data.sides import check_no_markup, check_same_count, read_corpus_lines


def parse_arguments() -> argparse.Namespace:
    parser = options.command("rescore", __doc__)
    options.add_model(parser)
    add = parser.add_argument
    add("--source", type=Path, required=True, metavar="F")
    add("--n-best", type=Path, required=True, metavar="F", help="lines of: id ||| text ||| features ||| score")
    add(
        "--weight",
        type=options.bounded(float, 0, 1),
        default=0.5,
        metavar="W",
        help="the model's share (default 0.5)",
    )
    add(
        "--target",
        type=Path,
        metavar="F",
        help="references: report BLEU before, after and for the oracle",
    )
    add("--output", type=Path, metavar="F", help="for the reranked list (default: standard output)")
    options.add_bleu(parser)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    check_output(args.output, *args.runs, args.source, args.n_best, args.target or args.source)
    lines = read_corpus_lines(args.source)
    lists = read_nbest(args.n_best, len(lines))
    references = read_corpus_lines(args.target) if args.target else []
    for path, own in ((args.source, lines), (args.target, references)) if args.source_format != "text" else ():
        check_no_markup(own, str(path), "--source-format")
    if references:
        check_same_count(args.source, len(lines), args.target, len(references))
    from cipherseq.inference.rescoring import bleu_summary, rescore
    from cipherseq.runs.loading import join, read_stored

    members = list(map(read_stored, args.runs))
    predictor = join(members, args.device, args.trust_code)
    sources = predictor.parse(lines, args.source_format, str(args.source), "--source-format")
    ranked = rescore(predictor, sources, lists, args.weight, args.length_penalty)
    with line_writer(args.output) as write:
        write(entry for entries in ranked for entry in entries)
    notify(*predictor.notices())
    if references:
        asked = args.bleu_tokenizer or members[0].description.config.recipe.bleu_tokenizer
        notify(*bleu_summary(lists, ranked, references, asked))


if __name__ == "__main__":
    with clean_exit():
        main()
