"""Telling a file's layout from its content."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts import clams, syntaxgym, tables, tokenised, treebanks
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import near_duplicates
from causalprobe.files.tables import is_binary
from causalprobe.files.text import File, as_path, open_file
from causalprobe.files.treebanks import is_treebank
from causalprobe.progress import note
from causalprobe.prompts.agreement.stimuli import MAX_STIMULI
from causalprobe.settings import POOLED

Name = Callable[[str], str]  # a condition for a file, from the name that it gives itself, if any


def _by_layout(file: File, name: Name) -> Iterable[MinimalPair]:
    if is_binary(file):
        return tables.read(file, name(""))
    if suite := syntaxgym.as_suite(file):
        return syntaxgym.read(file, suite, name(syntaxgym.name_of(suite)))
    layouts = (
        (tables.fits, tables.read),
        (tokenised.fits_gulordava, tokenised.read_gulordava),
        (tokenised.fits_linzen, tokenised.read_linzen),
        (is_treebank, treebanks.read),
        (clams.fits, clams.read),
    )
    # The table's reader says what any other file lacks.
    return next((read for fits, read in layouts if fits(file)), tables.read)(file, name(""))


def _within_limit(path: Path, pairs: Iterable[MinimalPair]) -> list[MinimalPair]:
    if len(kept := list(islice(pairs, MAX_STIMULI + 1))) > MAX_STIMULI:
        raise InputError(f"{path} has more than {MAX_STIMULI:,} pairs.")
    return kept


def read_minimal_pairs(path: str | Path, taken: set[str] | None = None) -> list[MinimalPair]:
    """`taken` holds the names of earlier files, whose conditions this one's must not join."""
    path, taken = as_path(path), set() if taken is None else taken

    def name(own: str) -> str:
        own = own or path.name.split(".")[0]
        own = f"{own} ({path})" if own in taken else own
        taken.add(own)
        return own

    if path.is_dir():
        pairs = _within_limit(path, tables.read(path, name("")))
    else:
        with open_file(path) as file:
            pairs = _within_limit(path, _by_layout(file, name))
    for warning in near_duplicates((pair.condition for pair in pairs), "condition"):
        note(f"Warning: {warning}")
    return pairs


def read_files(paths: Sequence[Path]) -> Iterator[MinimalPair]:
    taken: set[str] = set()
    for path in paths:
        for pair in read_minimal_pairs(path, taken):
            # The pooled row has that name, and a reader could not tell the two apart.
            condition = f"input_{POOLED}" if pair.condition == POOLED else pair.condition
            yield replace(pair, condition=condition, columns={"file": str(path), **pair.columns})
