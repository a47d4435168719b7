"""Write a model, or each config of a study, as safetensors with a model card, ready for `hf upload`."""

from os import PathLike
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.limits import EXPORT_FORMATS

__all__ = ["run"]


def run(
    stored: str | PathLike[str],
    output: str | PathLike[str],
    *,
    with_predictions: bool = False,
    with_data: bool = False,
    redact: bool = False,
    format: str = "cipherseq",
    trust_code: bool = False,
) -> Path:
    """Export a model, a study or a sweep, and return `output`. That must be empty, or hold this very export."""
    from cipherseq.report.exports import export, holds_export
    from cipherseq.runs.exports import Contents

    contents = Contents(with_predictions, with_data, redact, format)
    arguments = Path(stored).expanduser(), Path(output).expanduser(), contents, trust_code
    if not holds_export(*arguments):
        notify(*export(*arguments))
    return arguments[1]


def main() -> None:
    parser = options.command("export", __doc__)
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a run folder, checkpoint or export, or a whole study or sweep"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--with-predictions",
        action="store_true",
        help="add the test lines and outputs, which the report's samples need",
    )
    parser.add_argument(
        "--format", choices=EXPORT_FORMATS, default="cipherseq", help="ctranslate2 adds the files of that engine"
    )
    options.add_privacy(parser)
    options.add_trust(parser)
    args = parser.parse_args()
    from cipherseq.report.exports import export
    from cipherseq.runs.exports import Contents

    contents = Contents(args.with_predictions, args.with_data, args.redact, args.format)
    notify(*export(args.run, args.output, contents, args.trust_code))
    print(f"Exported to {args.output}")


if __name__ == "__main__":
    with clean_exit():
        main()
