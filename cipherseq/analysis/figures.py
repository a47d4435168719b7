"""What all plots share. Figures are built without pyplot, so they need no display and leave no state."""

import io
import warnings

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555"]


class Picture(Figure):
    def _repr_png_(self) -> bytes:  # a notebook shows it without a pyplot backend
        return to_image(self)


def colour(index: int) -> str | tuple[float, float, float, float]:
    return COLOURS[index] if index < len(COLOURS) else colormaps["tab20b"](index * 3 % 20)


def literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, height: float = 3.4, width: float = 4.0, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Picture(figsize=(width * count, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False, sharey=share_y)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_axisbelow(True)
    return figure, axes


def to_image(figure: Figure, form: str = "png") -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # long labels; the box still fits them
        figure.savefig(buffer, format=form, dpi=130, bbox_inches="tight")
    return buffer.getvalue()
