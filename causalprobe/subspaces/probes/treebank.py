"""Dependency trees from CoNLL-U and CoNLL-U Plus."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import conllu
import numpy as np
from conllu.exceptions import ParseException
from scipy.sparse import csgraph

from causalprobe.errors import InputError, first_line
from causalprobe.files.text import PADDING, open_text

_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")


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


def _tree(block: list[str], columns: list[str] | None) -> Tree | None:
    # Tabs alone separate fields: a form may hold spaces, on which the library would split.
    rows = ["\t".join(" ".join(f.split()) or "_" for f in row.split("\t")) for row in block]
    (sentence,) = conllu.parse("\n".join(rows) + "\n", fields=columns)
    # Multiword rows (1-2) and empty nodes (8.1) have tuples for ids and no place in the tree.
    tokens = [token for token in sentence if isinstance(token["id"], int)]
    if not tokens:
        return None
    if [token["id"] for token in tokens] != list(range(1, len(tokens) + 1)):
        raise ParseException("its words are not numbered 1, 2, 3, …")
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


def _columns(path: str | Path, declared: str) -> list[str]:
    columns = declared.lower().split()
    if missing := [name for name in ("id", "form", "upos", "head") if name not in columns]:
        raise InputError(f"{path} lacks {', '.join(missing).upper()} in its global.columns.")
    return columns


def read_treebank(path: str | Path) -> list[Tree]:
    """Every sentence of a CoNLL-U file, or of one that names its columns as CoNLL-U Plus does."""
    trees: list[Tree] = []
    block: list[str] = []
    start, columns = 0, None
    with open_text(path) as file:
        lines = [*file, ""]
    for number, line in enumerate(lines, start=1):
        line = line.strip(PADDING)
        if declared := _COLUMNS.match(line):
            columns = _columns(path, declared[1])
        if line.startswith("#"):
            continue
        if line:
            start = start if block else number
            block.append(line)
        elif block:
            try:
                tree = _tree(block, columns)
            except (ParseException, ValueError) as error:
                raise InputError(
                    f"{path}, sentence at line {start}, is not CoNLL-U: {first_line(error)}."
                ) from error
            if tree is not None:
                trees.append(tree)
            block = []
    if not trees:
        raise InputError(f"{path} holds no sentences.")
    return trees
