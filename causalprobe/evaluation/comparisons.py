"""Testing two scorings of the same minimal pairs against each other."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from causalprobe.evaluation.factors import PairFactors
from causalprobe.evaluation.verdicts import TIE
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.paired import paired_difference
from causalprobe.prompts.agreement import BINARY
from causalprobe.reporting.family import factor_warnings, family_rows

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


def compared_pairs(pairs: pd.DataFrame, factors: PairFactors) -> tuple[pd.DataFrame, list[str]]:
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


def paired_tests(pairs: pd.DataFrame, factors: PairFactors) -> tuple[pd.DataFrame, list[str]]:
    """Every comparison in one family for each outcome, and the warnings that go with them."""
    table, names = compared_pairs(pairs, factors)
    if table.empty:
        return pd.DataFrame(columns=["outcome", *COMPARISON]), []
    clusters = Clusters(np.zeros(len(table), int), {name: table[name].to_numpy() for name in names})
    comparisons = dict(sorted(table.groupby(COMPARISON).indices.items()))
    labels = pd.DataFrame(list(comparisons), columns=COMPARISON)
    families = []
    notes: list[str] = []
    for outcome in TESTED:
        own, reference = table[outcome].to_numpy(), table[f"{outcome}_reference"].to_numpy()
        own = np.where(np.abs(own - reference) <= TIE, reference, own)
        step, bounds = (1.0, (-1.0, 1.0)) if outcome in BINARY else (0.0, None)
        tests = [
            paired_difference(clusters.take(at), own[at], reference[at], step=step, bounds=bounds)
            for at in comparisons.values()
        ]
        families.append(labels.join(family_rows(tests, "pair", names)))
        families[-1].insert(0, "outcome", outcome)
        notes += (f"For {outcome}: {note}" for note in factor_warnings([t.mean for t in tests]))
    rows = pd.concat(families, ignore_index=True)
    few_levels = [name for name in factors.names if name not in names]
    held_fixed = [", ".join(filter(None, [own, *few_levels])) for own in rows["held_fixed"]]
    return rows.assign(held_fixed=held_fixed), notes
