"""A control task after Hewitt and Liang (2019): trees that are fixed by word type and mean nothing.

A probe can learn them only by remembering words, so its subspace is a placebo for a real probe's.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist, squareform

from causalprobe.subspaces.probes.treebank import Tree

DIMENSIONS = 8


def _point(word: str, seed: int) -> np.ndarray:
    """Uniform in the unit cube, and the same wherever the word stands."""
    digest = hashlib.blake2b(f"{seed} {word}".encode(), digest_size=4 * DIMENSIONS).digest()
    return np.frombuffer(digest, "<u4") / 2**32


def _control_tree(tree: Tree, seed: int) -> Tree:
    points = np.stack([_point(word, seed) for word in tree.words])
    # SciPy reads 0 as "no edge"; adding 1 to every edge leaves the minimum where it was.
    edges = csgraph.minimum_spanning_tree(squareform(pdist(points) + 1))
    _, heads = csgraph.breadth_first_order(edges, points[:, 0].argmin(), directed=False)
    return replace(tree, heads=tuple(np.maximum(heads, -1).tolist()))


def control_trees(trees: Sequence[Tree], seed: int) -> list[Tree]:
    """Each sentence's minimum spanning tree over its words' random points; the lowest is the root."""
    return [_control_tree(tree, seed) for tree in trees]
