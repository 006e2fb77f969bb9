"""Which scorings of the same minimal pairs are tested against which, as a table for `test`."""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from causalprobe.study.pair_factors import Factors

CLEAN = "none"  # the perturbation of a pair as it was given
SCORING = ["model", "perturbation"]
COMPARISON = [*SCORING, "against"]
TESTED = ("sd", "margin")


def _comparisons(pairs: pd.DataFrame) -> Iterator[tuple[tuple[str, str], tuple[str, str], str]]:
    """A scoring, its reference and the reference's name."""
    models = list(pairs["model"].unique())
    for model in models:
        for name in pairs["perturbation"].unique():
            if name != CLEAN:
                yield (model, name), (model, CLEAN), "unperturbed"
    for earlier, later in combinations(models, 2):
        yield (later, CLEAN), (earlier, CLEAN), earlier


def compared_pairs(pairs: pd.DataFrame, factors: Factors) -> tuple[pd.DataFrame, list[str]]:
    """A row for each comparison and each pair that both its sides scored; and the factors."""
    scorings = {key: own.set_index("pair")[list(TESTED)] for key, own in pairs.groupby(SCORING)}
    sides = [
        scorings[scoring]
        .join(scorings[reference].add_suffix("_reference"))
        .dropna()
        .assign(**dict(zip(COMPARISON, (*scoring, against), strict=True)))
        for scoring, reference, against in _comparisons(pairs)
    ]
    if not sides:
        return pd.DataFrame(), []
    table = pd.concat(sides).reset_index()
    tested = pairs[pairs["pair"].isin(table["pair"])].drop_duplicates("pair")
    codes = pd.DataFrame(factors.codes(tested), index=tested["pair"])
    return table.join(codes, on="pair"), list(codes)
