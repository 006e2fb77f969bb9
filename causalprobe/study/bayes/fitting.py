"""Fitting A6, with its diagnostics and the criticism of the model."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalprobe.inference.reasons import Reason
from causalprobe.store.schema import BINARY
from causalprobe.study import contrasts
from causalprobe.study.bayes.compat import diagnostics
from causalprobe.study.bayes.model import CHAINS, sample_posterior
from causalprobe.study.bayes.observations import Observations, observe
from causalprobe.study.bayes.parameters import named_draws, parameter_table
from causalprobe.study.bayes.predictive import COLUMNS as PREDICTIVE, predictive_table
from causalprobe.study.bayes.priors import Priors
from causalprobe.study.bayes.reasons import Fitted
from causalprobe.study.evidence import Evidence, headline

POSTERIOR_VERSION = 1
MAX_R_HAT = 1.01
MIN_ESS = 400
WIDTHS = {"half as wide": 0.5, "twice as wide": 2.0}


@dataclass(frozen=True)
class Posterior:
    """One run of the sampler. Without usable observations nothing is sampled."""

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
        version = {"causalprobe_format_version": POSTERIOR_VERSION}
        groups = {"posterior": self.draws.assign_attrs(version), "prior": self.prior}
        return xr.DataTree.from_dict(
            {"/": xr.Dataset(attrs=version), **groups, "sample_stats": self.sample_stats}
        )


def fit_variant(
    evidence: dict[str, Evidence], variant: str, priors: Priors, *, draws: int, seed: int
) -> Posterior:
    observed = observe(evidence, variant == "relaxed")
    prior = named_draws(
        observed,
        observed.shape.draw(priors, max(200, 2 * draws), np.random.default_rng(seed))[:, :, None],
    )
    if all(statistic.problem for statistic in observed.statistics):
        table = parameter_table(evidence, observed, None, prior)
        state = {"sampled": False, "converged": False, "reason": observed.statistics[0].problem}
        return Posterior(observed, table, prior, None, None, state)

    raw, stats = sample_posterior(observed, priors, draws=draws, seed=seed)
    posterior = named_draws(observed, raw["link"].to_numpy().transpose(2, 3, 0, 1))
    table = parameter_table(evidence, observed, posterior, prior)
    hyper = [raw[name].to_numpy() for name in ("centre", "spread") if name in raw]
    r_hat, ess = diagnostics(np.concatenate(hyper, axis=2))
    found: dict[str, Any] = {
        "sampled": True,
        "chains": CHAINS,
        "draws": draws,
        "divergences": int(stats["diverging"].sum()),
        "max_r_hat": float(np.nanmax([*r_hat, *table["r_hat"]])),
        "min_ess_bulk": float(np.nanmin([*ess, *table["ess_bulk"]])),
    }
    found["converged"] = bool(
        found["max_r_hat"] <= MAX_R_HAT
        and found["min_ess_bulk"] >= MIN_ESS
        and not found["divergences"]
    )
    kept = {name: (("chain", "draw"), stats[name].to_numpy()) for name in ("diverging", "energy")}
    coords = {name: posterior[name] for name in ("chain", "draw")}
    return Posterior(observed, table, prior, posterior, xr.Dataset(kept, coords), found)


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
    if main.observed.deltas and main.observed.relaxed and not contrasts.levelled_off(e):
        yield Reason(Fitted.NO_CEILING, radius=list(main.observed.deltas)[-1])


def _headline_rows(e: Evidence, fitted: Posterior, variant: str, priors: str) -> pd.DataFrame:
    table = fitted.parameters
    rows = table[(table["dataset"] == e.dataset) & table["parameter"].isin(["alpha", "gamma"])]
    rows = rows[["dataset", "parameter", "mean", "ci_low", "ci_high", "identified"]]
    return rows.assign(variant=variant, priors=priors, converged=fitted.diagnostics["converged"])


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
    other = "literal" if variant == "relaxed" else "relaxed"
    fits = {
        name: fit_variant(evidence, name, priors, draws=draws, seed=seed)
        for name in (variant, other)
    }
    main = fits[variant]
    checks = [
        predictive_table(evidence, sample, seed).assign(variant=name, stage=stage)
        for name, stage, sample in (
            (variant, "prior", main.prior),
            *((name, "posterior", fitted.draws) for name, fitted in fits.items()),
        )
        if sample is not None and main.draws is not None
    ]
    alternatives = [_headline_rows(e, fitted, name, "as set") for name, fitted in fits.items()]
    for label, factor in WIDTHS.items() if sensitivity else ():
        refit = fit_variant(evidence, variant, priors.scaled(factor), draws=draws, seed=seed)
        alternatives.append(_headline_rows(e, refit, variant, label))
    tables = {
        "parameters": main.parameters,
        "predictive": pd.concat(checks, ignore_index=True)
        if checks
        else pd.DataFrame(columns=[*PREDICTIVE, "variant", "stage"]),
        "sensitivity": pd.concat(alternatives, ignore_index=True),
    }
    details = main.diagnostics | {"variant": variant, "seed": seed, "priors": asdict(priors)}
    return main, tables, details, list(_warnings(e, main))
