"""The rows of steering.csv. They are one family, for the items' test and for the rank test."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.inference.draws import LIKE_RANDOM, among_draws, central_range, rank_test
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.families import Direction
from causalprobe.inference.judging import LEVEL_COLUMNS, ROUNDING, Judge, interval_columns, mean_of
from causalprobe.inference.reasons import Cause, Reason, say
from causalprobe.prompts.scopes import Scope
from causalprobe.reporting.family import factor_warnings
from causalprobe.reporting.phrases import scope_columns

COLUMNS = """dataset site dose effect ci_low ci_high random_low random_high p_random reversed damage
    random_damage verdict reason isotropic_low isotropic_high p_isotropic isotropic_damage p_items
    items covers held_fixed in_each skew_risk""".split()
_SIGNS = {1: Direction.HIGHER.value, -1: Direction.LOWER.value, 0: Direction.INCONCLUSIVE.value}


class Why(Cause):
    STANDS_OUT = "it differs from the references' mean across the items, and stands out among them"
    ONLY_LONGER = "it stands out among the flipped vectors, but not among random ones of its norm"
    LIKE_RANDOM = "it differs from the references' mean, but does not stand out among them"
    UNCLEAR = "across the items, or in one of a few levels, it may equal the references' mean"
    NOT_FINITE = "the model's output is not finite under some direction; try a smaller dose"


def verdict(judge: Judge, excess: np.ndarray, row: dict[str, Any]) -> tuple[str, Reason]:
    """`excess` is each item's effect, less its mean over the references."""
    if np.isnan(row["p_random"]):
        return _SIGNS[0], Reason(Why.NOT_FINITE)
    if not (sign := judge.sign(excess)):
        return _SIGNS[0], mean_of(judge.clusters, excess).problem or Reason(Why.UNCLEAR)
    if among_draws(_SIGNS[sign], row["p_random"]) == LIKE_RANDOM:
        return LIKE_RANDOM, Reason(Why.LIKE_RANDOM)
    if among_draws(_SIGNS[sign], row["p_isotropic"]) == LIKE_RANDOM:  # it outgrows its flips
        return LIKE_RANDOM, Reason(Why.ONLY_LONGER)
    return _SIGNS[sign], Reason(Why.STANDS_OUT)


def steering(
    samples: np.ndarray, cells: Sequence[tuple[str, float]], draws: int, scopes: Sequence[Scope]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """steering.csv, levels.csv and warnings, from (items, cells, directions, effect or damage).

    The `draws` directions after the vector are its references. The last `draws` are isotropic.
    """
    samples = np.where(np.isfinite(samples), samples, np.nan)
    by_scope = [np.tensordot(x.clusters.crossing.weights, samples[x.rows], 1) for x in scopes]
    effects, damages = np.moveaxis(np.vstack(by_scope), 2, 0)  # each (rows, directions)
    references, columns = slice(1, 1 + draws), {"damage": damages[:, 0]}
    for name, own in (("random", references), ("isotropic", slice(-draws, None))):
        columns[f"{name}_low"], columns[f"{name}_high"] = central_range(effects[:, own])
        columns[f"p_{name}"] = rank_test(effects[:, 0], effects[:, own])
        columns[f"{name}_damage"] = damages[:, own].mean(1)
    level = LEVEL / (len(scopes) * sum(dose != 0 for _, dose in cells))
    rows, levels, means = [], [], []
    for number, (scope, (cell, (site, dose))) in enumerate(product(scopes, enumerate(cells))):
        labels: dict[str, Any] = {"dataset": scope.name, "site": site, "dose": dose}
        row = labels | {name: own[number] for name, own in columns.items()}
        y, judge = samples[scope.rows, cell, 0, 0], Judge(scope.clusters, level, scope.levels)
        excess = y - samples[scope.rows, cell, references, 0].mean(1)
        means.append(mean := mean_of(scope.clusters, y))
        row["verdict"], reason = verdict(judge, excess, row)
        row |= interval_columns("effect", mean, "ci")
        row["reversed"] = scope.clusters.mean(y * np.sign(mean.value) < -ROUNDING.rounding).value
        row |= {"reason": say(reason), "p_items": judge.p_adjusted(excess), "items": mean.n}
        rows.append(row | scope_columns(mean, scope.fixed, judge.factors))
        if len(scopes) == 1 or scope is not scopes[0]:  # the pooled rows would repeat them
            levels += [labels | own for own in judge.by_level(mean_of, y)]
    by_level = pd.DataFrame(levels, columns=[*COLUMNS[:3], *LEVEL_COLUMNS])
    return pd.DataFrame(rows, columns=COLUMNS), by_level, [*factor_warnings(means)]
