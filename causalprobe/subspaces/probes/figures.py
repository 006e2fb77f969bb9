"""A probe's trees and depths beside the gold ones."""

from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from causalprobe.reporting.style import BLUE, VERMILION, legend, named, panels, wrap

Edges = Collection[tuple[int, int]]


def trees(examples: Sequence[tuple[Sequence[str], Edges, Edges]]) -> Figure:
    """Each sentence's words, with its gold edges above them and the predicted ones below."""
    figure, axes = panels(11, 0.4 + 2.2 * len(examples), len(examples))
    for ax, (words, gold, predicted) in zip(axes[:, 0], examples, strict=True):
        for position, word in enumerate(words):
            ax.text(position, 0, wrap(word, 15), ha="center", va="center", size=8)
        for edges, side in ((gold, 1), (predicted, -1)):
            for a, b in edges:
                look = ("gold", "black", "-") if side > 0 else ("predicted, right", BLUE, "-")
                label, color, line = (
                    look if (a, b) in gold else ("predicted, wrong", VERMILION, "--")
                )
                start = 90 - 90 * side
                height = 1.7 * np.sqrt((b - a) / len(words))
                arc = Arc(
                    ((a + b) / 2, 0.12 * side),
                    b - a,
                    height,
                    theta1=start,
                    theta2=start + 180,
                    color=color,
                    linestyle=line,
                )
                named(ax.add_patch(arc), label)
        ax.set(xlim=(-0.6, len(words) - 0.4), ylim=(-1, 1))
        ax.axis("off")
    legend(figure, axes)
    return figure


def depths(examples: Sequence[tuple[Sequence[str], np.ndarray, np.ndarray]]) -> Figure:
    figure, axes = panels(11, 0.4 + 2.2 * len(examples), len(examples))
    for ax, (words, gold, predicted) in zip(axes[:, 0], examples, strict=True):
        named(ax.plot(gold, "o-", color="black")[0], "gold depth")
        named(ax.plot(predicted, "s--", color=BLUE)[0], "predicted, ‖Bh‖²")
        ax.set_xticks(range(len(words)), [wrap(word, 15) for word in words], size=8)
        ax.set_ylabel("depth")
    legend(figure, axes)
    return figure
