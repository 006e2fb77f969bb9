"""False verdicts and power of `steer`, by resampling the directions of the sentiment run on GPT-2.

One stored reference takes the vector's place. A flipped one is a contrast with shuffled labels.
"""

import numpy as np
import pandas as pd
from inputs import REPORTS
from steer_studies import SENTIMENT

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.prompts.scopes import scopes
from causalprobe.steering.analysis import steering

STORED = 99  # references of each kind
DRAWS = 39
NULL_TRIALS, POWER_TRIALS = 3000, 200

samples = cp.Run(SENTIMENT).samples()
items = pd.read_csv(SENTIMENT / "items.csv", dtype=str, keep_default_na=False)
groups = scopes(items, ["slot1", "answer"])
cells = list(samples[["site", "dose"]].drop_duplicates().itertuples(index=False))
stored = samples[["effect", "damage"]].to_numpy(float).reshape(len(items), len(cells), -1, 2)
POOLS = {
    "shuffled labels": 1 + np.arange(STORED),
    "random direction": 1 + STORED + np.arange(STORED),
}


def judged(arms):
    return steering(arms, cells, arms.shape[2] - 1, groups)[0]


def null(directions):
    rows = judged(stored[:, :, directions])
    return {
        "any_direction": rows["verdict"].isin(["higher", "lower"]).any(),
        "items_test_alone": (rows["p_items"] < 0.05).any(),
    }


def planted(directions, sds, rng):
    """At one site and dose, the real vector's own effects, scaled to stand `sds` SDs out."""
    arms, cell, sign = stored[:, :, directions], rng.integers(len(cells)), rng.choice([-1, 1])
    draws, real = arms[:, cell, 1:, 0].mean(0), stored[:, cell, 0, 0]
    arms[:, cell, 0, 0] = real / real.mean() * (draws.mean() + sign * sds * draws.std(ddof=1))
    return {"found": judged(arms)["verdict"][cell] == ("higher" if sign > 0 else "lower")}


def rates(kind, draws, sds, outcomes):
    outcomes = pd.DataFrame(outcomes).astype(float)
    labels = {"kind": kind, "draws": draws, "sds": sds, "trials": len(outcomes)}
    return labels | dict(outcomes.mean()) | dict(outcomes.sem().add_suffix("_mc_error"))


def table(rng):
    for kind, pool in POOLS.items():
        yield rates(kind, STORED - 1, 0, [null(np.roll(pool, turn)) for turn in range(STORED)])
        chosen = [rng.permutation(pool)[: 1 + DRAWS] for _ in range(NULL_TRIALS)]
        yield rates(kind, DRAWS, 0, map(null, chosen))
        for sds in (3, 6):
            yield rates(kind, DRAWS, sds, [planted(x, sds, rng) for x in chosen[:POWER_TRIALS]])


if __name__ == "__main__":
    rows = pd.DataFrame(table(np.random.default_rng(0)))
    print(rows.round(3).to_string(index=False))
    write_csv(REPORTS / "steer" / "calibration.csv", rows)
