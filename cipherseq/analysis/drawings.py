"""Pictures of one model's insides."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cipherseq.analysis.figures import COLOURS, colour, literal, panels
from cipherseq.inference.inspection import AttentionMap

MOST_LABELS = 48
BYTES_A_ROW = 48


def draw_attention(found: AttentionMap) -> Figure:
    figure, axes = panels(len(found.weights), height=5.2, width=4.4, share_y=True)
    for head, (axis, weights) in enumerate(zip(axes, found.weights, strict=True), start=1):
        image = axis.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axis.set(title=f"Head {head}", xlabel="Attends to")
        if max(weights.shape) <= MOST_LABELS:
            axis.set_xticks(range(len(found.keys)), map(literal, found.keys), rotation=90, fontsize=7)
            axis.set_yticks(range(len(found.queries)), map(literal, found.queries), fontsize=7)
    axes[0].set_ylabel("Query (the latest input)")
    figure.colorbar(image, ax=axes, label="Weight", pad=0.01)
    figure.suptitle(found.layer)
    return figure


def draw_patches(sides: dict[str, list[list[str]]]) -> Figure:
    """Each side's bytes in rows, shaded patch by patch, the target under the source that it came from."""
    rows = -(-max(sum(map(len, patches)) for patches in sides.values()) // BYTES_A_ROW)
    figure, (axis,) = panels(1, height=0.6 + 0.8 * rows, width=12)
    for level, patches in enumerate(sides.values()):
        cells = [(index, label) for index, patch in enumerate(patches) for label in patch]
        for place, (index, label) in enumerate(cells):
            x, y = place % BYTES_A_ROW, 2.6 * (place // BYTES_A_ROW) + level
            axis.add_patch(Rectangle((x, y), 1, 0.9, color=COLOURS[index % 2], alpha=0.35, linewidth=0))
            axis.text(x + 0.5, y + 0.45, literal(label), ha="center", va="center", family="monospace", fontsize=9)
    means = (f"{side} {sum(map(len, patches[1:])) / max(1, len(patches) - 1):.2f}" for side, patches in sides.items())
    axis.set(
        xlim=(0, BYTES_A_ROW),
        ylim=(2.6 * rows - 0.6, 0),
        title=f"Source above target. Mean patch length: {', '.join(means)}",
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
