"""Hewitt and Manning's scores for predicted tree distances and depths."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata
from torch import Tensor

from causalprobe.subspaces.probes.treebank import Tree

SPEARMAN_LENGTHS = range(5, 51)
MAIN_SCORE = {"distance": "uuas", "depth": "root_accuracy"}  # for each kind of probe
SCORE_NAMES = {"uuas": "UUAS", "root_accuracy": "root accuracy"}


def predict(kind: str, B: np.ndarray, words: Tensor) -> np.ndarray:
    """words (T, W) -> squared distances (T, T), or squared norms (T,) for a depth probe."""
    x = words.float().numpy() @ B.T
    return squareform(pdist(x, "sqeuclidean")) if kind == "distance" else (x**2).sum(1)


def chain(kind: str, tree: Tree) -> np.ndarray:
    """The baseline in which each word depends on the one before it."""
    position = np.arange(len(tree), dtype=float)
    return np.abs(position[:, None] - position) if kind == "distance" else position


def spanning_edges(distances: np.ndarray, tree: Tree) -> set[tuple[int, int]]:
    """The minimum spanning tree over the words that are not punctuation."""
    words = np.flatnonzero(~np.array(tree.punctuation))
    if len(words) < 2:
        return set()
    # SciPy reads 0 as "no edge"; adding 1 to every edge leaves the minimum where it was.
    rows, columns = csgraph.minimum_spanning_tree(distances[np.ix_(words, words)] + 1).nonzero()
    return {(min(a, b), max(a, b)) for a, b in zip(words[rows], words[columns], strict=True)}


def _spearman(predicted: Sequence[np.ndarray], gold: Sequence[np.ndarray]) -> float:
    """Averaged over words (for distances), then within each length from 5 to 50, then over them."""
    by_length = defaultdict(list)
    for ours, theirs in zip(predicted, gold, strict=True):
        if len(theirs) in SPEARMAN_LENGTHS:
            a, b = (rankdata(np.atleast_2d(x), axis=1) - (len(x) + 1) / 2 for x in (ours, theirs))
            scale = np.sqrt((a**2).sum(1) * (b**2).sum(1))
            by_length[len(theirs)].extend((a * b).sum(1) / np.where(scale > 0, scale, 1))
    return float(np.mean([np.mean(r) for r in by_length.values()])) if by_length else np.nan


def score(kind: str, predicted: Sequence[np.ndarray], trees: Sequence[Tree]) -> dict[str, float]:
    """UUAS and Spearman for distances; root accuracy and Spearman for depths."""
    pairs = list(zip(predicted, trees, strict=True))
    if kind == "depth":
        roots = [
            np.argmin(np.where(tree.punctuation, np.inf, depths)) == tree.heads.index(-1)
            for depths, tree in pairs
        ]
        spearman = _spearman(predicted, [tree.depths for tree in trees])
        return {"root_accuracy": float(np.mean(roots)), "spearman": spearman}
    recovered = total = 0
    for distances, tree in pairs:
        gold = spanning_edges(tree.distances, tree)
        recovered += len(gold & spanning_edges(distances, tree))
        total += len(gold)
    spearman = _spearman(predicted, [tree.distances for tree in trees])
    return {"uuas": recovered / total if total else np.nan, "spearman": spearman}
