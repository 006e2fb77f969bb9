"""A probe's trees and depths beside the gold ones."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc

from causalprobe.reporting.blocks import Picture
from causalprobe.reporting.style import BLUE, VERMILION, legend, named, panels, wrap
from causalprobe.subspaces.probes.scores import spanning_edges
from causalprobe.subspaces.probes.treebank import Tree

EXAMPLES = 4
EXAMPLE_WORDS = 13


def _edges(ax: Axes, tree: Tree, distances: np.ndarray) -> None:
    """The words, with the gold edges above them and the predicted ones below."""
    for position, word in enumerate(tree.words):
        ax.text(position, 0, wrap(word, 15), ha="center", va="center", size=8)
    gold = spanning_edges(tree.distances, tree)
    for edges, side in ((gold, 1), (spanning_edges(distances, tree), -1)):
        look = ("gold", "black", "-") if side > 0 else ("predicted, right", BLUE, "-")
        for a, b in edges:
            label, color, line = look if (a, b) in gold else ("predicted, wrong", VERMILION, "--")
            centre, height = ((a + b) / 2, 0.12 * side), 1.7 * np.sqrt((b - a) / len(tree))
            start, end = (0, 180) if side > 0 else (180, 360)
            arc = Arc(centre, b - a, height, theta1=start, theta2=end, color=color, linestyle=line)
            named(ax.add_patch(arc), label)
    ax.set(xlim=(-0.6, len(tree) - 0.4), ylim=(-1, 1))
    ax.axis("off")


def _depths(ax: Axes, tree: Tree, depths: np.ndarray) -> None:
    named(ax.plot(tree.depths, "o-", color="black")[0], "gold depth")
    named(ax.plot(depths, "s--", color=BLUE)[0], "predicted, ‖Bh‖²")
    ax.set_xticks(range(len(tree)), [wrap(word, 15) for word in tree.words], size=8)
    ax.set_ylabel("depth")


def _figure(kind: str, chosen: Sequence[tuple[Tree, np.ndarray]]) -> Figure:
    figure, axes = panels(11, 0.4 + 2.2 * len(chosen), len(chosen))
    draw = _depths if kind == "depth" else _edges
    for ax, (tree, predicted) in zip(axes[:, 0], chosen, strict=True):
        draw(ax, tree, predicted)
    legend(figure, axes)
    return figure


def examples(kind: str, trees: Sequence[Tree], predicted: Sequence[np.ndarray]) -> Picture:
    """The first sentences of a readable length, not chosen for how well they came out."""
    pairs = zip(trees, predicted, strict=True)
    chosen = sorted(pairs, key=lambda pair: abs(len(pair[0]) - EXAMPLE_WORDS))[:EXAMPLES]
    name = "depths" if kind == "depth" else "trees"
    return Picture(name, name.title(), partial(_figure, kind, chosen))
