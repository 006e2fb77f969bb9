"""Whether p-values and verdicts mean what they say, on simulated studies.

    python analyses/calibration.py [tests] [slopes] [lopsided] [assumptions]

The tests import the `*_trial` functions for a small seeded version.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from inputs import REPORTS
from scipy.special import stdtr
from threadpoolctl import threadpool_limits

from causalprobe import Layout, Margins, Truth
from causalprobe.files.results import write_csv
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.multiplicity import holm
from causalprobe.study.assumptions.judging import judge
from causalprobe.study.assumptions.paper import ASSUMPTIONS
from causalprobe.study.comparisons import apply_rule
from causalprobe.study.evidence import scopes
from causalprobe.study.hypotheses import DISTANCES, slope
from causalprobe.study.rules import GAP, RULES
from causalprobe.study.simulation import Simulator

LEMMAS = ((8, 7), (60, 60))
SIZES = (15, 30, 45, 60, 90, 120)  # the default run's 360 items, shared out unequally
# Each dataset's items and lemmas; a dataset with few of either still counts as much as any.
LOPSIDED = {
    "60 and 2 items": [(60, 60), (2, 2)],
    "60 and 5 items": [(60, 60), (5, 5)],
    "five of 60 items, one of 2": [(60, 60)] * 5 + [(2, 2)],
    "twenty of 2 items": [(2, 2)] * 20,
    "twenty of 7 items": [(7, 7)] * 20,
    "60 and 3 lemmas": [(60, 60), (60, 3)],
    "twenty of 2 lemmas": [(20, 2)] * 20,
}
LIKE_BERT = Truth(
    alpha=0.025, gamma=0.06, epsilon=0.08, ceiling=0.5, alpha_ratio={"match-subject": 0.8}
)
# With γ = 0 and no damage nearby, every arm has the same expected error, so all four rules sit on
# the boundary of their null at once. Lemmas differ strongly in how each arm affects them.
NULL = replace(
    LIKE_BERT, alpha=0.05, gamma=0, alpha_ratio={}, arm_sd=0.1, Delta=lambda d: 1.0 * (d > 20)
)
AT_MARGIN = replace(
    NULL,
    alpha_ratio={
        "match-subject": 0.8,
        "verb-spherical": 0.8,
        "subject-spherical": 1.25,
        "subject-verb-conical": 0.8,
        "distractor-verb-conical": 1.25,
    },
    arm_sd=0.03,  # small enough that equivalence is within reach
)


def _plain_t(outcome, rule):
    """The paired t test that ignores lemmas, with the sides that the rule has."""
    y = outcome.targeted - outcome.reference
    t = y.mean() / y.std(ddof=1) * np.sqrt(len(y)) if y.std() > 0 else 0.0
    sides = {"baseline": stdtr(len(y) - 1, -t), "match-subject": stdtr(len(y) - 1, t)}
    return sides.get(rule, 2 * stdtr(len(y) - 1, -abs(t)))


def null_trial(layout, metric, seed):
    """For each rule, the share of one study's tests that reject a true null."""
    evidence = list(scopes(Simulator(NULL, layout, seed).means(metric), metric).values())
    rates = {}
    for applied in RULES:
        rule, found = (
            applied.name,
            apply_rule(applied, evidence[:2], evidence[0], Margins(), by_radius=False),
        )
        own = [c for c in found if c.intervention in c.evidence.targeted]
        pooled = [c for c in own if c.primary]
        rates[rule, "pooled test"] = np.mean([c.outcome.p_value < 0.05 for c in pooled])
        rates[rule, "first dataset"] = np.mean(
            [c.outcome.p_value < 0.05 for c in own if not c.primary]
        )
        rates[rule, "primary family"] = any(c.outcome.p_adjusted < 0.05 for c in pooled)
        rates[rule, "plain t"] = np.mean([_plain_t(c.outcome, rule) < 0.05 for c in pooled])
    pooled = scopes(Simulator(AT_MARGIN, layout, seed).means(metric), metric)["all"]
    gaps = apply_rule(GAP, [pooled], pooled, Margins(), by_radius=False)
    rates["equivalent", "pooled test"] = np.mean([c.outcome.p_equivalent < 0.05 for c in gaps])
    rates["equivalent", "primary family"] = any(
        c.outcome.p_equivalent_adjusted < 0.05 for c in gaps
    )
    return rates


