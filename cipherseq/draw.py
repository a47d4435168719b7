"""Draw a model's attention or patches for one line, or an LSTM's sentence vectors for several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cipherseq
from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit
from cipherseq.cli.streams import check_output
from cipherseq.data.reader import line_of, read_lines
from cipherseq.errors import require
from cipherseq.storage import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cipherseq.inference.predictor import Predictor

__all__ = ["attention", "gradient_reach", "patches", "vectors"]


def attention(model: Predictor, line: str, layer: str | None = None, piece: int = 0) -> Figure:
    """One map for each head, while the model decodes `line`. The default layer is the last cross-attention."""
    from cipherseq.inference import inspection
    from cipherseq.report.figures import draw_attention

    return draw_attention(inspection.attention_map(model, line, layer, piece))


def patches(model: Predictor, line: str, piece: int = 0) -> Figure:
    """A BLT's patches or an H-Net's chunks, in `line` and in its own output."""
    from cipherseq.inference import inspection
    from cipherseq.report.figures import draw_patches

    return draw_patches(inspection.patches(model, line, piece))


def vectors(model: Predictor, phrases: Sequence[str]) -> Figure:
    """An LSTM's sentence vectors on their first two principal components."""
    from cipherseq.inference import inspection
    from cipherseq.report.figures import draw_vectors

    return draw_vectors(inspection.sentence_vectors(model, phrases), phrases)


def gradient_reach(models: Mapping[str, Predictor], line: str) -> Figure:
    """For each recurrent model, by its name: how far back in `line` its encoder's gradient reaches."""
    from cipherseq.inference import inspection
    from cipherseq.report.figures import draw_reach

    return draw_reach({name: inspection.gradient_reach(model, line) for name, model in models.items()})


def main() -> None:
    parser = options.command("draw", __doc__)
    add = parser.add_argument
    add("what", choices=("attention", "patches", "vectors"))
    add("run", type=Path, metavar="RUN")
    add("--input", type=Path, metavar="F", help="source lines (default: standard input)")
    add("--output", type=Path, required=True, metavar="PNG")
    add("--line", type=options.bounded(int, 1), default=1, metavar="N", help="which line to draw (default 1)")
    add(
        "--piece",
        type=int,
        default=0,
        metavar="N",
        help="which piece of it, for a model that reads pieces (default 0)",
    )
    add("--layer", help="for example encoder.blocks.0.self_attention")
    options.add_trust(parser)
    args = parser.parse_args()
    require(args.output.suffix.lower() == ".png", f"--output must name a .png file, not {args.output}.")
    check_output(args.output, args.input, args.run)
    model = cipherseq.load(args.run, trust_code=args.trust_code)
    if args.what == "vectors":
        figure = vectors(model, [line for line in read_lines(args.input) if line.strip()])
    elif args.what == "patches":
        figure = patches(model, line_of(args.input, args.line), args.piece)
    else:
        figure = attention(model, line_of(args.input, args.line), args.layer, args.piece)
    from cipherseq.report.figures import to_image

    write_file(args.output, to_image(figure))


if __name__ == "__main__":
    with clean_exit():
        main()
