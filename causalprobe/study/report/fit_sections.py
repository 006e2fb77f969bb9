"""The parts of a run's report that come from the fit."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from causalprobe.reporting.blocks import Block, Heading, Picture, Table, Text, opening, with_ends
from causalprobe.reporting.phrases import listed
from causalprobe.settings import POOLED
from causalprobe.study.report import fit_figures, fit_tables, tables
from causalprobe.study.stored import Stored
from causalprobe.study.wording.preference import preference

LINEAR = "M = Δ(δ)·c + (1 − Δ(δ))·[(1 − α)·ε + α·(γ·N(d′) + (1 − γ)·k)]"
LOGISTIC = "logit M = Δ(δ)·logit c + (1 − Δ(δ))·logit ε + α·(γ·N(d′) + (1 − γ)·k)"


def _table(stored: Stored, name: str) -> pd.DataFrame:
    """Empty for results of the first format, whose fit had no items in it."""
    return stored.tables.get(name, pd.DataFrame())


def _damage(stored: Stored) -> Iterator[Block]:
    parameters, curves = stored.tables["parameters"], _table(stored, "damage")
    name = fit_tables.curve_name(parameters)
    points = parameters[parameters["parameter"] == name]
    if stored.headline != POOLED:
        points = points[points["dataset"] != POOLED]
    if not points["identified"].any():
        return
    if curves.empty:
        curves = points.assign(identified=points["identified"] | (points["sd"] <= 1e-12))
    if name == "Delta_paper":
        usable = points.groupby("dataset")["identified"].all()
        curves = curves.assign(mean=curves[name], identified=curves["dataset"].map(usable))
        curves = curves.assign(ci_low=curves[f"{name}_low"], ci_high=curves[f"{name}_high"])
    drawn = curves[["mean", "ci_low", "ci_high"]].where(curves["identified"].astype(bool), axis=0)
    label = tables.SYMBOLS[name]
    caption = f"{label}, after a random move of length δ. Only what is identified is drawn."
    draw = partial(fit_figures.damage, points, curves[["dataset", "delta"]].join(drawn), label)
    yield Picture("damage", caption, draw)


def _item_checks(stored: Stored) -> Iterator[Block]:
    if (checks := _table(stored, "item_checks")).empty:
        return
    yield Text(
        "The likelihood takes the items to be skewed. These checks ask whether it gives items like "
        "each dataset's, in their skew and in what the three largest add to the mean."
    )
    yield fit_tables.item_misses(checks)
    if len(alpha := checks[checks["parameter"] == "alpha"]):
        caption = "Posterior predictive checks of the items that measure α."
        yield Picture("item-checks", caption, partial(fit_figures.item_checks, alpha))


def _variation(stored: Stored) -> Iterator[Block]:
    if len(shares := _table(stored, "variance")):
        yield Heading("Where the variation is", 3)
        caption = (
            "Each factor's share of the variance between one dataset's items, in the contrast that "
            "measures each parameter. The more that is the template's, the less a mean says about "
            "any one template."
        )
        yield Picture("variance", caption, partial(fit_figures.variance, shares))


def _variants(stored: Stored) -> Iterator[Block]:
    if (models := _table(stored, "models")).empty:
        return
    yield Heading("Which model the data prefer", 3)
    yield Text(preference(models, stored.tables["sensitivity"]))
    yield Text(
        "The literal variant of A6 is the paper's, with ε = 0 and c = 1. The relaxed one estimates "
        "both, and the logistic one has the same parts in log-odds, with a pull that outlasts the "
        "damage. Each predicts the arms of items whose template or nouns it has not seen, given the "
        "item's floor: its error when the whole of the distractor's vector has the other number."
    )
    yield fit_tables.models(models)
    if len(items := _table(stored, "predictions")):
        caption = "Held-out items' gaps, and what each variant predicts for them."
        yield Picture("predictions", caption, partial(fit_figures.predictions, items), raster=True)


def in_brief(parameters: pd.DataFrame, dataset: str, variant: str) -> Iterator[Block]:
    """What `fit` shows by itself."""
    rows = fit_tables.headline_rows(parameters, dataset).query("parameter != 'alpha_arm'")
    known = rows[rows["identified"].astype(bool)].itertuples()
    sizes = {row.parameter: with_ends(row.mean, row.ci_low, row.ci_high) for row in known}
    sentences = (
        f"The distracting noun's weight in the error, α, is {sizes.get('alpha', 'not measured')}.",
        f"The subspace's share of that weight, γ, is {sizes.get('gamma', 'not measured')}.",
    )
    yield from opening([sentences])
    yield Picture("alpha-gamma", "α and γ by dataset.", partial(fit_figures.forest, parameters))
    yield fit_tables.parameters(rows, f"A6 ({variant}) for {tables.scope(dataset)}")
    yield fit_tables.by_dataset(parameters, shown_radii=1)


def sizes(stored: Stored) -> Iterator[Block]:
    parameters, variant = stored.tables["parameters"], stored.steps["fit"]["variant"]
    yield Text(
        "Verdicts come from paired tests; sizes come from a Bayesian fit of assumption A6, in which "
        "datasets inform each other. Δ(δ) is the damage done by leaving the model's usual vectors, c "
        "the error once the vector is destroyed, ε the error left with no distractor, N(d′) the "
        "number decoded from the moved distractor, and k is 0 when swapped and 1 otherwise. A plain "
        "estimate uses no prior and no other dataset. Not identified means that these data do not "
        f"measure the parameter. This is the {variant} variant:"
    )
    yield Text(LOGISTIC if variant == "logistic" else LINEAR, "formula")
    if fit_tables.curve_name(parameters) == "Delta_paper":
        yield Text(
            "Δ on the paper's scale has c = 1: it is the error's rise at δ, as a share of the most "
            "that it could rise. It may fall where the data do."
        )
    yield fit_tables.by_dataset(parameters)
    yield Picture("alpha-gamma", "α and γ by dataset.", partial(fit_figures.forest, parameters))
    yield from _damage(stored)
    caption = f"Posteriors for {tables.scope(stored.headline)}, under the {variant} variant of A6"
    cells = fit_tables.parameters(
        fit_tables.headline_rows(parameters, stored.headline), caption
    ).cells
    yield Table(caption, cells.filter(regex="^(Parameter|Posterior|A new)"), name="parameters")
    yield fit_tables.parameters(parameters, "Every parameter, by dataset", folded=True)
    yield from _variation(stored)
    yield from _variants(stored)


def criticism(stored: Stored) -> Iterator[Block]:
    fit, checks = stored.steps["fit"], stored.tables["predictive"]
    if not fit["sampled"]:
        yield Text(f"A6 was not fitted: {fit['reason']}.")
        return
    yield Text(
        f"The fit {'converged' if fit['converged'] else 'did not converge'}. The largest R-hat (which "
        f"compares chains; at most 1.01 is wanted) is {fit['max_r_hat']:.3f}, the smallest bulk ESS "
        f"(effective sample size; at least 400) is {fit['min_ess_bulk']:,.0f}, and there were "
        f"{fit['divergences']} divergences (failed steps of the sampler; none is wanted)."
    )
    if len(checks):
        yield Text(
            "A predictive check asks whether a variant, with parameters from its prior or its "
            "posterior, would produce the observed means. The literal variant is the paper's, with "
            "ε = 0 and c = 1. The gaps along baseline (the random moves) are held out: the fit never "
            "saw them."
        )
        yield fit_tables.misses(checks)
        main = stored.of_headline("predictive")
        draw = partial(fit_figures.predictive, main[main["stage"] == "posterior"])
        yield Picture(
            "predictive",
            f"Posterior predictive checks for {tables.scope(stored.headline)}. "
            "A variant fits where its 95% interval covers 0.",
            draw,
        )
    yield from _item_checks(stored)
    yield fit_tables.sensitivity(stored.tables["sensitivity"])


def method(stored: Stored) -> str:
    """The fit's sentences in the methods paragraph."""
    fit = stored.steps["fit"]
    if not fit["sampled"]:
        return ""
    how = "per-dataset means by hierarchical regression"
    if len(shares := _table(stored, "variance")):
        crossed = [name for name in shares["factor"].unique() if name != "item"]
        effects = (
            f", with crossed effects of {listed(crossed)} for each contrast," if crossed else ""
        )
        how = f"the items' contrasts by multilevel regression{effects}"
    edges = "extend to the edge of a parameter's range"
    if "item_checks" in stored.tables:
        edges = "α's extends to 0"
        how += " allowing for their skew,"
    return (
        f"A6 ({fit['variant']} variant) was fitted to {how} in PyMC {stored.versions['pymc']} with "
        f"nutpie ({fit['chains']} chains of {fit['draws']:,} draws); posterior intervals are 95% "
        f"equal-tailed, and {edges} where the plain interval does."
    )
