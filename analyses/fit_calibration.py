"""Whether the fit's intervals, its choice of link and its sampler can be trusted, and what it costs.

    python analyses/fit_calibration.py [TABLE[:STUDY] ...]

The tables are coverage, links, convergence and fit-cost. Each job replaces only the rows that it
makes, so studies can be run one at a time, and each version of PyMC adds its own.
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
from causalprobe.study.analysis.bayes.damage import curve_table
from causalprobe.study.analysis.bayes.equation import VARIANTS
from causalprobe.study.analysis.bayes.fitting import THIN, fit_variant
from causalprobe.study.analysis.bayes.held_out import compare_variants
from causalprobe.study.analysis.bayes.observations import observe
from causalprobe.study.analysis.bayes.parameters import named_draws, parameter_table
from causalprobe.study.analysis.bayes.sampler import sample_posterior, sample_prior
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.samples.source import item_means
from causalprobe.study.settings import POSTERIOR_DRAWS
from causalprobe.study.simulation.scenario import LINKS
from causalprobe.study.simulation.simulator import Simulator

SIMULATIONS = 100
DEFAULT = RUNS / "default"
LINEAR = replace(LIKE_BERT, template_sd=0.15, probe_sd=0.1, ratio_spread=0.3)
LOGISTIC = replace(LINEAR, link="logistic", alpha=0.3)  # about the same gap in probability
STUDIES = {
    "default": (LINEAR, cp.Layout()),
    "16 radii": (LINEAR, cp.Layout(radii=16)),
    "logistic": (LOGISTIC, cp.Layout()),
}


def _level(table):
    return np.where(table["dataset"] == "all", "pooled", "by dataset")


def coverage_trial(truth, layout, seed):
    """Whether 95% posterior intervals cover the truth. One compiled model serves every trial."""
    simulator, priors = Simulator(truth, layout, seed), cp.Priors()
    evidence = scopes(simulator.means(), "logit" if truth.logistic else "prob")
    observed = observe(evidence, VARIANTS["logistic" if truth.logistic else "relaxed"])
    thin = THIN[observed.variant.name]
    raw, _ = sample_posterior(observed, priors, draws=300, seed=seed, thin=thin, chains=2)
    posterior = named_draws(observed, raw["link"].to_numpy())
    prior = named_draws(observed, sample_prior(observed, priors, draws=200, seed=seed))
    parameters = parameter_table(evidence, observed, posterior, prior)
    table = parameters.query("sd > 1e-12").merge(simulator.parameters())
    curve = curve_table(posterior, parameters, seed).query("delta > 0")
    curve = curve.assign(parameter="Delta curve", value=truth.damage(curve["delta"]))
    table = pd.concat([table, curve], ignore_index=True).fillna({"intervention": ""})
    detail = table["intervention"] + table["radius"].map("{:g}".format).replace("nan", "")
    table["name"] = (table["parameter"] + " " + detail).str.strip()
    table = table.dropna(subset="mean")  # a ratio that is given no interval cannot miss
    covered = table["value"].between(table["ci_low"], table["ci_high"])
    return covered.groupby([table["name"], _level(table)]).mean().to_dict()


def coverage(name):
    """The table so far, after every tenth simulation."""
    trials = []
    for seed in range(SIMULATIONS):
        trials.append(coverage_trial(*STUDIES[name], seed))
        if len(trials) % 10 == 0:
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


def links(link):
    truth = LOGISTIC if link == "logistic" else LINEAR
    trials = (link_trial(truth, cp.Layout(), seed) for seed in range(SIMULATIONS))
    yield summarise(trials, ("held_out", "outcome"), link=link)


def convergence(study):
    means = item_means(DEFAULT) if study == "default" else Simulator(*STUDIES[study], 0).means()
    for variant in VARIANTS:
        fitted = fit_variant(
            scopes(means, "prob"), variant, cp.Priors(), draws=POSTERIOR_DRAWS, seed=0
        )
        row = {"pymc": version("pymc"), "study": study, "variant": variant}
        row |= {
            name: fitted.diagnostics[name]
            for name in ("thin", "max_r_hat", "min_ess_bulk", "divergences")
        }
        rows = fitted.parameters.query("identified")
        inside = rows["plain"].between(rows["ci_low"], rows["ci_high"])
        outside = rows.loc[~inside, ["dataset", "parameter", "intervention", "radius", "plain"]]
        print(outside.join(rows[["ci_low", "ci_high"]]).to_string(), flush=True)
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


def cost(study):
    with tempfile.TemporaryDirectory() as scratch:
        source = DEFAULT if study == "default" else Path(scratch, "large")
        if study == "large":
            # In its own process too, or the fit's would start with this one's peak of memory.
            flags = ["--items", "17610", "--template-sd", "0.15", "--probe-sd", "0.1"]
            command = [sys.executable, "-m", "causalprobe", "simulate", "--out", str(source)]
            subprocess.run([*command, *flags], check=True)
        yield pd.DataFrame([{"study": study} | _timed_fit(source, scratch)])


# Each table, the columns that name a part of it, and the studies that it can be made for.
JOBS = {
    "coverage": (coverage, ["study"], list(STUDIES)),
    "links": (links, ["link"], list(LINKS)),
    "convergence": (convergence, ["pymc", "study", "variant"], ["default", "16 radii"]),
    "fit-cost": (cost, ["pymc", "study"], ["default", "large"]),
}


def save(name, part, keys):
    path = REPORTS / "calibration" / f"{name}.csv"
    if path.exists():
        old = pd.read_csv(path)
        part = pd.concat([old[(old[keys] != part[keys].iloc[0]).any(axis=1)], part])
    write_csv(path, part)


if __name__ == "__main__":
    for asked in sys.argv[1:] or JOBS:
        name, _, study = asked.partition(":")
        make, keys, studies = JOBS[name]
        for each in [study] if study else studies:
            for part in make(each):
                save(name, part, keys)
                print(f"{name}, {each}: {time.process_time():.0f} CPU seconds so far", flush=True)
