"""Fitting A6, with its diagnostics and the criticism of the model."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.inference.reasons import Reason
from causalprobe.progress import progress
from causalprobe.prompts.agreement import BINARY
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes import variation
from causalprobe.study.analysis.bayes.compat import diagnostics
from causalprobe.study.analysis.bayes.convergence import has_converged, needs_longer_chains
from causalprobe.study.analysis.bayes.damage import curve_table
from causalprobe.study.analysis.bayes.equation import VARIANTS, Variant, variants_for
from causalprobe.study.analysis.bayes.held_out import compare_variants
from causalprobe.study.analysis.bayes.item_checks import item_checks
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.bayes.observations import Observations, observe
from causalprobe.study.analysis.bayes.parameters import identified, named_draws, parameter_table
from causalprobe.study.analysis.bayes.predictive import PREDICTIVE_COLUMNS, predictive_table
from causalprobe.study.analysis.bayes.priors import Priors
from causalprobe.study.analysis.bayes.sampler import sample_posterior, sample_prior
from causalprobe.study.analysis.evidence import Evidence, headline
from causalprobe.study.wording.fit import Fitted

POSTERIOR_VERSION = 3  # 2 added `variance_share`; 3 added `Delta_paper` and `constant_data`
THINS = (1, 4)  # steps for each draw that is kept: at first, and if the chains must be longer
WIDTHS = {"half as wide": 0.5, "twice as wide": 2.0}


@dataclass(frozen=True)
class Posterior:
    """One variant's fit. Without usable observations nothing is sampled."""

    variant: Variant
    evidence: dict[str, Evidence]  # on the variant's scale
    observed: Observations
    parameters: pd.DataFrame
    diagnostics: dict[str, Any]
    prior: xr.Dataset | None = None
    draws: xr.Dataset | None = None
    sample_stats: xr.Dataset | None = None

    def tree(self) -> xr.DataTree | None:
        """In the layout that both generations of ArviZ open."""
        if self.draws is None:
            return None
        version = {"causalprobe_format_version": POSTERIOR_VERSION, "variant": self.variant.name}
        groups = {
            "/": xr.Dataset(attrs=version),
            "posterior": self.draws.assign_attrs(version),
            "prior": self.prior,
            "sample_stats": self.sample_stats,
            "constant_data": identified(self.draws, self.parameters),
        }
        return xr.DataTree.from_dict(groups)


def _convergence(checks: pd.DataFrame, stats: xr.Dataset, thin: int) -> dict[str, Any]:
    divergences = int(stats["diverging"].sum())
    max_r_hat, min_ess = float(checks["r_hat"].max()), float(checks["ess_bulk"].min())
    return {
        "sampled": True,
        "chains": stats.sizes["chain"],
        "draws": stats.sizes["draw"],
        "thin": thin,
        "divergences": divergences,
        "max_r_hat": max_r_hat,
        "min_ess_bulk": min_ess,
        "converged": has_converged(max_r_hat, min_ess, divergences),
    }


def _sampled(
    evidence: dict[str, Evidence],
    observed: Observations,
    variants: list[Variant],
    priors: Priors,
    *,
    draws: int,
    seed: int,
    thin: int,
) -> Iterator[Posterior]:
    before = sample_prior(observed, priors, draws=max(200, 2 * draws), seed=seed)
    raw, stats = sample_posterior(observed, priors, draws=draws, seed=seed, thin=thin)
    hidden = np.dstack([raw[x].reshape(*raw[x].shape[:2], -1) for x in raw if x != "link"])
    checks = pd.DataFrame(map(diagnostics, np.moveaxis(hidden, 2, 0)))
    for variant in variants:
        prior, posterior = (named_draws(observed, x, variant) for x in (before, raw["link"]))
        posterior["variance_share"] = variation.shares(observed, raw["sigma"])
        table = parameter_table(evidence, observed, variant, posterior, prior)
        table = variation.with_new_templates(table, observed, posterior, raw["sigma"], seed)
        state = _convergence(pd.concat([checks, table.dropna(subset="mean")]), stats, thin)
        yield Posterior(variant, evidence, observed, table, state, prior, posterior, stats)


def fit_variants(
    evidence: dict[str, Evidence], variants: list[Variant], priors: Priors, *, draws: int, seed: int
) -> list[Posterior]:
    """Variants of one form, linear or logistic. They differ only in how they read the same draws."""
    if logistic := variants[0].logistic:
        evidence = {dataset: e.on("logit") for dataset, e in evidence.items()}
    observed = observe(evidence, logistic)
    if not observed.contrasts:
        state = {"sampled": False, "converged": False, "reason": observed.lacking[Key("alpha")]}
        return [
            Posterior(x, evidence, observed, parameter_table(evidence, observed, x), state)
            for x in variants
        ]
    for thin in THINS:
        fits = list(
            _sampled(evidence, observed, variants, priors, draws=draws, seed=seed, thin=thin)
        )
        if not any(needs_longer_chains(fit.diagnostics) for fit in fits):
            break
    return fits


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
    if main.observed.deltas and main.variant.relaxed and not contrasts.levelled_off(e):
        yield Reason(Fitted.NO_CEILING, radius=list(main.observed.deltas)[-1])


def _headline_rows(e: Evidence, fitted: Posterior, priors: str) -> pd.DataFrame:
    table = fitted.parameters
    rows = table[(table["dataset"] == e.dataset) & table["parameter"].isin(["alpha", "gamma"])]
    rows = rows[["dataset", "parameter", "mean", "ci_low", "ci_high", "identified"]]
    return rows.assign(
        variant=fitted.variant.name,
        priors=priors,
        converged=fitted.diagnostics["converged"],
    )


def _predictive(main: Posterior, others: list[Posterior], seed: int) -> pd.DataFrame:
    if main.draws is None:
        return pd.DataFrame(columns=PREDICTIVE_COLUMNS)
    samples = [(main, "prior", main.prior), *((x, "posterior", x.draws) for x in (main, *others))]
    checks = [
        predictive_table(fitted.evidence, draws, fitted.variant, stage, seed)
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
    variants, chosen = variants_for(e.means), VARIANTS[variant]
    in_order = sorted(
        dict.fromkeys([chosen, *variants]), key=lambda x: x.logistic != chosen.logistic
    )
    wanted = [(list(form), "as set", priors) for _, form in groupby(in_order, lambda x: x.logistic)]
    if sensitivity:
        wanted += [([chosen], label, priors.scaled(factor)) for label, factor in WIDTHS.items()]
    fits, headlines = [], []
    with progress("Fitting the variants of A6", len(wanted)) as advance:
        for form, label, widths in wanted:
            for fitted in fit_variants(evidence, form, widths, draws=draws, seed=seed):
                fits.append(fitted)
                headlines.append(_headline_rows(e, fitted, label))
            advance(1)
    main, *others = fits[: len(in_order)]
    models, predictions = compare_variants(e, variants, seed)
    tables = {
        "parameters": main.parameters,
        "damage": curve_table(main.draws, main.parameters, seed),
        "variance": variation.variance_table(main.observed, main.draws),
        "models": models,
        "predictions": predictions,
        "predictive": _predictive(main, others, seed),
        "item_checks": item_checks(main.observed, main.draws, seed),
        "sensitivity": pd.concat(headlines, ignore_index=True),
    }
    details = main.diagnostics | {"variant": variant, "seed": seed, "priors": asdict(priors)}
    return main, tables, details, list(_warnings(main.evidence[e.dataset], main))
