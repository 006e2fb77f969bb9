"""Whether p-values and verdicts mean what they say, on simulated studies.

    python analyses/calibration.py [verdicts] [slopes] [lopsided] [assumptions]

The tests import the `*_trial` functions for a small seeded version.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from inputs import REPORTS

from causalprobe import Layout, Margins, Truth
from causalprobe.files.results import write_csv
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.multiplicity import holm
from causalprobe.study.analysis.assumptions.judging import judge
from causalprobe.study.analysis.assumptions.paper import A6_PRIME, ASSUMPTIONS
from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.hypotheses import DISTANCES, slope
from causalprobe.study.analysis.rules import GAP, RULES
from causalprobe.study.analysis.verdicts import DIRECTIONS, Change
from causalprobe.study.simulation.simulator import Simulator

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
# With γ = 0 and no damage nearby, every arm has the same expected error, so all rules sit on the
# boundary of their null at once.
NULL = replace(
    LIKE_BERT, alpha=0.05, gamma=0, alpha_ratio={}, arm_sd=0.05, Delta=lambda d: 1.0 * (d > 20)
)
# α is constant, but the arms move the error through γ and Δ, so the other scale shows a change.
CONSTANT = Truth(alpha=0.1, gamma=0.5, alpha_ratio={}, arm_sd=0.01, epsilon=0.02)
AT_MARGINS = {"match-subject": 0.8, "verb-spherical": 0.8, "subject-spherical": 1.25}
AT_MARGINS |= {"subject-verb-conical": 0.8, "distractor-verb-conical": 1.25}
EFFECTS = {"verb-spherical": 0.75, "subject-spherical": 1.33}
# These break A6, but the error still depends on nothing except A6′'s five arguments.
FIVE_ARGUMENTS = {
    "kept, weak subject": {"subject_weight": 0.3, "epsilon": 0.08, "ceiling": 0.5},
    "kept, logistic link": {"link": "logistic", "alpha": 2.0, "epsilon": 0.02, "gamma": 0.5},
}
DEFAULT = Layout(radii=1, templates=60, probes=5)


@dataclass(frozen=True)
class Scenario:
    truth: Truth
    layout: Layout = DEFAULT
    metric: str = "prob"

    def pooled(self, seed, ratios=None):
        truth = replace(self.truth, alpha_ratio=ratios or {})
        return scopes(Simulator(truth, self.layout, seed).means(self.metric), self.metric)["all"]


SCENARIOS = {
    "no template or probe effects": Scenario(NULL),
    "60 strong templates": Scenario(replace(NULL, template_sd=0.15)),
    "12 strong templates": Scenario(
        replace(NULL, template_sd=0.15), replace(DEFAULT, templates=12)
    ),
    "5 probes that differ": Scenario(replace(NULL, probe_sd=0.05)),
    "templates and probes": Scenario(replace(NULL, template_sd=0.15, probe_sd=0.05)),
    "constant α, linear link": Scenario(CONSTANT),
    "constant α, logistic link": Scenario(replace(CONSTANT, link="logistic", alpha=2.0)),
    "8 × 7 strong lemmas": Scenario(
        replace(NULL, arm_sd=0.1), Layout(subjects=8, distractors=7, items=SIZES, radii=1)
    ),
    "0/1 metric": Scenario(replace(NULL, template_sd=0.15), metric="sd"),
}


def primary(rule, e):
    return [c for c in apply_rule(rule, [e], Margins(), by_radius=False) if c.primary]


def false_verdicts(e, rules=RULES[:3]):
    """Where no arm changes α. `one test` is uncorrected and on the first scale alone."""
    rates = {}
    for rule in rules:
        family = primary(rule, e)
        rates[rule.name, "one test"] = np.mean([c.outcome.p_value < 0.05 for c in family])
        rates[rule.name, "any verdict"] = any(c.verdict in DIRECTIONS for c in family)
    rates["all", "any verdict"] = any(rates[rule.name, "any verdict"] for rule in rules)
    return rates


def null_trial(scenario, seed):
    e = scenario.pooled(seed)
    lemmas_alone = replace(e, clusters=e.clusters.holding_fixed(["template", "probe"]))
    p = [GAP.test(lemmas_alone, arm, None, Margins()).p_value for arm in e.targeted]
    return false_verdicts(e) | {("gap", "any, by lemmas and one scale"): min(holm(p)) < 0.05}


def margin_trial(scenario, seed):
    """Every ratio is on a margin, so it is neither within them nor beyond."""
    family = primary(GAP, scenario.pooled(seed, AT_MARGINS))
    within = (c.within_margins or c.verdict == Change.EQUIVALENT for c in family)
    rates = {("gap", "any within the margins"): any(within)}
    if not scenario.truth.logistic:  # "beyond" is judged in probability, which is then not on one
        rates["gap", "any beyond the margins"] = any(c.beyond_margins for c in family)
    return rates


def power_trial(scenario, seed):
    verdicts = {c.intervention: c.verdict for c in primary(GAP, scenario.pooled(seed, EFFECTS))}
    return {
        ("gap", f"power at {ratio}"): verdicts[arm] == DIRECTIONS[ratio > 1]
        for arm, ratio in EFFECTS.items()
    }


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
    usual = Truth(template_sd=0.05, probe_sd=0.02)

    def violated(assumptions, **changes):
        e = scopes(Simulator(replace(usual, **changes), layout, seed).means(), "prob")["all"]
        return {a.name: judge(a, e)[0].verdict == "violated" for a in assumptions}

    rates = {(name, "kept"): x for name, x in violated(ASSUMPTIONS).items()}
    for a in ASSUMPTIONS:
        rates[a.name, "broken"] = violated([a], violate=[a.name])[a.name]
    for state, changes in FIVE_ARGUMENTS.items():
        rates[A6_PRIME.name, state] = violated([A6_PRIME], **changes)[A6_PRIME.name]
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


def verdicts():
    for name, scenario in SCENARIOS.items():
        for trial, count in ((null_trial, 1000), (margin_trial, 400), (power_trial, 200)):
            trials = (trial(scenario, seed) for seed in range(count))
            yield summarise(trials, ("rule", "outcome"), scenario=name)


def slopes():
    for subjects, distractors in LEMMAS:
        layout = Layout(subjects=subjects, distractors=distractors, items=SIZES)
        trials = (slope_trial(layout, seed) for seed in range(1000))
        yield summarise(trials, ("level",), lemmas=f"{subjects} × {distractors}")


def lopsided():
    for name, datasets in LOPSIDED.items():
        yield summarise(lopsided_trials(datasets, 4000), ("level",), datasets=name)


def assumptions():
    trials = (assumption_trial(Layout(), seed) for seed in range(200))
    yield summarise(trials, ("assumption", "state"))


def record(name, tables):
    kept = []
    for table in tables:
        print(table.round(4).to_string(index=False), flush=True)
        kept.append(table)
    write_csv(REPORTS / "calibration" / f"{name}.csv", pd.concat(kept))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (verdicts, slopes, lopsided, assumptions)}
    for name in sys.argv[1:] or parts:
        record(name, parts[name]())
