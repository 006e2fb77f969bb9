"""Whether posterior intervals mean what they say, on simulated studies."""

import numpy as np
import pandas as pd
from calibration import LEMMAS, LIKE_BERT, summarise
from inputs import REPORTS

from causalprobe import Layout, Priors
from causalprobe.files.results import write_csv
from causalprobe.study.evidence import scopes
from causalprobe.study.simulation import Simulator


def coverage_trial(layout, seed):
    """Whether 95% posterior intervals cover the truth. One compiled model serves every trial."""
    from causalprobe.study.bayes.fitting import fit_variant

    simulator = Simulator(LIKE_BERT, layout, seed)
    evidence = scopes(simulator.means(), "prob")
    table = fit_variant(evidence, "relaxed", Priors(), draws=300, seed=seed).parameters
    table = table[table["sd"] > 1e-12].merge(simulator.parameters())
    covered = table["value"].between(table["ci_low"], table["ci_high"])
    detail = table["intervention"] + table["radius"].map("{:g}".format).replace("nan", "")
    level = np.where(table["dataset"] == "all", "pooled", "by dataset")
    return (
        covered.groupby([(table["parameter"] + " " + detail).str.strip(), level]).mean().to_dict()
    )


def coverage():
    for subjects, distractors in LEMMAS[::-1]:
        layout = Layout(subjects=subjects, distractors=distractors)
        trials = (coverage_trial(layout, seed) for seed in range(100))
        yield summarise(trials, ("parameter", "level"), lemmas=f"{subjects} × {distractors}")


if __name__ == "__main__":
    write_csv(REPORTS / "calibration" / "coverage.csv", pd.concat(coverage()))
