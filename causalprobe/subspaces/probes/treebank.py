"""Dependency trees from CoNLL-U and CoNLL-U Plus."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import conllu
import numpy as np
from conllu.exceptions import ParseException
from scipy.sparse import csgraph

from causalprobe.errors import InputError
from causalprobe.files.text import open_file
from causalprobe.files.treebanks import read_sentences, words_of


@dataclass(frozen=True)
class Tree:
    words: tuple[str, ...]
    heads: tuple[int, ...]  # index of each word's head; -1 for the root
    punctuation: tuple[bool, ...]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def distances(self) -> np.ndarray:
        """Edges between each two words, (T, T); infinite where the heads form no tree."""
        edges = np.zeros((len(self), len(self)))
        for word, head in enumerate(self.heads):
            if head >= 0:
                edges[word, head] = 1
        return csgraph.floyd_warshall(edges, directed=False).astype(np.float32)

    @property
    def depths(self) -> np.ndarray:
        """Edges from the root to each word, (T,)."""
        return self.distances[self.heads.index(-1)]


def _tree(sentence: conllu.TokenList) -> Tree | None:
    if not (tokens := words_of(sentence)):
        return None
    heads = [token.get("head") for token in tokens]
    if any(head is None or not 0 <= head <= len(tokens) for head in heads):
        raise ParseException("a word has no head in the sentence")
    tree = Tree(
        words=tuple(token["form"] for token in tokens),
        heads=tuple(token["head"] - 1 for token in tokens),
        punctuation=tuple(token["upos"] == "PUNCT" for token in tokens),
    )
    if heads.count(0) != 1 or (len(tree) <= 512 and np.isinf(tree.distances).any()):
        raise ParseException("its heads do not form one tree")
    return tree


def read_treebank(path: str | Path) -> list[Tree]:
    with open_file(path) as file:
        trees = [tree for tree in read_sentences(file, _tree) if tree is not None]
    if not trees:
        raise InputError(f"{path} holds no sentences.")
    return trees
