"""Fitting A6, with its diagnostics and the criticism of the model."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.inference.reasons import Reason
from causalprobe.progress import progress
from causalprobe.prompts.agreement import BINARY
from causalprobe.settings import POOLED
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes import variation
from causalprobe.study.analysis.bayes.compat import diagnostics
from causalprobe.study.analysis.bayes.convergence import has_converged, needs_longer_chains
from causalprobe.study.analysis.bayes.damage import curve_table
from causalprobe.study.analysis.bayes.equation import VARIANTS, variants_for
from causalprobe.study.analysis.bayes.held_out import compare_variants
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.bayes.observations import Observations, observe
from causalprobe.study.analysis.bayes.parameters import draws_of, named_draws, parameter_table
from causalprobe.study.analysis.bayes.predictive import PREDICTIVE_COLUMNS, predictive_table
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.bayes.sampler import CHAINS, sample_posterior, sample_prior
from causalprobe.study.analysis.evidence import Evidence, headline
from causalprobe.study.wording.fit import Fitted

POSTERIOR_VERSION = 2  # 2 added `variance_share` and the variant's name
# Steps for each draw that is kept. Δ's middle knots mix slowly, and more so in log-odds.
THIN = {"relaxed": 2, "literal": 2, "logistic": 4}
THIN_AGAIN = 8
WIDTHS = {"half as wide": 0.5, "twice as wide": 2.0}


@dataclass(frozen=True)
class Posterior:
    """One run of the sampler. Without usable observations nothing is sampled."""

    evidence: dict[str, Evidence]  # on the variant's scale
    observed: Observations
    parameters: pd.DataFrame
    prior: xr.Dataset
    draws: xr.Dataset | None
    sample_stats: xr.Dataset | None
    diagnostics: dict[str, Any]

    def tree(self) -> xr.DataTree | None:
        """In the layout that both generations of ArviZ open."""
        if self.draws is None:
            return None
        version = {
            "causalprobe_format_version": POSTERIOR_VERSION,
            "variant": self.observed.variant.name,
        }
        groups = {"posterior": self.draws.assign_attrs(version), "prior": self.prior}
        return xr.DataTree.from_dict(
            {"/": xr.Dataset(attrs=version), **groups, "sample_stats": self.sample_stats}
        )


def _with_diagnostics(table: pd.DataFrame, posterior: xr.Dataset) -> pd.DataFrame:
    rows = table[["dataset", *Key._fields]].to_numpy()
    chains = [draws_of(posterior, dataset, Key(*key)) for dataset, *key in rows]
    r_hat, ess = diagnostics(np.stack(chains, axis=2))
    return table.assign(r_hat=r_hat, ess_bulk=ess)


def _convergence(raw: xr.Dataset, stats: xr.Dataset, table: pd.DataFrame) -> dict[str, Any]:
    chains, draws = stats["diverging"].shape
    hidden = [raw[name].to_numpy() for name in ("centre", "spread", "sigma") if name in raw]
    r_hat, ess = diagnostics(np.dstack([x.reshape(chains, draws, -1) for x in hidden]))
    divergences = int(stats["diverging"].sum())
    max_r_hat = float(np.nanmax([*r_hat, *table["r_hat"]]))
    min_ess = float(np.nanmin([*ess, *table["ess_bulk"]]))
    return {
        "sampled": True,
        "chains": CHAINS,
        "draws": draws,
        "divergences": divergences,
        "max_r_hat": max_r_hat,
        "min_ess_bulk": min_ess,
        "converged": has_converged(max_r_hat, min_ess, divergences),
    }


def fit_variant(
    evidence: dict[str, Evidence], name: str, priors: Priors, *, draws: int, seed: int
) -> Posterior:
    variant = VARIANTS[name]
    if variant.logistic:
        evidence = {dataset: e.on("logit") for dataset, e in evidence.items()}
    observed = observe(evidence, variant)
    link = sample_prior(observed, priors, draws=max(200, 2 * draws), seed=seed)
    prior = named_draws(observed, link)
    problems = [contrast.problem for contrast in observed.contrasts.values()]
    if all(problems):
        table = parameter_table(evidence, observed, None, prior)
        state = {"sampled": False, "converged": False, "reason": problems[0]}
        return Posterior(evidence, observed, table, prior, None, None, state)

    for thin in (THIN[name], THIN_AGAIN):
        raw, stats = sample_posterior(observed, priors, draws=draws, seed=seed, thin=thin)
        fitted = _summarised(evidence, observed, prior, raw, stats, seed)
        fitted.diagnostics["thin"] = thin
        if not needs_longer_chains(fitted.diagnostics):
            break
    return fitted


def _summarised(
    evidence: dict[str, Evidence],
    observed: Observations,
    prior: xr.Dataset,
    raw: xr.Dataset,
    stats: xr.Dataset,
    seed: int,
) -> Posterior:
    posterior, sigma = named_draws(observed, raw["link"].to_numpy()), raw["sigma"].to_numpy()
    posterior["variance_share"] = variation.shares(observed, sigma)
    table = _with_diagnostics(parameter_table(evidence, observed, posterior, prior), posterior)
    table = variation.with_new_templates(table, observed, posterior, sigma, seed)
    kept = {name: (("chain", "draw"), stats[name].to_numpy()) for name in ("diverging", "energy")}
    sample_stats = xr.Dataset(kept, {name: posterior[name] for name in ("chain", "draw")})
    state = _convergence(raw, stats, table)
    return Posterior(evidence, observed, table, prior, posterior, sample_stats, state)


def _warnings(e: Evidence, main: Posterior) -> Iterator[Reason]:
    d = main.diagnostics
    if not d["sampled"]:
        yield Reason(Fitted.NOT_FITTED, why=d["reason"])
        return
    if not d["converged"]:
        yield Reason(Fitted.NOT_CONVERGED, **d)
    if e.outcome in BINARY:
        yield Reason(Fitted.BINARY_METRIC, metric=e.outcome)
    if "n_subspace" not in e.means.values:
        yield Reason(Fitted.NUMBER_ASSUMED)
    if main.observed.deltas and main.observed.variant.relaxed and not contrasts.levelled_off(e):
        yield Reason(Fitted.NO_CEILING, radius=list(main.observed.deltas)[-1])
    if falling := [name for name in main.observed.not_monotone if name != POOLED]:
        yield Reason(Fitted.NOT_MONOTONE_IN, datasets=falling)


def _headline_rows(e: Evidence, fitted: Posterior, priors: str) -> pd.DataFrame:
    table = fitted.parameters
    rows = table[(table["dataset"] == e.dataset) & table["parameter"].isin(["alpha", "gamma"])]
    rows = rows[["dataset", "parameter", "mean", "ci_low", "ci_high", "identified"]]
    return rows.assign(
        variant=fitted.observed.variant.name,
        priors=priors,
        converged=fitted.diagnostics["converged"],
    )


def _predictive(main: Posterior, others: list[Posterior], seed: int) -> pd.DataFrame:
    if main.draws is None:
        return pd.DataFrame(columns=PREDICTIVE_COLUMNS)
    samples = [(main, "prior", main.prior), *((x, "posterior", x.draws) for x in (main, *others))]
    checks = [
        predictive_table(fitted.evidence, draws, fitted.observed.variant, stage, seed)
        for fitted, stage, draws in samples
        if draws is not None
    ]
    return pd.concat(checks, ignore_index=True)


def fit_and_criticise(
    evidence: dict[str, Evidence],
    variant: str,
    priors: Priors,
    *,
    sensitivity: bool,
    draws: int,
    seed: int,
) -> tuple[Posterior, dict[str, pd.DataFrame], dict[str, Any], list[Reason]]:
    """The chosen variant's posterior, the tables, the diagnostics and the warnings."""
    e = headline(evidence)
    variants = variants_for(e.means)
    names = dict.fromkeys([variant, *(other.name for other in variants)])
    wanted = [(name, "as set", priors) for name in names]
    if sensitivity:
        wanted += [(variant, label, priors.scaled(factor)) for label, factor in WIDTHS.items()]
    fits, headlines = [], []
    with progress("Fitting the variants of A6", len(wanted)) as advance:
        for name, label, widths in wanted:
            fits.append(fit_variant(evidence, name, widths, draws=draws, seed=seed))
            headlines.append(_headline_rows(e, fits[-1], label))
            advance(1)
    main, *others = fits[: len(names)]
    models, predictions = compare_variants(e, variants, seed)
    tables = {
        "parameters": main.parameters,
        "damage": curve_table(main.draws, main.parameters, seed),
        "variance": variation.variance_table(main.observed, main.draws),
        "models": models,
        "predictions": predictions,
        "predictive": _predictive(main, others, seed),
        "sensitivity": pd.concat(headlines, ignore_index=True),
    }
    details = main.diagnostics | {"variant": variant, "seed": seed, "priors": asdict(priors)}
    return main, tables, details, list(_warnings(main.evidence[e.dataset], main))
