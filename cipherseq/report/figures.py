"""What all plots share, and pictures of one model's insides. None uses pyplot, so none needs a display."""

import io
import warnings
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

if TYPE_CHECKING:
    from cipherseq.inference.inspection import AttentionMap

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555"]
COLUMN = 3.25  # inches, as in most two-column papers
PAPER: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
}


class Picture(Figure):
    def _repr_png_(self) -> bytes:  # a notebook shows it without a pyplot backend
        return to_image(self)


def colour(index: int) -> str | tuple[float, float, float, float]:
    return COLOURS[index] if index < len(COLOURS) else colormaps["tab20b"](index * 3 % 20)


def literal(text: str) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def panels(
    count: int, height: float, width: float, share_y: bool = False, stacked: bool = False
) -> tuple[Figure, list[Axes]]:
    rows, columns = (count, 1) if stacked else (1, count)
    figure = Picture(figsize=(width * columns, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharey=share_y).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_axisbelow(True)
    return figure, axes


def column(count: int, height: float, width: float = COLUMN) -> tuple[Figure, list[Axes]]:
    """Panels of this height, one under another, to be drawn under the settings `PAPER`."""
    figure, axes = panels(count, height * count, width, stacked=True)
    figure.get_layout_engine().set(w_pad=0.02, h_pad=0.02)  # type: ignore[union-attr, call-arg]
    return figure, axes


def legend_above(axis: Axes) -> None:
    """The figure grows to hold it. The labels are the user's text."""
    handles, labels = axis.get_legend_handles_labels()
    across = max(1, 48 // (max(map(len, labels), default=0) + 7))
    wrapped = [literal(fill(label, 50)) for label in labels]
    figure = cast(Figure, axis.figure)
    figure.legend(handles, wrapped, loc="outside upper center", ncols=across, frameon=False, columnspacing=1)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.14 * sum(1 + text.count("\n") for text in wrapped) / across)


def retitle(figure: Figure, titles: Mapping[str, str]) -> list[str]:
    """Replaces those of its panels and axes. Returns what they were."""
    texts = [text for axis in figure.axes for text in (axis.title, axis.xaxis.label, axis.yaxis.label)] + figure.texts
    found = [" ".join(text.get_text().replace(r"\$", "$").split()) for text in texts]
    for text, title in zip(texts, found, strict=True):
        if title in titles:
            text.set_text(literal(fill(titles[title], 44)))
    return list(filter(None, found))


def to_image(figure: Figure, form: str = "png", dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):  # TrueType, since journals refuse Type 3
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # long labels; the box still fits them
        figure.savefig(buffer, format=form, dpi=dpi, bbox_inches="tight", pad_inches=0.02)
    return buffer.getvalue()


MOST_LABELS = 48
BYTES_A_ROW = 48


def draw_attention(found: "AttentionMap") -> Figure:
    figure, axes = panels(len(found.weights), height=5.2, width=4.4, share_y=True)
    for head, (axis, weights) in enumerate(zip(axes, found.weights, strict=True), start=1):
        image = axis.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axis.set(title=f"Head {head}", xlabel="Attends to")
        if max(weights.shape) <= MOST_LABELS:
            axis.set_xticks(range(len(found.keys)), map(literal, found.keys), rotation=90, fontsize=7)
            axis.set_yticks(range(len(found.queries)), map(literal, found.queries), fontsize=7)
    axes[0].set_ylabel("Query (in a decoder, the token that it writes)")
    figure.colorbar(image, ax=axes, label="Weight", pad=0.01)
    figure.suptitle(found.layer)
    return figure


def draw_patches(sides: dict[str, list[list[str]]]) -> Figure:
    """Each side's bytes in rows, shaded patch by patch, the target under the source that it came from."""
    rows = -(-max(sum(map(len, patches)) for patches in sides.values()) // BYTES_A_ROW)
    pitch = len(sides) + 0.6
    figure, (axis,) = panels(1, height=0.6 + 0.3 * pitch * rows, width=12)
    for level, patches in enumerate(sides.values()):
        cells = [(index, label) for index, patch in enumerate(patches) for label in patch]
        for place, (index, label) in enumerate(cells):
            x, y = place % BYTES_A_ROW, pitch * (place // BYTES_A_ROW) + level
            axis.add_patch(Rectangle((x, y), 1, 0.9, color=COLOURS[index % 2], alpha=0.35, linewidth=0))
            axis.text(x + 0.5, y + 0.45, literal(label), ha="center", va="center", family="monospace", fontsize=9)
    # The BLT gives the opening marker a patch of its own, which would lower the mean.
    lengths = {side: list(map(len, patches[len(patches[0]) == 1 :])) or [0] for side, patches in sides.items()}
    means = ", ".join(f"{side} {np.mean(own):.2f}" for side, own in lengths.items())
    axis.set(
        xlim=(0, BYTES_A_ROW),
        ylim=(pitch * rows - 0.6, 0),
        title="Source above target. " * (len(sides) > 1) + f"Mean patch length: {means}",
    )
    axis.set_axis_off()
    return figure


def principal_components(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """vectors [N, D] -> (coordinates [N, 2], the share of the variance on each axis [2])."""
    left, lengths, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    return left[:, :2] * lengths[:2], lengths[:2] ** 2 / max(float((lengths**2).sum()), 1e-30)


def draw_vectors(vectors: np.ndarray, labels: Sequence[str]) -> Figure:
    points, shares = principal_components(vectors)
    figure, (axis,) = panels(1, height=5.5, width=9)
    axis.scatter(*points.T, color=COLOURS[0])
    # Labels are spread down the margin in the order of their points, so that none covers another.
    for slot, index in enumerate(np.argsort(-points[:, 1])):
        place = (1.03, 1 - (slot + 0.5) / len(points))
        line = {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.7, "relpos": (0, 0.5)}
        axis.annotate(
            literal(labels[index][:60]),
            points[index],
            place,
            textcoords="axes fraction",
            va="center",
            arrowprops=line,
        )
    axis.set(
        xlabel=f"First component ({shares[0]:.0%} of the variance)",
        ylabel=f"Second component ({shares[1]:.0%})",
    )
    return figure


def draw_reach(norms: Mapping[str, np.ndarray]) -> Figure:
    figure, (axis,) = panels(1, height=4, width=6.5)
    for index, (name, values) in enumerate(norms.items()):
        axis.semilogy(values / values[0], color=colour(index), label=literal(name))
    axis.set(
        xlabel="Steps back from the encoder's last token", ylabel="Size of the gradient, relative to the last token"
    )
    axis.legend(frameon=False)
    return figure
