"""Remedies for twelve strongly skewed levels: the false positives of each, and its cost in power.

Each remedy's constant was set on the first seed, to give about 6%. The second seed confirms them.
"""

import numpy as np
import pandas as pd
from crossed_calibration import EFFECT, Scenario, null_families
from inputs import REPORTS
from scipy.special import stdtrit

from causalprobe.files.results import write_csv
from causalprobe.inference.estimates import Mean
from causalprobe.inference.skew import wary

SEEDS = {"setting": 100, "fresh": 2025}
FAMILIES = 1500
NORMAL = 0.01  # a lognormal's σ at which it has next to no skew
SCENARIOS = [
    Scenario(3, 12, 0.8, 1.0),
    *(Scenario(1, levels, 0.8, sigma) for levels in (12, 20) for sigma in (1.0, 0.5, NORMAL)),
]


def widened(mean, below, above):
    """The interval, reaching as Cornish and Fisher's would with these skews on its two sides."""
    q, (low, high) = stdtrit(mean.df, 0.975), mean.interval()
    below, above = (mean.se * (q + skew * (2 * q**2 + 1) / 6) for skew in (below, above))
    return min(low, mean.value - below), max(high, mean.value + above)


def assumed(mean):
    """A skewness of 1.6 on both sides, beyond what is seen."""
    hidden = 1.6 / np.sqrt(mean.df + 1)
    return widened(mean, hidden - mean.factor_skew, hidden + mean.factor_skew)


def magnified(mean):
    skew = mean.factor_skew * 66 / (mean.df + 1)
    return widened(mean, -skew, skew)


def magnified_hall(mean):
    skew = mean.factor_skew * max(1, 36 / (mean.df + 1))
    return Mean(**vars(mean) | {"factor_skew": skew}).interval()


REMEDIES = {
    "none": Mean.interval,
    "a stricter level": lambda mean: mean.interval(0.05 * (1 - 5.6 / (mean.df + 1))),
    "skew assumed on both sides": assumed,
    "Hall's transformation, skew magnified": magnified_hall,
    "Cornish-Fisher, skew magnified": magnified,
    "Cornish-Fisher, skew magnified and capped (used)": lambda mean: wary(mean).interval(),
}


def rates(scenario, seed):
    means = [mean for family in null_families(scenario, FAMILIES, seed) for mean in family]
    effect = EFFECT * np.sqrt(12 / scenario.levels)
    for remedy, interval in REMEDIES.items():
        low, high = np.array([interval(mean) for mean in means]).T
        false = ((low > 0) | (high < 0)).reshape(FAMILIES, -1).mean(1)
        yield {
            "remedy": remedy,
            "false_positive": false.mean(),
            "false_positive_mc_error": false.std(ddof=1) / np.sqrt(FAMILIES),
            "power": np.mean([low > -effect, high < effect]),
            "tests": len(means),
        }


if __name__ == "__main__":
    table = pd.DataFrame(
        {"seed": name} | vars(scenario) | row
        for name, seed in SEEDS.items()
        for scenario in SCENARIOS
        for row in rates(scenario, seed)
    )
    print(table.round(3).to_string(index=False))
    write_csv(REPORTS / "calibration" / "skew-remedies.csv", table)
