"""Error rates of minimal pairs, and tests of one scoring of them against another."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from causalprobe.evaluation import CLEAN, COMPARISON, SCORING
from causalprobe.evaluation.factors import PairFactors
from causalprobe.evaluation.verdicts import TIE
from causalprobe.inference.clusters import FLOAT32_ROUNDING, Clusters, Resolution
from causalprobe.inference.paired import paired_difference
from causalprobe.prompts.agreement import BINARY, LEMMAS, OUTCOMES
from causalprobe.reporting.family import factor_warnings, family_rows
from causalprobe.reporting.phrases import counted, coverage
from causalprobe.settings import POOLED

RATE = ("metric", "error", "ci_low", "ci_high", "scored", "unscored", "interval")
BINS = {  # where each level starts
    "attractors": {"0": 0, "1": 1, "2": 2, "3": 3, "4 or more": 4},
    "distance": {"1": 1, "2": 2, "3 to 4": 3, "5 to 8": 5, "9 or more": 9},
}


def _interval(scored: pd.DataFrame, metric: str, factors: PairFactors) -> tuple[float, float, str]:
    """Its ends and its kind: by lemma, by the pairs' factors, or failing those by neither."""
    y, is_binary = scored[metric].to_numpy(float), metric in BINARY
    if len(y) < 2:
        return np.nan, np.nan, ""
    strata, step = np.zeros(len(y), int), float(is_binary)
    if not factors.by_user and (scored[list(LEMMAS)] != "").all(axis=None):
        lemmas = Clusters(strata, {role: pd.factorize(scored[role])[0] for role in LEMMAS})
        mean = lemmas.mean(y, Resolution(FLOAT32_ROUNDING * y.max(), step))
        if mean.levels and not mean.problem:
            return *mean.interval(), "clustered by lemma"
    if codes := factors.codes(scored):
        bounds = (0.0, 1.0) if is_binary else None
        test = paired_difference(Clusters(strata, codes), y, np.zeros(len(y)), step, bounds)
        if test.mean.levels and not test.estimate.problem:
            covered = coverage(test.mean.levels, ())["covers"]
            return *test.estimate.interval(), f"clustered by {covered}"
    if is_binary:
        low, high = proportion_confint(y.sum(), len(y), method="wilson")
        return low, high, "Wilson, ignoring lemmas"
    low, high = DescrStatsW(y).tconfint_mean()
    return low, high, "t, ignoring lemmas"


def _rates(pairs: pd.DataFrame, factors: PairFactors) -> Iterator[tuple[Any, ...]]:
    for metric in OUTCOMES:
        scored = pairs[pairs[metric].notna()]
        low, high, kind = _interval(scored, metric, factors)
        counts = len(scored), len(pairs) - len(scored)
        yield metric, scored[metric].mean(), *np.clip([low, high], 0, 1), *counts, kind


def error_rates(pairs: pd.DataFrame, factors: PairFactors | None = None) -> pd.DataFrame:
    """Over all pairs, each counting equally, and then by condition."""
    groups = ((POOLED, pairs), *pairs.groupby("condition"))
    rows = [(name, *rate) for name, own in groups for rate in _rates(own, factors or PairFactors())]
    return pd.DataFrame(rows, columns=["condition", *RATE])


def breakdown(pairs: pd.DataFrame, factors: PairFactors) -> pd.DataFrame:
    """Errors by attractors and by distance, where the pairs count them; pooled, then by condition."""
    rows = []
    for by in (name for name in BINS if name in pairs):
        counts = pd.to_numeric(pairs[by], errors="coerce").astype(float)
        edges, names = [*BINS[by].values(), np.inf], list(BINS[by])
        levels = pd.cut(counts[counts % 1 == 0], edges, right=False, labels=names).dropna()
        conditions = list(pairs.loc[levels.index].groupby("condition"))
        if len(conditions) > 1:
            conditions.insert(0, (POOLED, pairs))
        for condition, group in conditions:
            for level, own in group.groupby(levels, observed=True):
                rows += [(condition, by, level, *rate) for rate in _rates(own, factors)]
    return pd.DataFrame(rows, columns=["condition", "by", "level", *RATE])


def _comparisons(pairs: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], pd.DataFrame]]:
    """Each one's labels, and both its sides' scores, for the pairs that both scored."""
    scores = {key: own.set_index("pair")[["sd", "margin"]] for key, own in pairs.groupby(SCORING)}
    models, changes = pairs["model"].unique(), set(pairs["perturbation"]) - {CLEAN}
    references = {(model, name, "unperturbed"): model for model, name in product(models, changes)}
    references |= {(later, CLEAN, earlier): earlier for earlier, later in combinations(models, 2)}
    for labels, model in sorted(references.items()):
        reference = scores[model, CLEAN].add_suffix("_reference")
        yield labels, scores[labels[:2]].join(reference).dropna()


def paired_tests(pairs: pd.DataFrame, factors: PairFactors) -> tuple[pd.DataFrame, list[str]]:
    """Every comparison in one family for each outcome, and the warnings that go with them."""
    wanted = dict(_comparisons(pairs))
    sides, notes = {labels: both for labels, both in wanted.items() if len(both)}, []
    if missing := len(wanted) - len(sides):
        notes.append(f"In {counted(missing, 'comparison')}, no pair was scored on both sides.")
    if not sides:
        return pd.DataFrame(columns=["outcome", *COMPARISON]), notes
    tested = pairs[pairs["pair"].isin(pd.concat(sides.values()).index)].drop_duplicates("pair")
    codes, places = factors.codes(tested), pd.Index(tested["pair"])
    clusters, families = Clusters(np.zeros(len(tested), int), codes), []
    for outcome, step, bounds in (("sd", 1.0, (-1.0, 1.0)), ("margin", 0.0, None)):
        tests = []
        for both in sides.values():
            own, reference = both[outcome].to_numpy(), both[f"{outcome}_reference"].to_numpy()
            own = np.where(np.abs(own - reference) <= TIE, reference, own)
            taken = clusters.take(places.get_indexer(both.index))
            tests.append(paired_difference(taken, own, reference, step, bounds))
        labels = pd.DataFrame([(outcome, *own) for own in sides], columns=["outcome", *COMPARISON])
        families.append(labels.join(family_rows(tests, "pair", list(codes))))
        notes += (f"For {outcome}: {note}" for note in factor_warnings([t.mean for t in tests]))
    rows = pd.concat(families, ignore_index=True)
    few_levels = [name for name in factors.names if name not in codes]
    held_fixed = [", ".join(filter(None, [own, *few_levels])) for own in rows["held_fixed"]]
    return rows.assign(held_fixed=held_fixed), notes
