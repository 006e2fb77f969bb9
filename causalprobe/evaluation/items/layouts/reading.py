"""The pairs of a design, or of files, whose layout is told from their content."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts import clams, syntaxgym, tables, tokenised, treebanks
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import near_duplicates
from causalprobe.files.tables import is_binary
from causalprobe.files.text import open_file
from causalprobe.files.treebanks import is_treebank
from causalprobe.progress import note
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.prompts.agreement.stimuli import MAX_STIMULI
from causalprobe.settings import POOLED, Design


def _by_layout(path: Path, name: Callable[..., str]) -> Iterator[MinimalPair]:
    """`name` gives the file's condition, from any name that the file gives itself."""
    with nullcontext(path) if path.is_dir() else open_file(path) as file:
        if isinstance(file, Path) or is_binary(file):
            yield from tables.read(file, name())
        elif suite := syntaxgym.as_suite(file):
            yield from syntaxgym.read(file, suite, name(syntaxgym.meta(suite, "name")))
        elif re.search(r"sentence[\s_-]+good", file.start, re.IGNORECASE):
            yield from tables.read(file, name())
        elif re.search(r"\blen[ _-]prefix\b", file.start, re.IGNORECASE):
            yield from tokenised.read_gulordava(file, name())
        elif tokenised.fits_linzen(file):
            yield from tokenised.read_linzen(file, name())
        elif is_treebank(file):
            yield from treebanks.read(file, name())
        else:  # the table's reader says what any other file lacks
            yield from (clams.read if clams.fits(file) else tables.read)(file, name())


def read_minimal_pairs(path: str | Path, taken: set[str] | None = None) -> list[MinimalPair]:
    """`taken` holds the names of earlier files, whose conditions this one's must not join."""
    path, taken = Path(path), set() if taken is None else taken

    def name(own: str = "") -> str:
        own = own or path.name.split(".")[0]
        own = f"{own} ({path})" if own in taken else own
        taken.add(own)
        return own

    if len(pairs := list(islice(_by_layout(path, name), MAX_STIMULI + 1))) > MAX_STIMULI:
        raise InputError(f"{path} has more than {MAX_STIMULI:,} pairs.")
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


def stimulus_pairs(design: Design) -> Iterator[MinimalPair]:
    """Each stimulus in all four combinations of the nouns' numbers."""
    for stimuli in candidate_stimuli(design):
        usable = islice((x for x in stimuli if not x.fault), design.resolved().items)
        for stimulus, plural, other in product(usable, (False, True), (False, True)):
            good, bad = (stimulus.write(plural, other, verb).text for verb in (plural, not plural))
            nouns = f"{stimulus.values[plural]} subject, {stimulus.values[other]} distractor"
            condition, columns = f"{stimulus.construction}: {nouns}", {"template": stimulus.label}
            lemmas = stimulus.forms("subject")[0], stimulus.forms("distractor")[0]
            yield MinimalPair(condition, good, bad, plural, *lemmas, columns, as_written=True)
