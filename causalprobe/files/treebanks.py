"""The sentences of CoNLL-U and CoNLL-U Plus."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import conllu
from conllu.exceptions import ParseException

from causalprobe.errors import InputError, first_line
from causalprobe.files.text import PADDING, File

T = TypeVar("T")
_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")


def is_treebank(file: File) -> bool:
    """A word's row comes first, where a table whose rows are numbered has its header."""
    lines = (line.strip(PADDING) for line in file.start.split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return bool(_COLUMNS.search(file.start) or re.match(r"\d[\d.-]* *(\t[^\t]*){9}", first))


def words_of(sentence: conllu.TokenList) -> list[conllu.Token]:
    """Multiword rows (1-2) and empty nodes (8.1) have tuples for ids and no place in the tree."""
    tokens = [token for token in sentence if isinstance(token["id"], int)]
    if [token["id"] for token in tokens] != list(range(1, len(tokens) + 1)):
        raise ParseException("its words are not numbered 1, 2, 3, …")
    return tokens


def _columns(path: str | Path, declared: str) -> list[str]:
    columns = declared.lower().split()
    if missing := [name for name in ("id", "form", "upos", "head") if name not in columns]:
        raise InputError(f"{path} lacks {', '.join(missing).upper()} in its global.columns.")
    return columns


def _tabbed(row: str) -> str:
    """Tabs alone separate fields: a form may hold spaces, on which the library would split."""
    return "\t".join(re.sub(" +", " ", field.strip()) or "_" for field in row.split("\t"))


def read_sentences(file: File, convert: Callable[[conllu.TokenList], T]) -> Iterator[T]:
    """`convert` of each sentence of CoNLL-U, or of a file that names its columns as Plus does."""
    block: list[str] = []
    start, columns = 0, None  # the line of the sentence's first word, once it has one
    lines = (line.strip(PADDING) for line in file.lines())
    for number, line in enumerate([*lines, ""], start=1):
        if declared := _COLUMNS.match(line):
            columns = _columns(file.name, declared[1])
        elif line.startswith("#"):
            block.append(line)
        elif line:
            start = start or number
            block.append(_tabbed(line))
        elif start:
            try:
                yield convert(conllu.parse("\n".join(block), fields=columns)[0])
            except (ParseException, ValueError) as error:
                raise InputError(
                    f"{file.name}, sentence at line {start}, is not CoNLL-U: {first_line(error)}."
                ) from error
            block, start = [], 0
