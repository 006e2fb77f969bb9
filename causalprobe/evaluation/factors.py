"""What a set of minimal pairs repeats, and so what its intervals must be clustered on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalprobe.errors import InputError
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.header import column_name
from causalprobe.files.levels import EMPTY, Levels
from causalprobe.inference.families import FEW_LEVELS
from causalprobe.prompts.agreement import LEMMAS

SHARED_WORDS = ("opening", "contrast")
DESIGN = ("uid", "suite", "template")  # BLiMP's paradigm, SyntaxGym's, and our template


@dataclass(frozen=True)
class PairFactors:
    names: tuple[str, ...] = ()
    by_user: bool = False

    def codes(self, pairs: pd.DataFrame) -> dict[str, np.ndarray]:
        """A pair with an empty cell is a level of its own.

        A few paradigms or contrasts, such as is|are and has|have, are the whole of a design and no
        sample from more, so they are held fixed and left out here.
        """
        codes, titles = {}, {column_name(title): title for title in pairs}
        for name in self.names:
            column = pairs[titles[name]].astype("string").fillna("")
            levels = Levels().codes(list(column))
            levels = np.where(levels == EMPTY, -pairs["pair"].to_numpy(int), levels)
            may_be_fixed = not self.by_user and name in (*SHARED_WORDS, *DESIGN)
            if not may_be_fixed or column[column != ""].nunique() >= FEW_LEVELS:
                codes[name] = pd.factorize(levels)[0]
        return codes


def choose_factors(
    pairs: Sequence[MinimalPair], table: pd.DataFrame, clusters: tuple[str, ...]
) -> tuple[PairFactors, PairFactors]:
    """Those of the error rates, and those of the paired tests. `table` has the pairs' columns."""
    filled = {column_name(x): x for x in table if any(table[x].astype("string").fillna(""))}
    # The user means their own column, where it has made way for one of ours.
    clusters = tuple(f"input_{name}" if f"input_{name}" in filled else name for name in clusters)
    for name in clusters:
        if name not in filled:
            known = ", ".join(filled.values())
            raise InputError(f"The pairs have no column {name} to cluster on (they have: {known}).")
    if clusters:
        return PairFactors(clusters, by_user=True), PairFactors(clusters, by_user=True)
    of_layouts = tuple(dict.fromkeys(name for pair in pairs for name in pair.factors))
    of_tests = [*of_layouts, *(name for name in (*LEMMAS, "item", *DESIGN) if name in filled)]
    if not all(pair.factors or (pair.subject and pair.distractor) for pair in pairs):
        of_tests += SHARED_WORDS
    return PairFactors(of_layouts), PairFactors(tuple(dict.fromkeys(of_tests)))
