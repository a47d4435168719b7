"""Write a model as safetensors, with its config, tokenizers and a model card, ready for `hf upload`."""

from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify


def main() -> None:
    parser = options.command("export", __doc__)
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, checkpoint or export")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--with-predictions",
        action="store_true",
        help="add the test lines and outputs, which the report's intervals need",
    )
    options.add_trust(parser)
    args = parser.parse_args()
    from cipherseq.assembly.loading import read_stored, to_predictor
    from cipherseq.store.exports import write_export

    stored = read_stored(args.run)
    to_predictor(stored, args.trust_code)  # what does not load here must not be handed on
    notify(*write_export(stored, args.output, args.with_predictions))
    print(f"Exported to {args.output}")


if __name__ == "__main__":
    with clean_exit():
        main()
