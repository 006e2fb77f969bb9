"""False verdicts on real noise: placebos made from the default run, in data/samples.parquet.

Each puts two real sets of rows in the places of an arm and its control, and exchanges them at
random for each level of a factor. So no effect is true on average, while the items keep their
skew and the levels their differences.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from calibration import false_verdicts, record, summarise
from inputs import ROOT

from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.rules import BASELINE_RULE, GAP
from causalprobe.study.samples.source import item_means

OUTCOMES = ("prob", "logit")
EXCHANGED_BY = ("item", "subject", "template", "probe")


def pairings(samples):
    """Two item means for each cell of a targeted arm: name -> cell -> outcome -> (2, items)."""
    means = item_means(samples)
    e = scopes(means, "prob")["all"]
    draws = [item_means(samples[samples["draw"] == draw]) for draw in (0, 1)]
    cells = [arm for arm in means.arms if arm.intervention in e.controlled and not arm.control]

    def control(cell):
        return cell._replace(control=True)

    def next_arms_control(cell):
        other = e.controlled[e.controlled.index(cell.intervention) - 1]
        rank = e.radii(cell.intervention).index(cell.radius)
        radii = e.radii(other)
        return control(cell)._replace(intervention=other, radius=radii[rank % len(radii)])

    sources = {
        "a control's two draws": lambda cell: [(own, control(cell)) for own in draws],
        "two arms' controls": lambda cell: [
            (means, control(cell)),
            (means, next_arms_control(cell)),
        ],
        "an arm and its control": lambda cell: [(means, cell), (means, control(cell))],
    }
    return means, {
        name: {
            cell: {
                outcome: np.stack([own.values[outcome][own.arms[arm]] for own, arm in source(cell)])
                for outcome in OUTCOMES
            }
            for cell in cells
        }
        for name, source in sources.items()
    }


def placebo_trial(means, pairs, factor, seed):
    rng = np.random.default_rng(seed)
    levels = pd.factorize(means.items[factor])[0]
    arms = sorted({cell.intervention for cell in pairs})
    exchanged = {arm: rng.random(levels.max() + 1)[levels] < 0.5 for arm in arms}
    values = {name: means.values[name].copy() for name in (*OUTCOMES, "delta", "n_subspace")}
    for cell, outcomes in pairs.items():
        rows = [means.arms[cell], means.arms[cell._replace(control=True)]]
        for outcome, pair in outcomes.items():
            values[outcome][rows] = np.where(exchanged[cell.intervention], pair[::-1], pair)
        for condition in ("delta", "n_subspace"):  # equal, so that only the outcome decides
            values[condition][rows[0]] = values[condition][rows[1]]
    e = scopes(replace(means, values=values), "prob")["all"]
    return false_verdicts(e, [GAP, BASELINE_RULE])


def placebos():
    means, by_name = pairings(pd.read_parquet(ROOT / "data" / "samples.parquet"))
    probes = means.items["probe"].nunique()
    for name, pairs in by_name.items():
        for factor in EXCHANGED_BY:
            trials = (placebo_trial(means, pairs, factor, seed) for seed in range(1000))
            scenario = {"placebo": name, "exchanged_by": factor, "probes": probes}
            yield summarise(trials, ("rule", "outcome"), **scenario)


if __name__ == "__main__":
    record("placebos", placebos())
