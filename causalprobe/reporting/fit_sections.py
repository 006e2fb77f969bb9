"""The parts of a run's report that come from the fit."""

from collections.abc import Iterator
from functools import partial

from causalprobe.reporting import fit_figures, fit_tables, tables
from causalprobe.reporting.blocks import Block, Heading, Picture, Text
from causalprobe.store.results import Stored


def sizes(stored: Stored) -> Iterator[Block]:
    parameters, main = stored.tables["parameters"], stored.of_headline("parameters")
    yield Heading("Sizes")
    yield Text(
        "Verdicts come from paired tests; sizes come from a Bayesian fit of assumption A6, in which "
        "datasets inform each other. Δ(δ) is the damage done by leaving the model's usual vectors, c "
        "the error once the vector is destroyed, ε the error left with no distractor, N(d′) the "
        "number decoded from the moved distractor, and k is 0 when swapped and 1 otherwise. A plain "
        "estimate uses no prior and no other dataset. Not identified means that these data do not "
        "measure the parameter."
    )
    yield Text("M = Δ(δ)·c + (1 − Δ(δ))·[(1 − α)·ε + α·(γ·N(d′) + (1 − γ)·k)]", "formula")
    yield Picture("alpha-gamma", "α and γ by dataset.", partial(fit_figures.forest, parameters))
    if main.loc[main["parameter"] == "Delta", "identified"].any():
        caption = "Δ(δ), from random moves of each length."
        yield Picture("damage", caption, partial(fit_figures.damage, parameters, stored.headline))
    yield fit_tables.parameters(
        main[main["parameter"] != "Delta"], f"Parameters for {tables.scope(stored.headline)}"
    )
    yield fit_tables.parameters(parameters, "Every parameter, by dataset", folded=True)


def criticism(stored: Stored) -> Iterator[Block]:
    fit, checks = stored.steps["fit"], stored.tables["predictive"]
    yield Heading("Diagnostics")
    if not fit["sampled"]:
        yield Text(f"A6 was not fitted: {fit['reason']}.")
        return
    yield Text(
        f"The fit {'converged' if fit['converged'] else 'did not converge'}. The largest R-hat (which "
        f"compares chains; at most 1.01 is wanted) is {fit['max_r_hat']:.3f}, the smallest bulk ESS "
        f"(effective sample size; at least 400) is {fit['min_ess_bulk']:,.0f}, and there were "
        f"{fit['divergences']} divergences (failed steps of the sampler; none is wanted)."
    )
    yield Text(
        "The literal variant of A6 is the paper's, with ε = 0 and c = 1; the relaxed one estimates "
        f"both, and the sizes above are from the {fit['variant']} one. A predictive check asks whether "
        "a variant, with parameters from its prior or its posterior, would produce the observed means. "
        "The gaps along baseline (the random moves) are held out: the fit never saw them."
    )
    if len(checks):
        yield fit_tables.misses(checks)
        main = stored.of_headline("predictive")
        draw = partial(fit_figures.predictive, main[main["stage"] == "posterior"])
        yield Picture(
            "predictive",
            f"Posterior predictive checks for {tables.scope(stored.headline)}. "
            "A variant fits where its interval covers 0.",
            draw,
        )
    yield fit_tables.sensitivity(stored.tables["sensitivity"])


def method(stored: Stored) -> str:
    """The fit's sentences in the methods paragraph."""
    fit = stored.steps["fit"]
    if not fit["sampled"]:
        return ""
    return (
        f"A6 ({fit['variant']} variant) was fitted to per-dataset means by hierarchical "
        f"regression in PyMC {stored.versions['pymc']} with nutpie ({fit['chains']} chains of "
        f"{fit['draws']:,} draws); posterior intervals are 95% equal-tailed, and Δ's extend to "
        "0 or 1 where its plain interval does."
    )
