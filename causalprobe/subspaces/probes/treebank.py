"""Dependency trees from CoNLL-U and CoNLL-U Plus."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import conllu
import numpy as np
from conllu.exceptions import ParseException
from scipy.sparse import csgraph

from causalprobe.errors import InputError, first_line
from causalprobe.files.text import PADDING, File, open_file

T = TypeVar("T")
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


def words_of(sentence: conllu.TokenList) -> list[conllu.Token]:
    """Multiword rows (1-2) and empty nodes (8.1) have tuples for ids and no place in the tree."""
    tokens = [token for token in sentence if isinstance(token["id"], int)]
    if [token["id"] for token in tokens] != list(range(1, len(tokens) + 1)):
        raise ParseException("its words are not numbered 1, 2, 3, …")
    return tokens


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


def _columns(path: str | Path, declared: str) -> list[str]:
    columns = declared.lower().split()
    if missing := [name for name in ("id", "form", "upos", "head") if name not in columns]:
        raise InputError(f"{path} lacks {', '.join(missing).upper()} in its global.columns.")
    return columns


def _parse(comments: list[str], block: list[str], columns: list[str] | None) -> conllu.TokenList:
    # Tabs alone separate fields: a form may hold spaces, on which the library would split.
    rows = [
        "\t".join(re.sub(" +", " ", f.strip()) or "_" for f in row.split("\t")) for row in block
    ]
    (sentence,) = conllu.parse("\n".join([*comments, *rows]) + "\n", fields=columns)
    return sentence


def read_sentences(file: File, convert: Callable[[conllu.TokenList], T]) -> Iterator[T]:
    """`convert` of each sentence of CoNLL-U, or of a file that names its columns as Plus does."""
    comments: list[str] = []
    block: list[str] = []
    start, columns = 0, None
    with file.text() as text:
        lines = [*text, ""]
    for number, line in enumerate(lines, start=1):
        line = line.strip(PADDING)
        if declared := _COLUMNS.match(line):
            columns = _columns(file.name, declared[1])
        elif line.startswith("#"):
            comments.append(line)
        elif line:
            start = start if block else number
            block.append(line)
        elif block:
            try:
                yield convert(_parse(comments, block, columns))
            except (ParseException, ValueError) as error:
                raise InputError(
                    f"{file.name}, sentence at line {start}, is not CoNLL-U: {first_line(error)}."
                ) from error
            comments, block = [], []


def read_treebank(path: str | Path) -> list[Tree]:
    with open_file(path) as file:
        trees = [tree for tree in read_sentences(file, _tree) if tree is not None]
    if not trees:
        raise InputError(f"{path} holds no sentences.")
    return trees
