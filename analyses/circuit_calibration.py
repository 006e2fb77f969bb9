"""How often `circuit` is wrong, on GPT-2's own IOI effects drawn again. Run `ioi.py circuit` first."""

import numpy as np
import pandas as pd
from inputs import REPORTS, RUNS, rate

import causalprobe as cp
from causalprobe.circuits.analysis import SUFFICIENT, judged, under_both
from causalprobe.files.results import write_csv
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.judging import Judge

DRAWS = 400
GROUPS = list("1234567")
RIVALS = 4 + len(GROUPS)  # the first random arm


def stored(folder):
    """(ablations, arms, items), and each template's items."""
    items = pd.read_csv(folder / "items.csv")
    m = cp.Run(folder).samples()["logit_difference"].to_numpy(float).reshape(len(items), 2, -1)
    return m.transpose(1, 2, 0), list(items.groupby("template").indices.values())


def drawn(m, templates, count, rng):
    chosen = [templates[i] for i in rng.integers(len(templates), size=count)]
    codes = np.repeat(np.arange(count), [*map(len, chosen)])
    return m[..., np.concatenate(chosen)], Judge(Clusters(0 * codes, {"template": codes}))


def rows(m, judge):
    return [list(judged(own, GROUPS, judge, SUFFICIENT)) for own in m]


def coverage(rng):
    m, templates = stored(RUNS / "ioi" / "circuit")
    truth = rows(m, Judge(Clusters(np.zeros(m.shape[2], int))))
    for count in (30, 15):
        covered = [
            (true["claim"], row["ci_low"] <= true["estimate"] <= row["ci_high"])
            for _ in range(DRAWS)
            for own, trues in zip(rows(*drawn(m, templates, count, rng)), truth, strict=True)
            for row, true in zip(own, trues, strict=True)
        ]
        for claim, own in pd.DataFrame(covered).groupby(0, sort=False)[1]:
            # The intervals of one draw are not independent, so their rate has no interval.
            yield {
                "case": f"{count} templates: covered, {claim}",
                "trials": len(own),
                "count": own.sum(),
                "rate": own.mean(),
            }


def random_circuits(rng):
    """One of 59 random circuits takes the claimed one's place, and 19 others are its rivals."""
    folder = RUNS / "ioi" / "rivals"
    cp.circuit(out=folder, task="ioi", model="gpt2", items=40, random=59, seed=1)
    m, templates = stored(folder)
    specific = []
    for _ in range(5 * DRAWS):
        claimed, *rivals = RIVALS + rng.choice(59, 20, replace=False)
        arms = [0, 1, claimed, *range(3, RIVALS), *rivals]
        swap, mean = (own[-1] for own in rows(*drawn(m[:, arms], templates, 20, rng)))
        specific.append([x["verdict"] == "yes" for x in (swap, mean, under_both(swap, mean))])
    for ablation, own in zip(("swap", "mean", "both"), np.transpose(specific), strict=True):
        yield {"case": f"a random circuit is specific: {ablation}"} | rate(own)


def five_items(rng):
    """The model and the empty circuit are real. Each other arm has no effect, and a real circuit's noise."""
    m, _ = stored(RUNS / "ioi" / "circuit")
    noise = m[:, RIVALS:] - m[:, [1]]
    noise -= noise.mean(2, keepdims=True)
    passed = []
    for _ in range(DRAWS):
        null = m[:, [0, 1, 1, 0, *[1] * (len(GROUPS) + 19)]]
        null[:, 2:] += noise[:, rng.integers(19, size=null.shape[1] - 2)]
        each = rows(
            null[..., rng.choice(m.shape[2], 5, replace=False)], Judge(Clusters(np.zeros(5, int)))
        )
        passed.append(any(x["verdict"] == "yes" for x in map(under_both, *each)))
    yield {"case": "five items of noise: any claim passes"} | rate(passed)


if __name__ == "__main__":
    parts = (coverage, random_circuits, five_items)
    table = pd.DataFrame(
        row for seed, part in enumerate(parts) for row in part(np.random.default_rng(seed))
    )
    print(table.to_string(index=False))
    write_csv(REPORTS / "ioi" / "circuit-calibration.csv", table)
