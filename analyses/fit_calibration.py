"""Whether the fit's intervals, its choice of link and its sampler can be trusted, and what it costs.

    python analyses/fit_calibration.py [TABLE[:STUDY] ...]

The tables are real-coverage, coverage, links, convergence and fit-cost. Each job replaces only the
rows that it makes, so studies can be run one at a time, and each version of PyMC adds its own.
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

import fit_population
import numpy as np
import pandas as pd
from calibration import LIKE_BERT, summarise
from inputs import REPORTS, ROOT

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.study.analysis.bayes import fitting
from causalprobe.study.analysis.bayes.damage import curve_table
from causalprobe.study.analysis.bayes.equation import CURVE, VARIANTS
from causalprobe.study.analysis.bayes.held_out import compare_variants
from causalprobe.study.analysis.bayes.observations import observe
from causalprobe.study.analysis.bayes.parameters import parameter_table
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.samples.source import item_means
from causalprobe.study.settings import POSTERIOR_DRAWS
from causalprobe.study.simulation.scenario import LINKS
from causalprobe.study.simulation.simulator import Simulator

SIMULATIONS = 100
SIMULATED_FITS = 20
REAL_STUDIES = range(2000, 2200)  # the likelihood was chosen on seeds below 1100
DRAWS = 300  # for each chain, in a study of coverage
DEFAULT = ROOT / "data" / "samples.parquet"
ROW = ["dataset", "parameter", "intervention", "radius"]
LINEAR = replace(LIKE_BERT, template_sd=0.15, probe_sd=0.1, ratio_spread=0.3)
LOGISTIC = replace(LINEAR, link="logistic", alpha=0.3)  # about the same gap in probability
STUDIES = {
    "default": (LINEAR, cp.Layout()),
    "16 radii": (LINEAR, cp.Layout(radii=16)),
    "logistic": (LOGISTIC, cp.Layout()),
}


def _level(table):
    return np.where(table["dataset"] == "all", "pooled", "by dataset")


def _fit(means, variant, draws, seed):
    evidence = scopes(means, "prob")
    return fitting.fit_variants(evidence, [VARIANTS[variant]], cp.Priors(), draws=draws, seed=seed)[
        0
    ]


def _rate(rows, column):
    """With its Monte Carlo error, for which the study is the unit: its intervals are correlated."""
    rate = rows[column].mean()
    by_study = (rows[column] - rate).groupby(rows["study"]).sum()
    return rate, np.sqrt((by_study**2).sum()) / len(rows)


def _real_row(rows):
    given = rows[rows["identified"]].dropna(subset="plain_low")
    given = given.assign(
        covers=given["truth"].between(given["ci_low"], given["ci_high"]),
        plain_covers=given["truth"].between(given["plain_low"], given["plain_high"]),
    )
    widths = (given["ci_high"] - given["ci_low"]) / (given["plain_high"] - given["plain_low"])
    return pd.Series(
        dict(zip(("coverage", "mc_error"), _rate(given, "covers"), strict=True))
        | {
            "truth_above": (given["truth"] > given["ci_high"]).mean(),
            "plain_coverage": given["plain_covers"].mean(),
            "median_width_over_plain": widths.median(),
            "given": len(given) / len(rows),
            "fits": rows["study"].nunique(),
        }
    )


def real_coverage(likelihood):
    """A parameter's truth is its plain estimate in the whole population. `any` stands for every one."""
    whole, relaxed = fit_population.population(), VARIANTS["relaxed"]
    evidence = scopes(whole, "prob")
    truth = parameter_table(evidence, observe(evidence, logistic=False), relaxed)
    truth = truth[ROW].assign(truth=truth["plain"])
    fits = []
    for seed in REAL_STUDIES:
        fitted = _fit(fit_population.study(whole, seed), "relaxed", DRAWS, seed)
        fits.append(fitted.parameters.query("not sd <= 1e-12").merge(truth).assign(study=seed))
        if len(fits) % 20 == 0:
            rows = pd.concat(fits)
            rows["radius"] = rows["radius"].map("{:g}".format).replace("nan", "any")
            own = rows[rows["dataset"] != "all"]
            rows = pd.concat([rows, own.assign(dataset="any")])
            rows = pd.concat([rows, rows[rows["radius"] != "any"].assign(radius="any")])
            wanted = (rows["radius"] == "any") | rows["dataset"].isin(["all", "any"])
            table = rows[wanted].groupby(ROW)[list(rows)].apply(_real_row).reset_index()
            yield table.assign(likelihood=likelihood, population=len(whole.items))


def coverage_trial(truth, layout, seed):
    """Whether 95% posterior intervals cover the truth. One compiled model serves every trial."""
    simulator = Simulator(truth, layout, seed)
    fitted = _fit(simulator.means(), "logistic" if truth.logistic else "relaxed", DRAWS, seed)
    table = fitted.parameters.query("sd > 1e-12").merge(simulator.parameters())
    curve = curve_table(fitted.draws, fitted.parameters, seed).query("delta > 0")
    curve = curve[curve["ci_high"] - curve["ci_low"] > 1e-12]
    curve = curve.assign(parameter="Delta curve", value=truth.damage(curve["delta"]))
    table = pd.concat([table, curve], ignore_index=True).fillna({"intervention": ""})
    detail = table["intervention"] + table["radius"].map("{:g}".format).replace("nan", "")
    table["name"] = (table["parameter"] + " " + detail).str.strip()
    table = table.dropna(subset="mean")  # a ratio that is given no interval cannot miss
    covered = table["value"].between(table["ci_low"], table["ci_high"])
    return covered.groupby([table["name"], _level(table)]).mean().to_dict()


def coverage(name):
    trials = (coverage_trial(*STUDIES[name], seed) for seed in range(SIMULATED_FITS))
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


def _convergence_row(fitted):
    names = ("thin", "max_r_hat", "min_ess_bulk", "divergences")
    row = {name: fitted.diagnostics[name] for name in names}
    rows = fitted.parameters.query("identified")
    inside = rows["plain"].between(rows["ci_low"], rows["ci_high"])
    groups = {"pooled": rows["dataset"] == "all", "by_dataset": rows["dataset"] != "all"}
    groups[CURVE] = groups["by_dataset"] & (rows["parameter"] == CURVE)
    return row | {
        f"plain_inside_{x}": f"{inside[own].sum()} of {own.sum()}" for x, own in groups.items()
    }


def convergence(study):
    """Each variant once, or the default one on ten seeds."""
    means = Simulator(*STUDIES[study], 0).means() if study in ["16 radii"] else item_means(DEFAULT)
    fits = (
        [("relaxed", seed) for seed in range(10)]
        if study == "ten seeds"
        else [(x, 0) for x in VARIANTS]
    )
    yield pd.DataFrame(
        {"pymc": version("pymc"), "study": study, "variant": variant, "seed": seed}
        | _convergence_row(_fit(means, variant, POSTERIOR_DRAWS, seed))
        for variant, seed in fits
    )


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
    "real-coverage": (real_coverage, ["likelihood"], ["shipped"]),
    "coverage": (coverage, ["study"], list(STUDIES)),
    "links": (links, ["link"], list(LINKS)),
    "convergence": (convergence, ["pymc", "study"], ["default", "16 radii", "ten seeds"]),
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
