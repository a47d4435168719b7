"""One picture of several studies that compare the same configs on different tasks."""

import math
from collections.abc import Sequence
from itertools import accumulate
from textwrap import fill

from matplotlib.figure import Figure

from cipherseq.analysis.comparisons import Comparison
from cipherseq.analysis.figures import literal, panels
from cipherseq.studies.verdicts import Verdict

CAPTION = (
    "Each cell is a config's test loss over the base's, and its verdict. Blue is a lower loss, and red a higher one. "
    "A pale cell with a question mark is unresolved. The studies follow, one for each task."
)
FULL_COLOUR = 10  # at this factor either way
PALE = 0.25


def is_atlas(comparisons: Sequence[Comparison]) -> bool:
    labels = {tuple(variant.label for variant in comparison.variants) for comparison in comparisons}
    columns = {name for comparison in comparisons if comparison.corpus for name in columns_of(comparison)}
    return all(comparison.staged for comparison in comparisons) and len(labels) == 1 and len(columns) > 1


def atlas_caption(comparisons: Sequence[Comparison]) -> str:
    return CAPTION + "".join(comparison.cut_caveat for comparison in comparisons)


def columns_of(comparison: Comparison) -> dict[str, list[Verdict]]:
    further = {f"{comparison.corpus}\n{name}": verdicts for name, verdicts in comparison.on_test_sets.items()}
    return {comparison.corpus: comparison.verdicts} | further


def written(found: Verdict) -> str:
    if not found.ratio:
        return ""
    ratio = format(found.ratio, ",.0f" if found.ratio >= 10 else ".2f" if found.ratio >= 0.1 else ".2g")
    return f"{ratio}\n{'?' if found.verdict == 'unresolved' else found.verdict}"


def heat_map(comparisons: Sequence[Comparison]) -> Figure:
    base, *others = (variant.label for variant in comparisons[0].variants)
    groups = [columns_of(comparison) for comparison in comparisons if comparison.corpus]
    names = [name for group in groups for name in group]
    rows = list(zip(*(column for group in groups for column in group.values()), strict=True))
    depths = [[math.log(found.ratio or 1, FULL_COLOUR) for found in row] for row in rows]
    alphas = [[PALE if found.verdict == "unresolved" else 1.0 for found in row] for row in rows]
    figure, (axis,) = panels(1, height=1 + 0.5 * len(rows), width=2.2 + 0.85 * len(names))
    axis.imshow(depths, cmap="RdBu_r", vmin=-1, vmax=1, alpha=alphas, aspect="auto")
    for y, row in enumerate(rows):
        for x, found in enumerate(row):
            ink = "white" if abs(depths[y][x]) * alphas[y][x] > 0.6 and alphas[y][x] == 1 else "black"
            axis.text(x, y, written(found), ha="center", va="center", fontsize=8.5, color=ink)
    for edge in list(accumulate(map(len, groups)))[:-1]:
        axis.axvline(edge - 0.5, color="black", linewidth=1)
    axis.set_xticks(range(len(names)), list(map(literal, names)))
    axis.set_yticks(range(len(rows)), [literal(fill(label.removeprefix(f"{base}, "), 32)) for label in others])
    axis.xaxis.tick_top()
    axis.spines[:].set_visible(False)
    legend = f"Test bits a character, over those of {base}; lower is better."
    if unlearnt := [comparison.corpus for comparison in comparisons if comparison.variants[0].at_floor]:
        legend += f" The base has not learnt {' or '.join(unlearnt)}, so a config that equals it there has not either."
    axis.set_xlabel(literal(fill(legend, 90)))
    return figure