def slope_trial(layout, seed):
    """The share of §3.5's slopes that are found where every true slope is 0.

    Each distance depends on the arm and the lemmas, as the gap does, but independently of it.
    """
    simulator, rng = Simulator(NULL, layout, seed), np.random.default_rng([seed, 2])
    means = simulator.means()
    arm = pd.factorize(np.array([a.intervention for a in means.arms]))[0]
    for distance in DISTANCES:
        lemmas = sum(
            rng.exponential(size=(arm.max() + 1, codes.max() + 1))[arm][:, codes]
            for codes in simulator.factors.values()
        )
        means.values[distance] = lemmas + rng.exponential(size=lemmas.shape)
    pooled = scopes(means, "prob")["all"]
    p = np.array([slope(pooled, distance, "gap").p_two_sided() for distance in DISTANCES])
    return {("pooled test",): np.mean(p < 0.05), ("primary family",): min(holm(p)) < 0.05}


def lopsided_trials(datasets, count):
    """Whether the pooled test rejects a true null, where no two datasets share a lemma."""
    rng = np.random.default_rng(0)
    dataset = np.repeat(np.arange(len(datasets)), [items for items, _ in datasets])
    s, d = (
        60 * dataset + np.concatenate([rng.permutation(n) % lemmas for n, lemmas in datasets])
        for _ in range(2)
    )
    clusters = Clusters(dataset, {"subject": s, "distractor": d})
    for _ in range(count):
        y = sum(rng.standard_normal(60 * len(datasets))[i] for i in (s, d, np.arange(len(s))))
        yield {("pooled test",): clusters.mean(y).p_two_sided() < 0.05}


def assumption_trial(layout, seed):
    """Whether each assumption is called violated where all hold, and where it alone is broken."""
    kept = scopes(Simulator(Truth(), layout, seed).means(), "prob")["all"]
    rates = {}
    for assumption in ASSUMPTIONS:
        # A3 is broken by an α that no arm moves, for any lemma.
        truth = Truth(
            violate=[assumption.name], arm_sd=0 if assumption.name == "A3" else Truth().arm_sd
        )
        broken = scopes(Simulator(truth, layout, seed).means(), "prob")["all"]
        for state, e in (("kept", kept), ("broken", broken)):
            rates[assumption.name, state] = judge(assumption, e)[0].verdict == "violated"
    return rates


def summarise(trials, names, **scenario):
    """Each rate with its Monte Carlo standard error, which takes the study as the unit."""
    rates = pd.DataFrame(list(trials)).astype(float)
    return pd.DataFrame(
        scenario
        | dict(zip(names, key, strict=True))
        | {"rate": x.mean(), "mc_error": x.sem(), "simulations": len(x)}
        for key, x in rates.items()
    )


def tests(pool):
    for (subjects, distractors), metric in product(LEMMAS, ("prob", "sd")):
        layout = Layout(subjects=subjects, distractors=distractors, items=SIZES, radii=1)
        trials = pool.map(partial(null_trial, layout, metric), range(2000), chunksize=50)
        yield summarise(
            trials, ("rule", "level"), lemmas=f"{subjects} × {distractors}", metric=metric
        )


def slopes(pool):
    for subjects, distractors in LEMMAS:
        trial = partial(
            slope_trial, Layout(subjects=subjects, distractors=distractors, items=SIZES)
        )
        trials = pool.map(trial, range(2000), chunksize=50)
        yield summarise(trials, ("level",), lemmas=f"{subjects} × {distractors}")


def lopsided(_pool):
    for name, datasets in LOPSIDED.items():
        yield summarise(lopsided_trials(datasets, 4000), ("level",), datasets=name)


def assumptions(pool):
    for subjects, distractors in LEMMAS:
        trial = partial(assumption_trial, Layout(subjects=subjects, distractors=distractors))
        trials = pool.map(trial, range(200), chunksize=10)
        yield summarise(trials, ("assumption", "state"), lemmas=f"{subjects} × {distractors}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tests, slopes, lopsided, assumptions)}
    with threadpool_limits(1), ProcessPoolExecutor() as pool:
        for name in sys.argv[1:] or parts:
            tables = []
            for table in parts[name](pool):
                print(table.round(4).to_string(index=False), flush=True)
                tables.append(table)
            write_csv(REPORTS / "calibration" / f"{name}.csv", pd.concat(tables))
