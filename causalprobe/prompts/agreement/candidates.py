"""The stimuli that a design asks for: built in, or from the user's file."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from causalprobe.files.cells import near_duplicates
from causalprobe.progress import note
from causalprobe.prompts.agreement.constructions import (
    CONSTRUCTIONS,
    crossed_stimuli,
    paper_stimuli,
    varied_templates,
)
from causalprobe.prompts.agreement.lexicon import read_lexicon
from causalprobe.prompts.agreement.stimuli import Stimulus, read_stimuli
from causalprobe.settings import Design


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
    rows = read_stimuli(design.stimuli, design.values)
    for stimulus in sorted(rows, key=attrgetter("sort_key")):  # so that row order does not matter
        groups.setdefault(stimulus.construction, []).append(stimulus)
    for warning in near_duplicates(groups, "construction"):
        note(warning)
    rng = np.random.default_rng(design.seed)
    return [[group[i] for i in rng.permutation(len(group))] for group in groups.values()]
