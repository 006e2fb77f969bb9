"""Whether the fit's intervals, its choice of link and its sampler can be trusted, and what it costs.

    python analyses/fit_calibration.py [coverage [STUDY ...]] [links] [convergence] [cost]

`coverage` and `convergence` replace only the rows that they make, so that studies can be run one
at a time, and each version of PyMC adds its own. The last two read the default run in runs/.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import LIKE_BERT, summarise
from inputs import REPORTS, RUNS

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.settings import POSTERIOR_DRAWS
from causalprobe.store.source import item_means
from causalprobe.study.bayes.damage import curve_table
from causalprobe.study.bayes.equation import VARIANTS
from causalprobe.study.bayes.fitting import fit_variant
from causalprobe.study.bayes.held_out import compare_variants
from causalprobe.study.evidence import headline, scopes
from causalprobe.study.simulation import Simulator

SIMULATIONS = 100
LINEAR = replace(LIKE_BERT, template_sd=0.15, probe_sd=0.1, ratio_spread=0.3)
LOGISTIC = replace(LINEAR, link="logistic", alpha=0.3)  # about the same gap in probability
STUDIES = {
    "default": (LINEAR, cp.Layout()),
    "16 radii": (LINEAR, cp.Layout(radii=16)),
    "logistic": (LOGISTIC, cp.Layout()),
    "few levels": (LINEAR, cp.Layout(subjects=8, distractors=7, templates=6)),
}


def _level(table):
    return np.where(table["dataset"] == "all", "pooled", "by dataset")


def coverage_trial(truth, layout, seed):
    """Whether 95% posterior intervals cover the truth. One compiled model serves every trial."""
    simulator = Simulator(truth, layout, seed)
    variant = "logistic" if truth.logistic else "relaxed"
    fitted = fit_variant(
        scopes(simulator.means(), "prob"), variant, cp.Priors(), draws=200, seed=seed
    )
    table = fitted.parameters.query("sd > 1e-12").merge(simulator.parameters())
    curve = curve_table(fitted.draws, fitted.parameters, seed).query("delta > 0")
    curve = curve.assign(parameter="Delta curve", value=truth.damage(curve["delta"]))
    table = pd.concat([table, curve], ignore_index=True).fillna({"intervention": ""})
    detail = table["intervention"] + table["radius"].map("{:g}".format).replace("nan", "")
    table["name"] = (table["parameter"] + " " + detail).str.strip()
    table = table.dropna(subset="mean")  # a ratio that is given no interval cannot miss
    covered = table["value"].between(table["ci_low"], table["ci_high"])
    return covered.groupby([table["name"], _level(table)]).mean().to_dict()


def coverage(names):
    for name in names:
        trials = (coverage_trial(*STUDIES[name], seed) for seed in range(SIMULATIONS))
        yield summarise(trials, ("parameter", "level"), study=name)


def link_trial(truth, layout, seed):
    """Whether the best variant has the generating link, and whether the other link is clearly best."""
    e = headline(scopes(Simulator(truth, layout, seed).means(), "prob"))
    outcomes = {}
    for scheme, rows in compare_variants(e, list(VARIANTS.values()), seed)[0].groupby("held_out"):
        right = (rows["variant"] == "logistic") == truth.logistic
        outcomes[scheme, "picked"] = right.iloc[0]
        outcomes[scheme, "clearly picked"] = (rows.loc[~right, "ci_high"] < 0).all()
        outcomes[scheme, "clearly wrong"] = (rows.loc[right, "ci_high"] < 0).all()
    return outcomes


def links():
    for truth in (LINEAR, LOGISTIC):
        for size, alpha in (("as BERT's", truth.alpha), ("four times that", 4 * truth.alpha)):
            chosen = replace(truth, alpha=alpha)
            trials = (link_trial(chosen, cp.Layout(), seed) for seed in range(SIMULATIONS))
            yield summarise(trials, ("held_out", "outcome"), link=truth.link, pull=size)


def convergence():
    studies = {
        "default run": item_means(RUNS / "default"),
        "16 radii, simulated": Simulator(*STUDIES["16 radii"], 0).means(),
    }
    for study, means in studies.items():
        for variant in VARIANTS:
            evidence = scopes(means, "prob")
            fitted = fit_variant(evidence, variant, cp.Priors(), draws=POSTERIOR_DRAWS, seed=0)
            row = {"pymc": version("pymc"), "study": study, "variant": variant}
            row |= {
                name: fitted.diagnostics[name]
                for name in ("max_r_hat", "min_ess_bulk", "divergences")
            }
            rows = fitted.parameters.query("identified")
            inside = rows["plain"].between(rows["ci_low"], rows["ci_high"])
            for level, own in inside.groupby(_level(rows)):
                row[f"plain_inside_{level.replace(' ', '_')}"] = f"{own.sum()} of {len(own)}"
            yield pd.DataFrame([row])


def _timed_fit(source, scratch):
    """In a process of its own, with an empty compile cache."""
    out = Path(tempfile.mkdtemp(dir=scratch))
    flags = {
        "PYTENSOR_FLAGS": f"base_compiledir={out / 'cache'}",
        "NUMBA_CACHE_DIR": str(out / "numba"),
    }
    command = [sys.executable, "-m", "causalprobe", "fit", str(source), "--out", str(out / "fit")]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | flags)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("causalprobe fit failed.")
    record = json.loads((out / "fit" / "analysis.json").read_text())
    return {
        "pymc": version("pymc"),
        "rows": record["samples"]["rows"],
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "seconds": time.perf_counter() - start,
        "peak_gb": usage.ru_maxrss / 2**20,
        "converged": record["steps"]["fit"]["converged"],
    }


def cost():
    with tempfile.TemporaryDirectory() as scratch:
        yield pd.DataFrame([_timed_fit(RUNS / "default", scratch)])
        large = Path(scratch, "large")
        # In its own process too, or the fit's would start with this one's peak of memory.
        flags = [
            "--out",
            str(large),
            "--items",
            "17610",
            "--template-sd",
            "0.15",
            "--probe-sd",
            "0.1",
        ]
        subprocess.run([sys.executable, "-m", "causalprobe", "simulate", *flags], check=True)
        yield pd.DataFrame([_timed_fit(large, scratch)])


def save(name, tables, replacing=None):
    path, table = REPORTS / "calibration" / f"{name}.csv", pd.concat(tables)
    print(table.to_string(index=False), flush=True)
    if replacing and path.exists():
        old = pd.read_csv(path)
        table = pd.concat([old[~old[replacing].isin(table[replacing])], table])
    write_csv(path, table)


if __name__ == "__main__":
    asked = sys.argv[1:] or ["coverage", "links", "convergence", "cost"]
    if "coverage" in asked:
        save("coverage", coverage([name for name in STUDIES if name in asked] or STUDIES), "study")
    if "links" in asked:
        save("links", links())
    if "convergence" in asked:
        save("convergence", convergence(), "pymc")
    if "cost" in asked:
        save("fit-cost", cost())
