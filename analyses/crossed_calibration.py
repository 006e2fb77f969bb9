"""False positives, simultaneous intervals and power of the clustered test, with one to four crossed factors.

The tests import `trials` for a small seeded version.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from inputs import REPORTS

from causalprobe.files.results import write_csv
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.families import FEW_LEVELS, at_risk_from_skew, judge_family
from causalprobe.inference.skew import wary

ITEMS = 360
OTHER_LEVELS = (100, 80, 30)  # of the second to fourth factors
OTHER_SD = 0.3
EFFECT = 0.8  # for power, in an item's standard deviations


@dataclass(frozen=True)
class Scenario:
    factors: int
    levels: int  # of the first factor
    sd: float  # of its effects, against an item's
    sigma: float = 0.5  # of the lognormal that every effect is drawn from
    family: int = 12


SCENARIOS = [
    *(Scenario(k, levels, 0.8) for k in (1, 2, 3, 4) for levels in (40, 12)),
    *(Scenario(3, levels, sd) for levels in (40, 12) for sd in (0.0, 0.3)),
    Scenario(3, 12, 0.8, family=144),
    Scenario(3, 6, 0.8),
    *(Scenario(k, levels, 0.8, 1.0) for k in (1, 3) for levels in (40, 12)),
]


def lognormal(rng, sigma, size):
    """With mean 0 and variance 1."""
    return (rng.lognormal(-(sigma**2) / 2, sigma, size) - 1) / np.sqrt(np.expm1(sigma**2))


def null_families(scenario, count, seed):
    """Each is a family of means on the same items, correlated through a part of the noise that they share."""
    rng = np.random.default_rng(seed)
    levels = (scenario.levels, *OTHER_LEVELS)[: scenario.factors]
    sds = (scenario.sd, *[OTHER_SD] * 3)
    codes = [rng.permutation(ITEMS) % size for size in levels]
    clusters = Clusters(np.zeros(ITEMS, int), dict(zip("abcd", codes, strict=False)))
    for _ in range(count):
        y = lognormal(rng, scenario.sigma, (scenario.family + 1, ITEMS))
        y = (y[1:] + y[0]) / np.sqrt(2)
        for size, sd, code in zip(levels, sds, codes, strict=False):
            y += sd * lognormal(rng, scenario.sigma, (scenario.family, size))[:, code]
        yield [clusters.mean(row) for row in y]


def trials(scenario, count, seed=0):
    for means in null_families(scenario, count, seed):
        means = [wary(mean) for mean in means]
        first = means[0]
        rejected = first.p_two_sided() < 0.05
        warned = scenario.levels < FEW_LEVELS or at_risk_from_skew(first)
        family = judge_family(means)
        yield {
            "false_positive": np.mean([mean.p_two_sided() < 0.05 for mean in means]),
            "false_positive_unwarned": rejected and not warned,
            "warned": warned,
            "band_covers": all(
                test.simultaneous[0] <= 0 <= test.simultaneous[1] for test in family
            ),
            # Skew helps one sign and hinders the other, so take both.
            "power": np.mean([first.p_greater(-EFFECT) < 0.025, first.p_less(EFFECT) < 0.025]),
            "band_power": np.mean(
                [family[0].simultaneous[0] > -EFFECT, family[0].simultaneous[1] < EFFECT]
            ),
        }


def summary(scenario, count=2000):
    outcomes = pd.DataFrame(trials(scenario, count)).astype(float)
    errors = outcomes.sem().add_suffix("_mc_error")
    return vars(scenario) | dict(outcomes.mean()) | dict(errors) | {"simulations": count}


if __name__ == "__main__":
    table = pd.DataFrame(map(summary, SCENARIOS))
    print(table.round(3).to_string(index=False))
    write_csv(REPORTS / "calibration" / "crossed.csv", table)
