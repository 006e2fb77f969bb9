"""The stimuli that a design asks for: built in, or from the user's file."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path

import numpy as np

from causalprobe.errors import InputError
from causalprobe.files.cells import near_duplicates
from causalprobe.files.tables import is_binary
from causalprobe.files.text import open_file
from causalprobe.files.treebanks import is_treebank
from causalprobe.progress import note
from causalprobe.prompts.agreement.constructions import (
    CONSTRUCTIONS,
    crossed_stimuli,
    paper_stimuli,
    varied_templates,
)
from causalprobe.prompts.agreement.lexicon import read_lexicon
from causalprobe.prompts.agreement.stimuli import NUMBERS, Forms, Stimulus, read_stimuli
from causalprobe.prompts.treebank.stimuli import natural_stimuli
from causalprobe.settings import Design


def _read(path: str | Path, values: Forms) -> Sequence[Stimulus]:
    if Path(path).is_dir():
        return list(read_stimuli(path, values))
    with open_file(path) as file:
        if is_binary(file) or not is_treebank(file):
            return list(read_stimuli(file, values))
        if values != NUMBERS:
            raise InputError(f"{file.name} is a treebank, which gives items about number alone.")
        return natural_stimuli(file)


def candidate_stimuli(design: Design) -> list[Iterable[Stimulus]]:
    """For each construction, its stimuli in the order in which a run takes them."""
    design = design.resolved()
    if design.stimuli is None:
        lexicon = read_lexicon(design.lexicon or "wide")
        if design.templates == "paper":
            return [paper_stimuli(c, lexicon, design.seed) for c in CONSTRUCTIONS]
        return [
            crossed_stimuli(c, lexicon, varied_templates(c.subjects), design.seed)
            for c in CONSTRUCTIONS
        ]
    groups: dict[str, list[Stimulus]] = {}
    rows = _read(design.stimuli, design.values)
    for stimulus in sorted(rows, key=attrgetter("sort_key")):  # so that row order does not matter
        groups.setdefault(stimulus.construction, []).append(stimulus)
    for warning in near_duplicates(groups, "construction"):
        note(warning)
    rng = np.random.default_rng(design.seed)
    return [[group[i] for i in rng.permutation(len(group))] for group in groups.values()]
