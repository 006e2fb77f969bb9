"""The default run again with other probe seeds, controls matched in hidden space, and the paper's
lexicon: do the verdicts change? Run train_probes.py first.
"""

import numpy as np
import pandas as pd
from inputs import REPORTS, RUNS, probe_file

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.store.source import item_means
from causalprobe.study import contrasts
from causalprobe.study.evidence import scopes

VARIATIONS = {
    "default": (cp.Design(), None),
    "probe-seed1": (cp.Design(), probe_file(7, seed=1)),
    "probe-seed2": (cp.Design(), probe_file(7, seed=2)),
    "match-hidden": (cp.Design(match="hidden"), None),
    "marvin-linzen": (cp.Design(lexicon="marvin-linzen", radii=2, draws=1), None),
}


def sizes(e):
    """Plain quantities, each with its lemma-clustered interval."""
    unit = e.gap("identity")
    yield "prob under identity", e.mean(e.M("identity"))
    yield "gap under identity", e.mean(unit)
    yield "alpha", e.mean(contrasts.attraction(e))
    yield "gamma", contrasts.gamma(e)
    yield "epsilon", contrasts.epsilon(e)
    yield "change in prob, swap-subspace", e.mean(e.M("swap-subspace") - e.M("identity"))
    yield (
        "share in a random subspace",
        contrasts.share_of_attraction(e, e.M("identity") - e.M("swap-random")),
    )
    yield "prob under swap-subject", e.mean(e.M("swap-subject"))
    for space in ("hidden", "subspace", "random"):
        yield f"decoding accuracy, {space}", contrasts.accuracy(e, f"n_{space}")
    for control, name in ((False, "match-subject"), (True, "its control")):
        yield f"change in gap, {name}", e.mean(e.gap("match-subject", control=control) - unit)
        yield (
            f"hidden length, {name}",
            e.mean(e.values("delta_hidden", "match-subject", control=control)),
        )
    for radius in (9, 36, 144, 2304):
        yield (
            f"change in prob, baseline {radius}",
            e.mean(e.M("baseline", [radius]) - e.M("identity")),
        )


model, rows = cp.load_model("bert-base-cased"), []
for name, (design, probe) in VARIATIONS.items():
    means = item_means(cp.sample(RUNS / name, design, model=model, probe=probe))
    compared, checks = cp.compare(means), cp.check(means).assumptions
    rows += [
        (name, r.part, r.answer, np.nan, np.nan, np.nan) for r in compared.answers.itertuples()
    ]
    for r in compared.comparisons.query("primary and rule != 'naive'").itertuples():
        size = (
            (r.ratio, r.ratio_low, r.ratio_high)
            if r.rule == "gap"
            else (r.estimate, r.ci_low, r.ci_high)
        )
        rows.append((name, f"{r.rule}: {r.intervention}", r.verdict, *size))
        if r.rule == "gap":
            size = r.logit_ratio, r.logit_ratio_low, r.logit_ratio_high
            rows.append((name, f"gap in log-odds: {r.intervention}", "", *size))
    for r in checks.query("dataset == 'all' and check == 'overall'").itertuples():
        rows.append((name, r.assumption, r.verdict, np.nan, np.nan, np.nan))
    rows += [
        (name, what, "", x.value, *x.interval()) for what, x in sizes(scopes(means, "prob")["all"])
    ]

table = pd.DataFrame(rows, columns=["run", "quantity", "verdict", "estimate", "ci_low", "ci_high"])
write_csv(REPORTS / "robustness.csv", table)
shown = table.assign(
    cell=table["verdict"] + " " + table["estimate"].map("{:.4g}".format).replace("nan", "")
)
print(
    shown.pivot(index="quantity", columns="run", values="cell")
    .loc[table["quantity"].unique()]
    .to_string()
)
