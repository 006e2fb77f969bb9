"""Why a parameter is not identified, what a fit warns of, and which variant the data prefer."""

import pandas as pd

from causalprobe.reporting.blocks import intervals
from causalprobe.reporting.wording.phrases import Phrases, listed
from causalprobe.study.bayes.reasons import Fitted

_INSEPARABLE = {
    "alpha": "α from ε; swap-subspace, swapped, would",
    "epsilon": "ε from α; swap-subspace, swapped, would",
    "gamma": "γ from α_a; swap-subspace and swapped rows would",
    "alpha_ratio": "α_a from γ; swapped rows and controls would",
}

PHRASES: Phrases = {
    Fitted.FIXED: "fixed by the model",
    Fitted.INSEPARABLE: lambda name: f"the paper's arms cannot separate {_INSEPARABLE[name]}",
    Fitted.DATASET_LACKS_ROWS: "this dataset lacks the rows that measure it",
    Fitted.MOSTLY_PRIOR: "the posterior is little narrower than the prior",
    Fitted.OUT_OF_RANGE: "the plain estimate is below 0, which A6 does not allow",
    Fitted.NOT_MONOTONE: "the error does not rise steadily with δ here, so do not quote Δ",
    Fitted.NOT_MONOTONE_IN: lambda datasets: (
        f"The error falls again as δ grows in {listed(datasets)}, which no Δ can describe. "
        "Do not quote Δ there."
    ),
    Fitted.NOT_FITTED: "A6 was not fitted: {why}.",
    Fitted.NOT_CONVERGED: "The A6 fit did not converge (R-hat up to {max_r_hat:.3f}, {divergences} "
    "divergences, bulk ESS down to {min_ess_bulk:.0f}). Do not quote its posteriors; the plain "
    "estimates and the verdicts do not depend on it. “causalprobe analyze” with more "
    "--posterior-draws may settle it.",
    Fitted.BINARY_METRIC: "{metric} is a 0/1 metric: on it α tends to come out high and γ mostly "
    "prior.",
    Fitted.NUMBER_ASSUMED: "The table has no decoded numbers, so the fit takes N = 0 for "
    "match-subject and swap-subspace and N = 1 elsewhere.",
    Fitted.NO_CEILING: "The error is not shown to level off, so Δ and c are relative to the "
    "farthest radius ({radius:g}).",
}


def _margin(rows: pd.DataFrame) -> str:
    """How far the best of one scheme's rows, which are in order, is ahead of the next."""
    second = rows.iloc[1]
    saved, most, least = second[["difference", "ci_low", "ci_high"]] / (second["score"] or 1)
    interval = f" (95% interval {least:.1%} to {most:.1%})" if pd.notna(least) else ""
    words = f"{saved:.1%} below {second['variant']}'s{interval} on held-out {second['held_out']}s"
    return words.replace("interval -", "interval −")


def _sizes(sensitivity: pd.DataFrame, variant: str) -> str:
    rows = sensitivity[(sensitivity["variant"] == variant) & (sensitivity["priors"] == "as set")]
    alpha = "α, in log-odds," if variant == "logistic" else "α"
    values = [
        value if known else "not identified"
        for value, known in zip(intervals(rows, "mean"), rows["identified"], strict=True)
    ]
    caveat = "" if rows["converged"].all() else " (from a fit that did not converge)"
    return f"{alpha} is {values[0]} and γ is {values[1]}{caveat}"


def preference(models: pd.DataFrame, sensitivity: pd.DataFrame) -> str:
    """A variant is preferred if it is clearly ahead of every other, however items are held out."""
    schemes = [rows for _, rows in models.groupby("held_out", sort=False)]
    best = list(dict.fromkeys(rows["variant"].iloc[0] for rows in schemes))
    if len(best) > 1:
        leaders = (f"{x['variant'].iloc[0]} on held-out {x['held_out'].iloc[0]}s" for x in schemes)
        verdict = f"The data prefer no variant: the best is {listed(leaders)}."
    else:
        margins = listed(map(_margin, schemes))
        clear = all((rows["ci_high"].iloc[1:] < 0).all() for rows in schemes)
        opening = "prefer the" if clear else "do not clearly prefer one variant, but lean to the"
        verdict = f"The data {opening} {best[0]} variant: its squared error is {margins}."
    others = (
        f"; under the {name} one, {_sizes(sensitivity, name)}" for name in best if name != "literal"
    )
    return f"{verdict} Under the paper's literal A6, {_sizes(sensitivity, 'literal')}{''.join(others)}."
