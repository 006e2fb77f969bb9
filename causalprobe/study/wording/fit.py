"""The clauses of the regression's reasons and warnings."""

from enum import member

from causalprobe.inference.reasons import Cause
from causalprobe.reporting.phrases import listed

_INSEPARABLE = {
    "alpha": "α from ε; swap-subspace, swapped, would",
    "epsilon": "ε from α; swap-subspace, swapped, would",
    "ceiling": "c from a pull that outlasts the damage; swapped rows would",
    "gamma": "γ from α_a; swap-subspace and swapped rows would",
    "alpha_ratio": "α_a from γ; swapped rows and controls would",
}


class Fitted(Cause):
    """Why a parameter is not identified, and what a fit warns of."""

    FIXED = "fixed by the model"
    INSEPARABLE = member(lambda name: f"the paper's arms cannot separate {_INSEPARABLE[name]}")
    DATASET_LACKS_ROWS = "this dataset lacks the rows that measure it"
    MOSTLY_PRIOR = "the posterior is little narrower than the prior"
    OUT_OF_RANGE = "the plain estimate is below 0, which A6 does not allow"
    CHAINS_DISAGREE = "the chains do not agree, so the posterior may have two modes"
    NO_PAPER_SCALE = "the logistic variant has no Δ on the paper's scale"
    PASSES_ONE = (
        "the error is higher here than at the farthest radius; quote Δ on the paper's scale"
    )
    PART_CONTRADICTS = member(lambda datasets: f"it is not identified in {listed(datasets)}")
    NOT_FITTED = "A6 was not fitted: {why}."
    NOT_CONVERGED = (
        "The A6 fit did not converge (R-hat up to {max_r_hat:.3f}, {divergences} "
        "divergences, bulk ESS down to {min_ess_bulk:.0f}). Do not quote its posteriors; the plain "
        "estimates and the verdicts do not depend on it. “causalprobe analyze” with more "
        "--posterior-draws may settle it."
    )
    BINARY_METRIC = "{metric} is a 0/1 metric: on it α tends to come out high and γ mostly prior."
    NUMBER_ASSUMED = (
        "The table has no decoded numbers, so the fit takes N = 0 for "
        "match-subject and swap-subspace and N = 1 elsewhere."
    )
    NO_CEILING = (
        "The error is not shown to level off, so Δ and c are relative to the "
        "farthest radius ({radius:g})."
    )
